/* What is remembered of a connection to the outside, so that new rules can judge it again. */
#pragma once

#include "emulation/net/outside/egress.h"

struct course {
	struct route route;
	bool is_checked;   /* the names in its stream have been looked at from the start */
	char *other_claim; /* a host that it has asked for, beside the route's name; or NULL */
	bool has_more_claims;
};

struct course *course_new(const struct network *network, const struct route *route);
void course_free(struct course *course);
void course_note_claim(struct course *course, const char *host);
/* If not, it tells the observer. `host_fd` is the connected socket. */
bool course_may_go_on(struct network *network, const struct course *course, int host_fd, bool refuses_all);
/* The same with no regard to what has been sent, and it tells nobody. */
bool route_is_still_allowed(struct network *network, const struct route *route, struct ip peer);
/* Of a connected socket; 0.0.0.0 once it has been reset. */
struct ip peer_address(int host_fd);
