#include "emulation/net/outside/course.h"

#include "emulation/net/outside/sites.h"

struct course *course_new(const struct network *network, const struct route *route)
{
	struct course *course = NEW(struct course);
	*course = (struct course){*route, .is_checked = egress_checks_claims(network, route)};
	return course;
}

void course_free(struct course *course)
{
	if (course)
		free(course->other_claim);
	free(course);
}

void course_note_claim(struct course *course, const char *host)
{
	if (strcasecmp(host, course->route.name.text) == 0)
		return;
	course->other_claim = course->other_claim ?: xstrdup(host);
	course->has_more_claims |= strcasecmp(host, course->other_claim) != 0;
}

/* Only the proxy knows which it has used. */
static bool allows_some_address(struct network *network, const struct route *route)
{
	const struct name *name = name_at(network, route->endpoint.ip);
	if (!name || !streq(name->host.text, route->name.text))
		return true;
	for (size_t i = 0; i < name->address_count; i++)
		if (egress_still_allows(network, route, name->addresses[i]))
			return true;
	return !name->address_count;
}

struct ip peer_address(int host_fd)
{
	/* The kernel refuses more room than the address needs. */
	struct socket_address peer = {.any.sa_family = AF_INET};
	if (getsockopt(host_fd, SOL_SOCKET, SO_PEERNAME, &peer.any, &(socklen_t){sizeof(peer.v6)}))
		getsockopt(host_fd, SOL_SOCKET, SO_PEERNAME, &peer.any, &(socklen_t){sizeof(peer.v4)});
	return endpoint_from_address(&peer.any).ip;
}

bool route_is_still_allowed(struct network *network, const struct route *route, struct ip peer)
{
	if (!route_name(route))
		return egress_still_allows(network, route, route->endpoint.ip);
	if (!egress_uses_proxy(network, route))
		return egress_still_allows(network, route, peer);
	return egress_allows(network, route) && !sites_shut_port(network, route) &&
	       allows_some_address(network, route);
}

bool course_may_go_on(struct network *network, const struct course *course, int host_fd, bool refuses_all)
{
	const struct route *route = &course->route;
	if (refuses_all || sites_take(network, route) ||
	    !route_is_still_allowed(network, route, peer_address(host_fd)))
		return !egress_refuse(network, route, CUT_BY_UPDATE);
	if (!egress_checks_claims(network, route))
		return true;
	if (!course->is_checked || course->has_more_claims)
		return !egress_refuse(network, route,
				      "cut by an update, since it may have asked for any name");
	return !course->other_claim || egress_allows_claim(network, route, course->other_claim);
}
