#include "helpers/gateway/server.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/helper.h"
#include "base/message.h"
#include "helpers/gateway/bounds.h"
#include "helpers/gateway/exchange.h"
#include "helpers/gateway/handshake.h"
#include "helpers/gateway/loop.h"

#define KEPT_HEAP_BYTES (8 << 20)

struct server {
	struct loop loop;
	int control;
	struct sock_fprog filter;
	bool is_confined;
	struct ruleset *rulesets; /* by sandbox, each after its parent */
};

#define FOR_EACH_CONNECTION(connection, server)                                      \
	for (struct connection *connection = (server)->loop.connections, *following; \
	     connection && (following = connection->hh.next, true); connection = following)

/* After this it can open no file and make no socket. */
static int confine(struct server *server)
{
	if (server->is_confined)
		return 0;
	if (!handshake_prepare(&server->loop.gateway))
		return -EINVAL;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &server->filter))
		return report_errno(errno, "confining the gateway");
	server->is_confined = true;
	return 0;
}

static struct ruleset *find_ruleset(const struct server *server, uint32_t sandbox)
{
	struct ruleset *ruleset;
	HASH_FIND(hh, server->rulesets, &sandbox, sizeof(sandbox), ruleset);
	return ruleset;
}

/* NULL if the order's parent is unknown, or is not the one that the sandbox has. */
static struct ruleset *ruleset_for(struct server *server, const struct gateway_order *order)
{
	struct ruleset *ruleset = find_ruleset(server, order->sandbox),
		       *parent = find_ruleset(server, order->parent);
	if (!order->sandbox || (order->parent && !parent) || (ruleset && ruleset->parent != parent))
		return NULL;
	if (!ruleset) {
		ruleset = ruleset_new(order->sandbox, parent);
		HASH_ADD(hh, server->rulesets, sandbox, sizeof(ruleset->sandbox), ruleset);
	}
	return ruleset;
}

static void take_value(struct server *server, const struct gateway_order *order, const char *name, int fd)
{
	struct ruleset *ruleset = ruleset_for(server, order);
	char value[MAX_SECRET_BYTES + 2] = "";
	if (!ruleset)
		return;
	if (fd < 0) {
		ruleset_give_value(ruleset, name, (ruleset->parent ? NULL : getenv(name)) ?: "");
		return;
	}
	const ssize_t size = pread(fd, value, sizeof(value) - 1, 0);
	/* So that a NUL is refused as any control character is, and does not cut the value short. */
	for (ssize_t i = 0; i < size; i++)
		value[i] = value[i] ?: '\n';
	ruleset_give_value(ruleset, name, value);
	explicit_bzero(value, sizeof(value));
}

static void judge_again(struct server *server, const struct ruleset *ruleset)
{
	FOR_EACH_CONNECTION(connection, server) {
		struct exchange *exchange;
		if (!ruleset_is_within(connection->ruleset, ruleset))
			continue;
		DL_FOREACH(connection->exchanges, exchange)
			if (exchange->state == EXCHANGE_PASSED && !exchange_still_passes(exchange))
				connection->phase = CUT;
		if (connection->phase == CUT)
			loop_remove(&server->loop, connection);
	}
}

/* A trust store of the user's own may be bad, which should stop the start. The host's takes long to read. */
static char *check_trust(struct server *server)
{
	AUTO_STRINGS struct strings said = {0};
	MESSAGES_TO(&said);
	if (!getenv("SSL_CERT_FILE") || confine(server) == 0)
		return NULL;
	return xstrdup(said.count ? said.items[said.count - 1] : "the gateway cannot start");
}

static void take_rules(struct server *server, const struct gateway_order *order, const char *text)
{
	struct ruleset *ruleset = ruleset_for(server, order);
	AUTO_FREE char *problem = ruleset ? check_trust(server) ?: ruleset_replace(ruleset, text)
					  : xstrdup("the gateway does not know this sandbox's parent");
	struct reports *reports = &server->loop.gateway.reports;
	if (problem) {
		reports_add(reports,
			    (struct gateway_report){.kind = GATEWAY_FAILED, .sandbox = order->sandbox},
			    problem);
		return;
	}
	ruleset->asks = order->asks;
	ruleset->reports_all = order->reports_all;
	judge_again(server, ruleset);
	AUTO_FREE char *certificate = authority_certificate(ruleset->authority);
	reports_add(reports, (struct gateway_report){.kind = GATEWAY_READY, .sandbox = order->sandbox},
		    certificate);
}

static void forget(struct server *server, struct ruleset *ruleset)
{
	for (struct ruleset *other = ruleset->hh.next; other;) {
		if (other->parent != ruleset) {
			other = other->hh.next;
			continue;
		}
		forget(server, other);
		other = ruleset->hh.next;
	}
	FOR_EACH_CONNECTION(connection, server)
		if (connection->ruleset == ruleset)
			loop_remove(&server->loop, connection);
	HASH_DEL(server->rulesets, ruleset);
	ruleset_free(ruleset);
}

static struct connection *find_connection(const struct server *server, uint64_t id)
{
	struct connection *connection;
	HASH_FIND(hh, server->loop.connections, &id, sizeof(id), connection);
	return connection;
}

