#include "helpers/gateway/exchange.h"

#include <ctype.h>

#include "helpers/gateway/bounds.h"
#include "helpers/gateway/secrets.h"

#define MAX_REPORTED_BYTES 2048

/* With these, some servers act on another method, path or host than the request's own. */
static const char *const overriding_fields[] = {"x-http-method-override", "x-http-method",
						"x-method-override",      "x-original-url",
						"x-rewrite-url",          "x-forwarded-host"};
static const char *const framing_fields[] = {"host", "content-length", "transfer-encoding"};

/* CGI and its heirs cannot tell `_` from `-`. */
static bool is_among(const char *name, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t at = 0;
		while (name[at] && (name[at] == '_' ? '-' : tolower((uint8_t)name[at])) == names[i][at])
			at++;
		if (!name[at] && !names[i][at])
			return true;
	}
	return false;
}

static void add_printable(struct buffer *out, const char *text, size_t length)
{
	for (size_t i = 0; i < MIN(length, MAX_REPORTED_BYTES); i++) {
		if (isprint((uint8_t)text[i]))
			buffer_add(out, text + i, 1);
		else
			buffer_printf(out, "%%%02X", (uint8_t)text[i]);
	}
	if (length > MAX_REPORTED_BYTES)
		buffer_add_text(out, "...");
}

static void tell(const struct exchange *exchange, enum gateway_report_kind kind, uint64_t id)
{
	const struct connection *connection = exchange->connection;
	AUTO_BUFFER struct buffer text = {0};
	add_printable(&text, exchange->method, strlen(exchange->method));
	buffer_printf(&text, "\n%s\n", connection->host.text);
	add_printable(&text, exchange->target, strcspn(exchange->target, "?"));
	buffer_add_text(&text, "\n");
	add_printable(&text, exchange->reason, strlen(exchange->reason));
	reports_add(&connection->gateway->reports,
		    (struct gateway_report){kind, connection->ruleset->sandbox, exchange->judge,
					    connection->port, exchange->status, id, exchange->outcome,
					    exchange->stand_ins.count > 0},
		    text.data);
}

static void report(struct exchange *exchange)
{
	if (!exchange->is_reported &&
	    (exchange->outcome != GATEWAY_PASSED || ruleset_reports_all(exchange->connection->ruleset)))
		tell(exchange, GATEWAY_REQUEST, exchange->connection->id);
	exchange->is_reported = true;
}

static void set_outcome(struct exchange *exchange, enum gateway_outcome outcome, const char *reason)
{
	AUTO_FREE char *old = exchange->reason;
	exchange->outcome = outcome;
	exchange->reason = xstrdup(reason);
}

void exchange_refuse(struct exchange *exchange, enum gateway_outcome outcome, int status, const char *reason)
{
	if (exchange->is_reported)
		return;
	set_outcome(exchange, outcome, reason);
	exchange->state = EXCHANGE_REFUSED;
	exchange->status = status;
	report(exchange);
}

char *exchange_refusal(const struct exchange *exchange)
{
	if (exchange->outcome == GATEWAY_DENIED)
		return xprintf("trapbox: refused by --deny-http '%s'\n", exchange->reason);
	if (exchange->outcome != GATEWAY_UNLISTED)
		return xprintf("trapbox: %s\n", exchange->reason);
	struct buffer text = {0};
	buffer_printf(&text, "trapbox: refused: no --allow-http rule matches '%s %s:%u", exchange->method,
		      exchange->connection->host.text, exchange->connection->port);
	add_printable(&text, exchange->target, strlen(exchange->target));
	buffer_add_text(&text, "'\n");
	return buffer_take(&text);
}

struct exchange *exchange_new(struct connection *connection, const char *method, const char *target,
			      struct head *request, bool has_body)
{
	struct exchange *exchange = NEW(struct exchange);
	*exchange = (struct exchange){connection,
				      xstrdup(method),
				      xstrdup(target),
				      *request,
				      .judge = connection->ruleset->sandbox,
				      .reason = xstrdup("")};
	*request = (struct head){0};
	DL_APPEND(connection->exchanges, exchange);
	/* A server that expects no body may read one as the next request. */
	exchange->forbids_body =
		(streq(method, "GET") || streq(method, "HEAD")) &&
		ruleset_has_rule_for(connection->ruleset, connection->host.text, connection->port);
	if (++connection->gateway->open_requests > MAX_OPEN_REQUESTS)
		exchange_refuse(exchange, GATEWAY_BROKEN, STATUS_UNAVAILABLE, "too many requests are open");
	else if (has_body && exchange->forbids_body)
		exchange_refuse(exchange, GATEWAY_AMBIGUOUS, STATUS_BAD_REQUEST,
				"a GET or a HEAD has a body");
	return exchange;
}

