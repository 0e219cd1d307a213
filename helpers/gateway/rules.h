/*
 * The text of --allow-http, --deny-http and --secret, and what it matches. These functions only decide, and
 * link without OpenSSL, so the supervisor uses them too. A rule is a plain value.
 */
#pragma once

#include "emulation/net/outside/rules.h"

#define MAX_HTTP_METHOD 31
#define MAX_HTTP_GLOB 511
#define MAX_SECRET_NAME 127

/* In the glob, `*` is any run of bytes within one segment, and `**` is any run at all. */
struct http_rule {
	char method[MAX_HTTP_METHOD + 1]; /* "*" for any */
	struct net_rule site; /* a name, the subdomains of one, or one address. With no port, every port */
	char glob[MAX_HTTP_GLOB + 1]; /* percent-decoded. What follows a `?` is for the query */
};

struct secret_rule {
	char name[MAX_SECRET_NAME + 1];
	struct net_rule site; /* the same, but the port defaults to 443 */
};

/* These return NULL, or what is wrong with the text. */
const char *http_rule_parse(const char *text, struct http_rule *rule);
const char *secret_rule_parse(const char *text, struct secret_rule *rule);

/* `host` is a name in lower case, or an address with no brackets. */
bool site_matches(const struct net_rule *site, const char *host, uint16_t port);
/* With `ignores_case`, as for a denial, since many servers do. */
bool http_glob_matches(const char *glob, const char *text, bool ignores_case);
/* Whether, as rules that allow, `outer` surely grants all that `inner` does. */
bool http_rule_covers(const struct http_rule *outer, const struct http_rule *inner);

/* Random, and as long as the value, or MIN_SECRET_BYTES if that is more. The caller frees it. */
char *secret_stand_in(size_t value_length);
/* In place. False for a stray `%`, and for a control character. */
bool percent_decode(char *text);
