/* Socket addresses on their way in from and out to the guest. */
#include "emulation/core/memory.h"
#include "emulation/net/interfaces.h"
#include "emulation/net/socket.h"

/* The kernel takes a sockaddr_in6 without its last field. */
#define SHORTEST_V6_ADDRESS offsetof(struct sockaddr_in6, sin6_scope_id)

int read_address(const struct call *call, uint64_t pointer, int length, struct socket_address *address)
{
	if (length < 0 || (size_t)length > sizeof(struct sockaddr_storage))
		return -EINVAL;
	*address = (struct socket_address){.bytes = {0}, .length = length};
	return length ? guest_read(call, pointer, address->bytes, MIN((size_t)length, sizeof(address->local)))
		      : 0;
}

int write_address(const struct call *call, uint64_t pointer, uint64_t length_pointer,
		  const struct socket_address *address)
{
	int room;
	int err = guest_read(call, length_pointer, &room, sizeof(room));
	if (err || room < 0)
		return err ?: -EINVAL;
	size_t size = MIN((socklen_t)room, address->length);
	err = size ? guest_write(call, pointer, address->bytes, size) : 0;
	if (err || (socklen_t)room == address->length)
		return err;
	return guest_write(call, length_pointer, &address->length, sizeof(address->length));
}

int endpoint_for_socket(const struct socket *socket, const struct socket_address *address,
			struct endpoint *endpoint)
{
	if (address->length < (socket->family == AF_INET ? sizeof(address->v4) : SHORTEST_V6_ADDRESS))
		return -EINVAL;
	if (address->any.sa_family != socket->family)
		return -EAFNOSUPPORT;
	*endpoint = endpoint_from_address(&address->any);
	return 0;
}

bool socket_device_reaches(const struct socket *socket, struct ip ip)
{
	return !socket->device || socket->device == interface_towards(ip)->index;
}

/* UDP-Lite stays in the sandbox. */
static bool can_reach(const struct socket *socket, struct ip ip)
{
	return socket_device_reaches(socket, ip) &&
	       (socket->protocol != IPPROTO_UDPLITE || is_guest_address(ip));
}

int destination_for_socket(const struct socket *socket, const struct socket_address *address,
			   struct endpoint *endpoint)
{
	if (socket->type == SOCK_DGRAM && address->any.sa_family == AF_INET &&
	    address->length >= sizeof(address->v4)) {
		*endpoint = endpoint_from_address(&address->any);
	} else {
		int err = endpoint_for_socket(socket, address, endpoint);
		if (err)
			return err;
	}
	if (ip_is_any(endpoint->ip))
		endpoint->ip = ip_is_v4(endpoint->ip) ? ipv4_loopback : ipv6_loopback;
	if (!ip_is_multicast(endpoint->ip) && !is_broadcast_address(endpoint->ip) &&
	    !can_reach(socket, endpoint->ip))
		return -ENETUNREACH;

	struct ip local = local_endpoint(socket).ip;
	if (ip_equal(local, ipv6_any))
		return ip_is_v4(endpoint->ip) && socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY)
			       ? -ENETUNREACH
			       : 0;
	return ip_is_v4(local) == ip_is_v4(endpoint->ip) ? 0 : -ENETUNREACH;
}

struct endpoint source_endpoint(const struct socket *socket, struct ip destination)
{
	struct endpoint source = local_endpoint(socket);
	if (!is_guest_address(source.ip))
		source.ip = source_address_for(destination);
	return source;
}
