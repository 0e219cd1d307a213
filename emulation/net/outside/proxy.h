/* The HTTP proxy that the host itself has to use. Guests never see it or its password. It owns its strings.
 */
#pragma once

#include "emulation/net/outside/rules.h"

struct proxy {
	uint16_t port;         /* 0 if there is no proxy */
	struct host_name name; /* empty if it is given by address */
	struct ip ip;
	char *authorization; /* "user:password" in base 64, or NULL */
	struct net_rule *exceptions;
	size_t exception_count;
};

/* `exceptions` is NO_PROXY, and may be NULL. Returns NULL, or what is wrong with the URL. */
const char *proxy_parse(const char *url, const char *exceptions, struct proxy *proxy);
/* The same for HTTPS_PROXY and NO_PROXY. Without the first, it leaves `proxy` as it is. */
const char *proxy_from_environment(struct proxy *proxy);
struct proxy proxy_copy(const struct proxy *proxy);
void proxy_free(struct proxy *proxy);

/* With no name, the address counts. */
bool proxy_is_for(const struct proxy *proxy, const char *name, struct endpoint endpoint);
void proxy_write_request(const struct proxy *proxy, const char *name, struct endpoint endpoint,
			 struct buffer *out);
/* 0 if the head of the response says that the tunnel is open. */
int proxy_read_response(const char *head);
