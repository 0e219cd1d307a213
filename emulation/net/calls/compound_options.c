#include "emulation/net/calls/compound_options.h"

#include "emulation/core/memory.h"
#include "emulation/net/interfaces.h"

#define MAX_MEMBERSHIPS 64

/* As much of the value as fits. The rest of `value` stays as it is. */
static int read_value(const struct call *call, void *value, size_t shortest, size_t longest)
{
	const size_t size = MIN(arg_flags(call, 4), longest);
	return size < shortest ? -EINVAL : size ? guest_read(call, call->args[3], value, size) : 0;
}

static int read_device(const struct call *call)
{
	char name[IFNAMSIZ] = "";
	int index;
	if (arg_int(call, 2) == SO_BINDTOIFINDEX)
		return read_value(call, &index, sizeof(index), sizeof(index)) ?: index < 0 ? -EINVAL : index;
	const int err = read_value(call, name, 0, sizeof(name) - 1);
	const struct interface *interface = interface_by_name(name);
	return err || !*name ? err : interface ? interface->index : -ENODEV;
}

int socket_set_device(const struct call *call, struct socket *socket)
{
	const int index = read_device(call);
	if (index < 0 || socket->device)
		return index < 0 ? index : -EPERM;
	socket->device = index;
	return 0;
}

/* The two that every kernel has. */
int socket_set_congestion(const struct call *call, struct socket *socket)
{
	char name[CONGESTION_NAME_SIZE] = "";
	const int err = read_value(call, name, 1, sizeof(name) - 1);
	if (err || (!streq(name, "reno") && !streq(name, "cubic")))
		return err ?: -ENOENT;
	socket->uses_reno = streq(name, "reno");
	return 0;
}

/* With no interface given, that of the default route. */
static int read_membership(const struct call *call, struct membership *membership)
{
	struct ip_mreqn v4 = {0};
	struct ipv6_mreq v6 = {0};
	if (arg_int(call, 1) == IPPROTO_IPV6) {
		const int err = read_value(call, &v6, sizeof(v6), sizeof(v6));
		memcpy(&membership->group, &v6.ipv6mr_multiaddr, sizeof(membership->group));
		membership->device = (int)v6.ipv6mr_interface ?: ETH0->index;
		return err;
	}
	const size_t size = arg_flags(call, 4) < sizeof(v4) ? sizeof(struct ip_mreq) : sizeof(v4);
	const int err = read_value(call, &v4, size, size);
	const struct ip own = ip_from_v4(&v4.imr_address);
	membership->group = ip_from_v4(&v4.imr_multiaddr);
	membership->device = v4.imr_ifindex
				     ?: ip_is_any(own) || is_guest_address(own)
					? interface_towards(own)->index
					: 0;
	return err;
}

int socket_set_membership(const struct call *call, struct socket *socket, bool joins)
{
	struct membership wanted = {0};
	const int err = socket_is_tcp(socket) ? -EPROTO : read_membership(call, &wanted);
	if (err || !ip_is_multicast(wanted.group))
		return err ?: -EINVAL;
	for (size_t i = 0; i < socket->membership_count; i++) {
		struct membership *each = &socket->memberships[i];
		if (!ip_equal(each->group, wanted.group) || each->device != wanted.device)
			continue;
		if (joins)
			return -EADDRINUSE;
		*each = socket->memberships[--socket->membership_count];
		return 0;
	}
	if (!joins || !interface_by_index(wanted.device))
		return joins ? -ENODEV : -EADDRNOTAVAIL;
	if (socket->membership_count >= MAX_MEMBERSHIPS)
		return -ENOBUFS;
	APPEND(socket->memberships, socket->membership_count) = wanted;
	return 0;
}
