/* The connections that the gateway has been given, and what it reports and asks about their requests. */
#include <sys/socket.h>

#include "base/message.h"
#include "emulation/core/events.h"
#include "emulation/net/outside/course.h"
#include "emulation/net/outside/sites.h"
#include "helpers/gateway/rules.h"
#include "supervisor/gateway/state.h"

#define ANSWER_POLL_MS 10
#define MAX_OPEN_QUESTIONS 256

struct handed_connection {
	uint64_t id;
	struct route route;
	struct ip peer;
	UT_hash_handle hh;
};

/* An event that owns its text. */
struct request_event {
	struct event event;
	char *lines, *target, *why;
};

struct request_question {
	uint64_t id;
	struct request_event request;
	struct request_question *next;
};

static struct sandbox *tree;
static uint64_t last_connection;

int traffic_hand_over(struct network *network, int guest_fd, int host_fd, const struct route *route)
{
	struct gateway_client *client = gateway_client_of(network->sandbox);
	const uint64_t id = ++last_connection;
	/* The guest cannot probe a silent server. */
	setsockopt(host_fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
	const struct gateway_order order = {GATEWAY_CONNECTION, number_at_gateway(network->sandbox),
					    .port = route->endpoint.port, .id = id};
	const int err = gateway_send(order, route_name(route) ?: ip_text(route->endpoint.ip).text,
				     (int[]){guest_fd, host_fd}, 2);
	if (err)
		return err == -ENETDOWN ? err : -ENOBUFS;
	struct handed_connection *connection = NEW(struct handed_connection);
	*connection = (struct handed_connection){id, *route, .peer = peer_address(host_fd)};
	HASH_ADD(hh, client->connections, id, sizeof(id), connection);
	network->sites->open_connections++;
	return 0;
}

void traffic_cut_disallowed(struct gateway_client *client)
{
	struct network *network = network_of(client->sandbox);
	for (const struct handed_connection *each = client->connections; each; each = each->hh.next)
		if (!route_is_still_allowed(network, &each->route, each->peer))
			gateway_send((struct gateway_order){GATEWAY_CUT, number_at_gateway(client->sandbox),
							    .id = each->id},
				     "", NULL, 0);
}

static void request_event_free(struct request_event *request)
{
	free(request->lines);
	free(request->target);
	free(request->why);
}

static void question_free(struct request_question *question)
{
	request_event_free(&question->request);
	free(question);
}

void traffic_forget(struct gateway_client *client)
{
	HASH_FREE_ALL(client->connections, free);
	timer_disarm(client->sandbox->reactor, &client->question_timer);
	struct request_question *question, *next;
	LL_FOREACH_SAFE(client->questions, question, next)
		question_free(question);
	client->questions = NULL;
}

static struct handed_connection *find_connection(const struct gateway_client *client, uint64_t id)
{
	struct handed_connection *connection;
	HASH_FIND(hh, client->connections, &id, sizeof(id), connection);
	return connection;
}

static char *explain(const struct gateway_report *report, const char *reason)
{
	if (report->outcome == GATEWAY_DENIED)
		return xprintf("denied by --deny-http '%s'", reason);
	if (report->outcome == GATEWAY_UNLISTED || report->kind == GATEWAY_QUESTION)
		return xstrdup(report->judge == report->sandbox
				       ? "no --allow-http rule matches"
				       : "not allowed in the sandbox around this one");
	return *reason ? xstrdup(reason) : NULL;
}

static struct request_event describe(const struct gateway_report *report, const char *text)
{
	struct request_event request = {.lines = xstrdup(text)};
	char *rest = request.lines;
	const char *method = strsep(&rest, "\n"), *host = strsep(&rest, "\n") ?: "",
		   *path = strsep(&rest, "\n") ?: "";
	request.target = xprintf(strchr(host, ':') ? "%s%s[%s]:%u%s" : "%s%s%s:%u%s", method,
				 *method ? " " : "", host, report->port, path);
	request.why = explain(report, rest ?: "");
	const bool is_unlisted = report->outcome == GATEWAY_UNLISTED || report->kind == GATEWAY_QUESTION;
	/* The guest chooses the path, and a wildcard in it would make the hint a wide one. */
	const bool has_flag = is_unlisted && report->judge == report->sandbox &&
			      !strchr(request.target, '*') &&
			      !http_rule_parse(request.target, &(struct http_rule){0});
	request.event = (struct event){
		.kind = EVENT_HTTP,
		.target = request.target,
		/* A server that fails is no denial, but one that cannot prove who it is gets no request. */
		.denied = is_unlisted ||
			  (report->outcome == GATEWAY_BROKEN ? !!strstr(request.why ?: "", "certificate")
							     : report->outcome != GATEWAY_PASSED),
		.why = request.why,
		.flag = has_flag ? "--allow-http" : NULL,
		.flag_value = has_flag ? request.target : NULL,
		.host = host,
		.port = report->port,
		.method = *method ? method : NULL,
		.path = *path ? path : NULL,
		.status = report->status,
		.carried_secret = report->carried_secret,
	};
	return request;
}

static void answer(const struct gateway_client *client, uint64_t id, bool is_allowed)
{
	gateway_send((struct gateway_order){GATEWAY_ANSWER, number_at_gateway(client->sandbox), .id = id,
					    .is_allowed = is_allowed},
		     "", NULL, 0);
}

static void ask_again(struct timer *timer)
{
	struct gateway_client *client = CONTAINER_OF(timer, struct gateway_client, question_timer);
	struct request_question *question, *next;
	LL_FOREACH_SAFE(client->questions, question, next) {
		const enum answer given = event_ask(client->sandbox, &question->request.event);
		if (given == ANSWER_PENDING)
			continue;
		answer(client, question->id, given == ANSWER_YES);
		LL_DELETE(client->questions, question);
		question_free(question);
	}
	if (client->questions)
		timer_arm(client->sandbox->reactor, timer, ANSWER_POLL_MS);
}

/* A parent's --ask is not run for its children. */
static void take_question(struct gateway_client *client, const struct gateway_report *report,
			  const char *text)
{
	struct request_question *question;
	size_t count;
	LL_COUNT(client->questions, question, count);
	if (report->judge != report->sandbox || count >= MAX_OPEN_QUESTIONS) {
		answer(client, report->id, false);
		return;
	}
	question = NEW(struct request_question);
	*question = (struct request_question){report->id, .request = describe(report, text)};
	LL_APPEND(client->questions, question);
	client->question_timer.fire = ask_again;
	ask_again(&client->question_timer);
}

static void hear_of_client(struct gateway_client *client, const struct gateway_report *report,
			   const char *text)
{
	if (report->kind == GATEWAY_QUESTION) {
		take_question(client, report, text);
		return;
	}
	struct handed_connection *connection = find_connection(client, report->id);
	if (report->kind == GATEWAY_REQUEST) {
		CLEANUP(request_event_free) struct request_event request = describe(report, text);
		request.event.pid = connection ? connection->route.pid : 0;
		event_tell(client->sandbox, &request.event);
	} else if (report->kind == GATEWAY_CLOSED && connection) {
		HASH_DEL(client->connections, connection);
		free(connection);
		network_of(client->sandbox)->sites->open_connections--;
	}
}

static void hear(const struct gateway_report *report, const char *text)
{
	if (!report)
		notice("the gateway has died, so hosts with a secret or an HTTP rule are out of reach");
	FOR_EACH_IN_TREE(sandbox, tree) {
		struct gateway_client *client = gateway_client_of(sandbox);
		if (client && !report) {
			traffic_forget(client);
			network_of(sandbox)->sites->open_connections = 0;
		} else if (client && number_at_gateway(sandbox) == report->sandbox) {
			hear_of_client(client, report, text);
			return;
		}
	}
}

void traffic_listen(struct sandbox *outermost)
{
	tree = outermost;
	gateway_process_listen(outermost->reactor, hear);
}
