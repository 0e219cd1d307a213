/* One request and its response, in any version of HTTP: the judging, the secrets and the report. */
#pragma once

#include "helpers/gateway/connection.h"
#include "helpers/gateway/echo.h"

enum {
	STATUS_SWITCHING = 101,
	STATUS_OK = 200,
	STATUS_NO_CONTENT = 204,
	STATUS_NOT_MODIFIED = 304,
	STATUS_BAD_REQUEST = 400,
	STATUS_FORBIDDEN = 403,
	STATUS_TARGET_TOO_LONG = 414,
	STATUS_MISDIRECTED = 421,
	STATUS_HEAD_TOO_LARGE = 431,
	STATUS_BAD_GATEWAY = 502,
	STATUS_UNAVAILABLE = 503,
};

struct exchange {
	struct connection *connection;
	char *method, *target;
	struct head request; /* for the server, once it has passed */
	enum {
		EXCHANGE_NEW,
		EXCHANGE_ASKING,
		EXCHANGE_PASSED,
		EXCHANGE_REFUSED, /* the protocol sends `status` and exchange_refusal() */
	} state;
	bool forbids_body;
	struct echo echo;

	uint64_t question;
	uint32_t *approvers; /* the sandboxes that were asked, and said yes */
	size_t approver_count;
	struct strings stand_ins; /* that were replaced */

	enum gateway_outcome outcome;
	uint32_t judge;
	char *reason;
	int status;
	bool is_reported;
	struct exchange *prev, *next;
};

/* Takes over the head. */
struct exchange *exchange_new(struct connection *connection, const char *method, const char *target,
			      struct head *request, bool has_body);
void exchange_free(struct exchange *exchange);

/* Call it until the exchange has passed or is refused. Returns whether its state has changed. */
bool exchange_judge(struct exchange *exchange);
void exchange_take_answer(struct exchange *exchange, bool is_allowed);
/* For one that has passed, after the rules have changed. */
bool exchange_still_passes(const struct exchange *exchange);

/* Also for one that has passed, until its response has started. A status of 0 is for when none can be sent.
 */
void exchange_refuse(struct exchange *exchange, enum gateway_outcome outcome, int status, const char *reason);
/* The body of a refusal, which the caller frees. */
char *exchange_refusal(const struct exchange *exchange);

/* Makes a head of the server's fit for the guest. False if the exchange is refused instead. */
bool exchange_take_response(struct exchange *exchange, int status, struct head *response);
bool exchange_response_has_body(const struct exchange *exchange, int status);
/* Takes out what belongs in a head, and so was never judged. */
void exchange_take_request_trailers(struct head *trailers);
