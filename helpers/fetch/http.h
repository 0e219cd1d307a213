/* One HTTP/1.1 request and its response, on a connection of their own. */
#pragma once

#include "helpers/fetch/line.h"

#define HTTP_PARTIAL 206
#define HTTP_UNAUTHORIZED 401

struct http_request {
	const char *authorization; /* may be NULL */
	const char *headers;       /* more of them, each with its line's end; may be NULL */
	const char *form;          /* makes it a POST; may be NULL */
	/* If this is a descriptor, a successful body goes there. What it already holds is not asked for
	 * again. */
	int file;
	uint64_t max_bytes;
};

struct http_response {
	int status;
	struct strings headers; /* names and values by turns */
	struct buffer body;     /* unless it went to the file. It may be cut short */
};

/* Reports what fails. A status is no failure. */
int http_exchange(struct line_settings *settings, const struct url *url, const struct http_request *request,
		  struct http_response *response);
/* The first that starts so, or NULL. */
const char *http_header(const struct http_response *response, const char *name, const char *start);
void http_response_free(struct http_response *response);
#define AUTO_RESPONSE CLEANUP(http_response_free)

static inline bool http_is_success(const struct http_response *response)
{
	return response->status / 100 == 2;
}