static void take_connection(struct server *server, const struct gateway_order *order, const char *host,
			    int fds[2])
{
	struct connection made = {&server->loop.gateway, find_ruleset(server, order->sandbox), order->id,
				  .port = order->port};
	struct ip ip;
	const bool is_address = ip_parse(host, &ip);
	if (is_address)
		strcpy(made.host.text, ip_text(ip).text);
	if (!made.ruleset || fds[1] < 0 || !(is_address || host_name_parse(host, &made.host)) ||
	    confine(server)) {
		reports_add(&made.gateway->reports,
			    (struct gateway_report){GATEWAY_CLOSED, order->sandbox, .id = order->id}, "");
		return;
	}
	made.guest.fd = take_fd(&fds[0]);
	made.server.fd = take_fd(&fds[1]);
	loop_add(&server->loop, memcpy(NEW(struct connection), &made, sizeof(made)));
}

static void take_answer(struct server *server, const struct gateway_order *order)
{
	FOR_EACH_CONNECTION(connection, server) {
		struct exchange *exchange;
		DL_FOREACH(connection->exchanges, exchange) {
			if (exchange->state == EXCHANGE_ASKING && exchange->question == order->id) {
				exchange_take_answer(exchange, order->is_allowed);
				loop_wake(&server->loop, connection);
			}
		}
	}
}

static void carry_out(struct server *server, const struct gateway_order *order, const char *text, int fds[2])
{
	struct ruleset *ruleset = find_ruleset(server, order->sandbox);
	struct connection *connection = find_connection(server, order->id);
	if (order->kind == GATEWAY_VALUE)
		take_value(server, order, text, fds[0]);
	else if (order->kind == GATEWAY_RULES)
		take_rules(server, order, text);
	else if (order->kind == GATEWAY_FORGET && ruleset)
		forget(server, ruleset);
	else if (order->kind == GATEWAY_CONNECTION)
		take_connection(server, order, text, fds);
	else if (order->kind == GATEWAY_CUT && connection)
		loop_remove(&server->loop, connection);
	else if (order->kind == GATEWAY_ANSWER)
		take_answer(server, order);
}

/* Fails at the end of the socket, and at an order that may have lost some of its rules. */
static int take_orders(struct server *server)
{
	static struct {
		struct gateway_order order;
		char text[MAX_GATEWAY_TEXT + 1];
	} message;
	for (;;) {
		int fds[2] = {-1, -1}, count = ARRAY_SIZE(fds);
		const int size =
			receive_fds(server->control, (struct iovec){&message, sizeof(message)}, fds, &count);
		if (size == -EAGAIN)
			return 0;
		if (size < (int)sizeof(message.order) || size > (int)sizeof(message.order) + MAX_GATEWAY_TEXT)
			return -EPIPE;
		message.text[size - sizeof(message.order)] = '\0';
		if (count >= 0 || message.order.kind == GATEWAY_CONNECTION)
			carry_out(server, &message.order, message.text, fds);
		close_fd(&fds[0]);
		close_fd(&fds[1]);
	}
}

static int send_reports(struct server *server)
{
	struct reports *reports = &server->loop.gateway.reports;
	const bool were_backed_up = reports_are_backed_up(reports);
	const int err = reports_send(reports, server->control);
	if (were_backed_up && !reports_are_backed_up(reports))
		FOR_EACH_CONNECTION(connection, server)
			loop_wake(&server->loop, connection);
	return err;
}

static int prepare_process(void)
{
	const struct rlimit memory = {MAX_GATEWAY_MEMORY, MAX_GATEWAY_MEMORY};
	helper_drop_capabilities();
	raise_descriptor_limit();
	if (!HAS_ASAN) {
		setrlimit(RLIMIT_DATA, &memory);
		/* Buffers come and go with each request, and should not cost a call each. */
		mallopt(M_MMAP_THRESHOLD, KEPT_HEAP_BYTES);
		mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
	}
	OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
	prctl(PR_SET_NAME, GATEWAY_PROGRAM);
	/* No core file has the secrets, and no other process of the user's can read them. */
	return or_errno(prctl(PR_SET_DUMPABLE, 0));
}

int gateway_serve(int control, const char *filter, const char *filter_end)
{
	static struct server server;
	server.control = control;
	server.filter = (struct sock_fprog){(filter_end - filter) / sizeof(struct sock_filter),
					    (struct sock_filter *)filter};
	int err = prepare_process() ?: loop_open(&server.loop, control);
	if (err)
		report_errno(err, "starting the gateway");
	while (!err) {
		if (loop_wait(&server.loop))
			err = take_orders(&server);
		loop_run_due(&server.loop);
		err = err ?: send_reports(&server);
		/* Only now, so that the sandbox starts while the trust store is being read. */
		if (!err && server.rulesets && server.rulesets->rule_count + server.rulesets->secret_count)
			err = confine(&server);
	}
	FOR_EACH_CONNECTION(connection, &server)
		loop_remove(&server.loop, connection);
	return err == -EPIPE ? 0 : EXIT_TRAPBOX_ERROR;
}