void exchange_free(struct exchange *exchange)
{
	if (!exchange)
		return;
	if (exchange->state != EXCHANGE_NEW)
		report(exchange);
	DL_DELETE(exchange->connection->exchanges, exchange);
	exchange->connection->gateway->open_requests--;
	head_free(&exchange->request);
	echo_free(&exchange->echo);
	strings_free(&exchange->stand_ins);
	free(exchange->approvers);
	free(exchange->method);
	free(exchange->target);
	free(exchange->reason);
	free(exchange);
}

static bool is_own_authority(const struct connection *connection, const char *authority)
{
	AUTO_FREE char *copy = xstrdup(authority);
	char *host, *port_text;
	uint16_t port = connection->port;
	return split_host_and_port(copy, &host, &port_text) && (!port_text || port_parse(port_text, &port)) &&
	       port == connection->port && connection_is_to(connection, host);
}

static bool names_own_host(const struct exchange *exchange)
{
	bool has_host = false;
	FOR_EACH_FIELD(field, &exchange->request) {
		if (!field_is(field, "host") && !field_is(field, ":authority"))
			continue;
		if (!is_own_authority(exchange->connection, field->value))
			return false;
		has_host = true;
	}
	return has_host;
}

/* "https://host/path" outranks the Host header, so it must agree, and then only the path is passed on. */
static bool drop_own_origin(struct exchange *exchange)
{
	const char *target = exchange->target;
	if (strncasecmp(target, "http://", strlen("http://")) != 0 &&
	    strncasecmp(target, "https://", strlen("https://")) != 0)
		return true;
	const char *start = strchr(target, '/') + 2, *path = start + strcspn(start, "/?");
	AUTO_FREE char *authority = xstrndup(start, path - start);
	if (!is_own_authority(exchange->connection, authority))
		return false;
	AUTO_FREE char *old = exchange->target;
	exchange->target = xprintf("%s%s", *path == '/' ? "" : "/", path);
	return true;
}

