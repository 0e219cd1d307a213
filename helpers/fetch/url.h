/* The URLs that a registry sends trapbox to. */
#pragma once

#include "emulation/net/outside/rules.h"

struct url {
	bool is_plain;   /* http */
	char *authority; /* as in a Host header */
	char *host;      /* with no brackets */
	uint16_t port;
	char *target; /* the path and the query */
};

/* `base` may be NULL. False if it is no http or https URL. Whatever the result, end with url_free(). */
bool url_parse(const char *text, const struct url *base, struct url *url);
void url_free(struct url *url);
#define AUTO_URL CLEANUP(url_free)

bool url_is_loopback(const struct url *url);
bool urls_share_origin(const struct url *a, const struct url *b);
/* Plain HTTP is for loopback, and only a registry there may lead to it. */
bool url_may_follow(const struct url *registry, const struct url *url);
void add_url_encoded(struct buffer *out, const char *text);