static const char *check_form(const struct exchange *exchange)
{
	if (streq(exchange->method, "CONNECT"))
		return "CONNECT would open a tunnel past the gateway";
	if (exchange->method[strspn(exchange->method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")])
		return "the method is not in capitals";
	if (*exchange->target != '/' && !(streq(exchange->target, "*") && streq(exchange->method, "OPTIONS")))
		return "the target is not a path";
	for (const char *at = exchange->target; *at; at++)
		if (*at == ' ' || iscntrl((uint8_t)*at))
			return "the target has a space or a control character";
	if (head_count(&exchange->request, "host") > 1)
		return "there is more than one Host";
	FOR_EACH_FIELD(field, &exchange->request)
		if (strchr(field->name, '_') &&
		    is_among(field->name, framing_fields, ARRAY_SIZE(framing_fields)))
			return "a header could be taken for the body's length";
	return NULL;
}

static const char *find_override(const struct exchange *exchange, const struct target *target)
{
	FOR_EACH_FIELD(field, &exchange->request)
		if (is_among(field->name, overriding_fields, ARRAY_SIZE(overriding_fields)))
			return "a header would override the method, the path or the host";
	for (size_t i = 0; i < target->parameters.count; i++)
		if (strncasecmp(target->parameters.items[i], "_method=", strlen("_method=")) == 0)
			return "the query would override the method";
	return NULL;
}

static bool is_approved_by(const struct exchange *exchange, const struct ruleset *ruleset)
{
	for (size_t i = 0; i < exchange->approver_count; i++)
		if (exchange->approvers[i] == ruleset->sandbox)
			return true;
	return false;
}

/* No question is worth asking while some sandbox of the nest would refuse the request anyway. */
static struct judgement apply_rules(const struct exchange *exchange, const struct ruleset **judge)
{
	const struct connection *connection = exchange->connection;
	struct judgement result = {GATEWAY_PASSED, ""};
	*judge = connection->ruleset;
	if (!ruleset_has_rule_for(connection->ruleset, connection->host.text, connection->port))
		return result;
	CLEANUP(target_free) struct target target;
	const char *problem = target_read(exchange->target, &target) ?: find_override(exchange, &target);
	if (problem)
		return (struct judgement){GATEWAY_AMBIGUOUS, problem};
	for (const struct ruleset *ruleset = connection->ruleset; ruleset; ruleset = ruleset->parent) {
		const struct judgement own = ruleset_judge(ruleset, connection->host.text, connection->port,
							   exchange->method, &target);
		if (own.outcome == GATEWAY_UNLISTED && is_approved_by(exchange, ruleset))
			continue;
		const bool is_final =
			own.outcome == GATEWAY_DENIED || (own.outcome == GATEWAY_UNLISTED && !ruleset->asks);
		if (is_final ||
		    (result.outcome == GATEWAY_PASSED && (own.outcome != GATEWAY_PASSED || *own.rule))) {
			result = own;
			*judge = ruleset;
		}
		if (is_final)
			break;
	}
	return result;
}

static void pass(struct exchange *exchange)
{
	const struct connection *connection = exchange->connection;
	const struct insertion insertion =
		secrets_insert(connection->ruleset, connection->host.text, connection->port,
			       connection->is_verified, &exchange->request);
	exchange->state = EXCHANGE_PASSED;
	exchange->echo.scrubber = insertion.scrubber;
	exchange->stand_ins = insertion.stand_ins;
	echo_prepare_request(&exchange->echo, &exchange->request);
	if (insertion.is_too_large)
		exchange_refuse(exchange, GATEWAY_AMBIGUOUS, STATUS_HEAD_TOO_LARGE,
				"the headers are too large with their secrets");
}

static void decide(struct exchange *exchange)
{
	struct connection *connection = exchange->connection;
	const struct ruleset *judge;
	const struct judgement judgement = apply_rules(exchange, &judge);
	exchange->judge = judge->sandbox;
	set_outcome(exchange, judgement.outcome, judgement.rule);
	if (judgement.outcome == GATEWAY_UNLISTED && judge->asks) {
		exchange->state = EXCHANGE_ASKING;
		exchange->question = ++connection->gateway->last_question;
		tell(exchange, GATEWAY_QUESTION, exchange->question);
	} else if (judgement.outcome != GATEWAY_PASSED) {
		exchange_refuse(exchange, judgement.outcome,
				judgement.outcome == GATEWAY_AMBIGUOUS ? STATUS_BAD_REQUEST
								       : STATUS_FORBIDDEN,
				judgement.rule);
	} else if (connection->server_problem) {
		exchange_refuse(exchange, GATEWAY_BROKEN, STATUS_BAD_GATEWAY, connection->server_problem);
	} else {
		pass(exchange);
	}
}

bool exchange_judge(struct exchange *exchange)
{
	if (exchange->state != EXCHANGE_NEW || reports_are_backed_up(&exchange->connection->gateway->reports))
		return false;
	const bool is_own_origin = drop_own_origin(exchange);
	const char *problem = is_own_origin ? check_form(exchange) : NULL;
	if (strlen(exchange->target) > MAX_TARGET_BYTES)
		exchange_refuse(exchange, GATEWAY_AMBIGUOUS, STATUS_TARGET_TOO_LONG,
				"the target is too long");
	else if (problem)
		exchange_refuse(exchange, GATEWAY_AMBIGUOUS, STATUS_BAD_REQUEST, problem);
	else if (!is_own_origin || !names_own_host(exchange))
		exchange_refuse(exchange, GATEWAY_AMBIGUOUS, STATUS_MISDIRECTED,
				"the request's host is not the one that was connected to");
	else
		decide(exchange);
	return true;
}

void exchange_take_answer(struct exchange *exchange, bool is_allowed)
{
	if (!is_allowed) {
		exchange_refuse(exchange, GATEWAY_UNLISTED, STATUS_FORBIDDEN, "");
		return;
	}
	APPEND(exchange->approvers, exchange->approver_count) = exchange->judge;
	exchange->state = EXCHANGE_NEW;
}

bool exchange_still_passes(const struct exchange *exchange)
{
	const struct connection *connection = exchange->connection;
	const struct ruleset *judge;
	for (size_t i = 0; i < exchange->stand_ins.count; i++)
		if (!secrets_include(connection->ruleset, connection->host.text, connection->port,
				     exchange->stand_ins.items[i]))
			return false;
	return apply_rules(exchange, &judge).outcome == GATEWAY_PASSED;
}

bool exchange_response_has_body(const struct exchange *exchange, int status)
{
	return status >= STATUS_OK && status != STATUS_NO_CONTENT && status != STATUS_NOT_MODIFIED &&
	       !streq(exchange->method, "HEAD");
}

bool exchange_take_response(struct exchange *exchange, int status, struct head *response)
{
	const char *problem = exchange_response_has_body(exchange, status)
				      ? echo_start_body(&exchange->echo, response)
				      : NULL;
	if (problem) {
		exchange_refuse(exchange, GATEWAY_BROKEN, STATUS_BAD_GATEWAY, problem);
		return false;
	}
	echo_scrub_head(&exchange->echo, response);
	if (status >= STATUS_OK || status == STATUS_SWITCHING) {
		exchange->status = status;
		report(exchange);
	}
	return true;
}

void exchange_take_request_trailers(struct head *trailers)
{
	for (size_t i = 0; i < trailers->count;) {
		AUTO_FREE char *name = xstrdup(trailers->fields[i].name);
		if (is_among(name, framing_fields, ARRAY_SIZE(framing_fields)) ||
		    is_among(name, overriding_fields, ARRAY_SIZE(overriding_fields)))
			head_remove(trailers, name);
		else
			i++;
	}
}
