#include "emulation/net/netlink.h"

#include "emulation/net/datagram_queue.h"
#include "emulation/net/interfaces.h"

#include <linux/rtnetlink.h>

#define MAX_REQUESTS_AT_ONCE 64
#define OPERATIONAL_STATE_UP 6
#define LOWER_LAYER_UP 0x10000
#define FOREVER UINT32_MAX

struct reply {
	struct nlmsghdr request;
	uint32_t port;
	bool is_dump;
	struct buffer bytes;
	size_t message_start;
};

static struct sockaddr_nl *local_of(struct socket *socket)
{
	return (struct sockaddr_nl *)(void *)socket->local.bytes;
}

/* As on Linux, the port is the process's id unless the guest picks one. No two sockets ever meet by it. */
static uint32_t ensure_port(struct socket *socket)
{
	if (!local_of(socket)->nl_pid)
		local_of(socket)->nl_pid = socket->queue->credentials.pid;
	return local_of(socket)->nl_pid;
}

static int read_netlink_address(const struct socket_address *address, struct sockaddr_nl *netlink)
{
	memcpy(netlink, address->bytes, sizeof(*netlink));
	return address->length >= sizeof(*netlink) && netlink->nl_family == AF_NETLINK ? 0 : -EINVAL;
}

int netlink_bind(struct socket *socket, const struct socket_address *address)
{
	struct sockaddr_nl wanted, *local = local_of(socket);
	if (read_netlink_address(address, &wanted) || (local->nl_pid && wanted.nl_pid != local->nl_pid))
		return -EINVAL;
	local->nl_pid = wanted.nl_pid;
	local->nl_groups = wanted.nl_groups;
	ensure_port(socket);
	return 0;
}

int netlink_check_peer(const struct socket_address *address)
{
	struct sockaddr_nl peer;
	return read_netlink_address(address, &peer) ?: peer.nl_pid || peer.nl_groups ? -EPERM : 0;
}

static void add_bytes(struct reply *reply, const void *data, size_t size)
{
	buffer_add(&reply->bytes, data, size);
	buffer_add(&reply->bytes, "\0\0\0", NLMSG_ALIGN(size) - size);
	uint32_t length = reply->bytes.length - reply->message_start;
	memcpy(reply->bytes.data + reply->message_start, &length, sizeof(length));
}

static void begin_message(struct reply *reply, uint16_t type, const void *body, size_t size)
{
	struct nlmsghdr header = {0, type, reply->is_dump ? NLM_F_MULTI : 0, reply->request.nlmsg_seq,
				  reply->port};
	reply->message_start = reply->bytes.length;
	add_bytes(reply, &header, sizeof(header));
	add_bytes(reply, body, size);
}

static void add_attribute(struct reply *reply, uint16_t type, const void *data, size_t size)
{
	add_bytes(reply, &(struct rtattr){RTA_LENGTH(size), type}, sizeof(struct rtattr));
	add_bytes(reply, data, size);
}

static void add_number(struct reply *reply, uint16_t type, uint32_t number)
{
	add_attribute(reply, type, &number, sizeof(number));
}

static void add_ip(struct reply *reply, uint16_t type, struct ip ip)
{
	size_t size = ip_is_v4(ip) ? 4 : sizeof(ip);
	add_attribute(reply, type, ip.bytes + sizeof(ip) - size, size);
}

static void add_link(struct reply *reply, const struct interface *interface)
{
	uint8_t broadcast[HARDWARE_ADDRESS_SIZE];
	memset(broadcast, interface->flags & IFF_BROADCAST ? 0xff : 0, sizeof(broadcast));
	struct ifinfomsg link = {.ifi_type = interface->hardware_type,
				 .ifi_index = interface->index,
				 .ifi_flags = interface->flags | LOWER_LAYER_UP};
	begin_message(reply, RTM_NEWLINK, &link, sizeof(link));
	add_attribute(reply, IFLA_IFNAME, interface->name, strlen(interface->name) + 1);
	add_number(reply, IFLA_MTU, interface->mtu);
	add_number(reply, IFLA_TXQLEN, 0);
	add_attribute(reply, IFLA_OPERSTATE, &(uint8_t){OPERATIONAL_STATE_UP}, 1);
	add_attribute(reply, IFLA_ADDRESS, interface->hardware_address, HARDWARE_ADDRESS_SIZE);
	add_attribute(reply, IFLA_BROADCAST, broadcast, sizeof(broadcast));
}

static void add_address(struct reply *reply, const struct interface *interface, int family)
{
	struct ip_range range = family == AF_INET ? interface->v4 : interface->v6;
	struct ifaddrmsg address = {
		.ifa_family = family,
		.ifa_prefixlen = range.bits - (family == AF_INET ? IPV4_BITS(0) : 0),
		.ifa_flags = IFA_F_PERMANENT,
		.ifa_scope = interface->flags & IFF_LOOPBACK ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE,
		.ifa_index = interface->index,
	};
	begin_message(reply, RTM_NEWADDR, &address, sizeof(address));
	add_ip(reply, IFA_ADDRESS, range.first);
	if (family == AF_INET) {
		add_ip(reply, IFA_LOCAL, range.first);
		if (interface->flags & IFF_BROADCAST)
			add_ip(reply, IFA_BROADCAST, range_last(range));
		add_attribute(reply, IFA_LABEL, interface->name, strlen(interface->name) + 1);
	}
	add_attribute(reply, IFA_CACHEINFO,
		      &(struct ifa_cacheinfo){.ifa_prefered = FOREVER, .ifa_valid = FOREVER},
		      sizeof(struct ifa_cacheinfo));
}

static void add_default_route(struct reply *reply, int family)
{
	struct rtmsg route = {.rtm_family = family,
			      .rtm_table = RT_TABLE_MAIN,
			      .rtm_protocol = RTPROT_BOOT,
			      .rtm_type = RTN_UNICAST};
	begin_message(reply, RTM_NEWROUTE, &route, sizeof(route));
	add_number(reply, RTA_TABLE, RT_TABLE_MAIN);
	add_ip(reply, RTA_GATEWAY, family == AF_INET ? gateway_v4 : gateway_v6);
	add_number(reply, RTA_OIF, ETH0->index);
}

static void dump_family(struct reply *reply, int family)
{
	if (reply->request.nlmsg_type == RTM_GETROUTE)
		add_default_route(reply, family);
	for (size_t i = 0; reply->request.nlmsg_type == RTM_GETADDR && i < INTERFACE_COUNT; i++)
		add_address(reply, &interfaces[i], family);
}

/* Any other table is empty. */
static void dump(struct reply *reply, int family)
{
	for (size_t i = 0; reply->request.nlmsg_type == RTM_GETLINK && i < INTERFACE_COUNT; i++)
		add_link(reply, &interfaces[i]);
	if (family != AF_INET6)
		dump_family(reply, AF_INET);
	if (family != AF_INET)
		dump_family(reply, AF_INET6);
}

/* Copies out as much of the request's attribute as fits, and returns its size: 0 if there is none. */
static size_t read_attribute(const uint8_t *attributes, size_t size, uint16_t type, void *value, size_t room)
{
	struct rtattr attribute;
	for (size_t at = 0; at + sizeof(attribute) <= size; at += RTA_ALIGN(attribute.rta_len)) {
		memcpy(&attribute, attributes + at, sizeof(attribute));
		if (attribute.rta_len < sizeof(attribute) || attribute.rta_len > size - at)
			break;
		if (attribute.rta_type != type)
			continue;
		size_t length = attribute.rta_len - sizeof(attribute);
		memcpy(value, attributes + at + sizeof(attribute), MIN(length, room));
		return length;
	}
	return 0;
}

static int answer_link(struct reply *reply, const uint8_t *body, size_t size)
{
	struct ifinfomsg link;
	char name[IFNAMSIZ] = "";
	if (size < sizeof(link))
		return -EINVAL;
	memcpy(&link, body, sizeof(link));
	read_attribute(body + sizeof(link), size - sizeof(link), IFLA_IFNAME, name, sizeof(name));
	const struct interface *interface =
		link.ifi_index ? interface_by_index(link.ifi_index) : interface_by_name(name);
	if (!interface)
		return -ENODEV;
	add_link(reply, interface);
	return 0;
}

static void add_route_to(struct reply *reply, int family, struct ip destination)
{
	if (ip_is_any(destination))
		destination = family == AF_INET ? interfaces[0].v4.first : interfaces[0].v6.first;
	bool is_local = is_guest_address(destination);
	struct ip source = source_address_for(destination);
	struct rtmsg route = {.rtm_family = family,
			      .rtm_dst_len = family == AF_INET ? 32 : 128,
			      .rtm_table = RT_TABLE_MAIN,
			      .rtm_type = is_local ? RTN_LOCAL : RTN_UNICAST,
			      .rtm_flags = RTM_F_CLONED};
	begin_message(reply, RTM_NEWROUTE, &route, sizeof(route));
	add_number(reply, RTA_TABLE, RT_TABLE_MAIN);
	add_ip(reply, RTA_DST, destination);
	add_number(reply, RTA_OIF, is_local ? interfaces[0].index : ETH0->index);
	add_ip(reply, RTA_PREFSRC, source);
	if (!is_local)
		add_ip(reply, RTA_GATEWAY, family == AF_INET ? gateway_v4 : gateway_v6);
}

/* Programs ask this to learn their own address. As with a firewall, the rules do not show in the answer. */
static int answer_route(struct reply *reply, const uint8_t *body, size_t size)
{
	struct rtmsg route;
	if (size < sizeof(route))
		return -EINVAL;
	memcpy(&route, body, sizeof(route));
	if (route.rtm_family != AF_INET && route.rtm_family != AF_INET6)
		return -EOPNOTSUPP;
	struct ip destination = route.rtm_family == AF_INET ? ipv4_any : ipv6_any;
	size_t room = route.rtm_family == AF_INET ? sizeof(struct in_addr) : sizeof(destination);
	size_t length = read_attribute(body + sizeof(route), size - sizeof(route), RTA_DST,
				       destination.bytes + sizeof(destination) - room, room);
	if (length && length < room)
		return -ERANGE;
	if (ip_is_v4(destination) != (route.rtm_family == AF_INET))
		return -ENETUNREACH;
	add_route_to(reply, route.rtm_family, destination);
	return 0;
}

static void send_reply(struct socket *socket, struct reply *reply)
{
	struct datagram datagram = {.envelope.source = unnamed_address(AF_NETLINK),
				    .data = reply->bytes.data,
				    .size = reply->bytes.length};
	if (datagram.size && datagram_queue_deliver(socket, &datagram))
		socket->error = -ENOBUFS;
	buffer_free(&reply->bytes);
}

int netlink_notice(struct sandbox *sandbox, struct file_id id, const void *bytes, size_t size)
{
	struct socket *socket = socket_of_file(guest_file_find(sandbox, id));
	if (!socket || socket->family != AF_NETLINK)
		return socket ? -EINVAL : -ENOTSOCK;
	const struct datagram datagram = {
		.envelope.source = unnamed_address(AF_NETLINK), .data = (void *)bytes, .size = size};
	return size ? datagram_queue_deliver(socket, &datagram) : 0;
}

static int answer(struct reply *reply, const uint8_t *body, size_t size)
{
	uint16_t type = reply->request.nlmsg_type;
	if (type < RTM_BASE || !size)
		return 0;
	if ((type - RTM_BASE) % 4 != RTM_GETLINK - RTM_BASE)
		return -EPERM;
	reply->is_dump = reply->request.nlmsg_flags & NLM_F_DUMP;
	if (reply->is_dump) {
		dump(reply, body[0]);
		return 0;
	}
	if (type == RTM_GETROUTE)
		return answer_route(reply, body, size);
	return type == RTM_GETLINK ? answer_link(reply, body, size) : -EOPNOTSUPP;
}

static void serve_request(struct socket *socket, struct nlmsghdr request, const uint8_t *body)
{
	struct reply reply = {.request = request, .port = ensure_port(socket)};
	int err = request.nlmsg_flags & NLM_F_REQUEST ? answer(&reply, body, request.nlmsg_len - NLMSG_HDRLEN)
						      : 0;
	send_reply(socket, &reply);
	if (reply.is_dump)
		begin_message(&reply, NLMSG_DONE, &err, sizeof(err));
	else if (err || (request.nlmsg_flags & NLM_F_ACK))
		begin_message(&reply, NLMSG_ERROR, &(struct nlmsgerr){err, request}, sizeof(struct nlmsgerr));
	send_reply(socket, &reply);
}

int netlink_serve(struct socket *socket, const void *data, size_t size)
{
	struct nlmsghdr request;
	for (size_t at = 0, count = 0; at + sizeof(request) <= size; at += NLMSG_ALIGN(request.nlmsg_len)) {
		memcpy(&request, (const char *)data + at, sizeof(request));
		if (request.nlmsg_len < sizeof(request) || request.nlmsg_len > size - at)
			break;
		if (++count > MAX_REQUESTS_AT_ONCE)
			return -ENOBUFS;
		serve_request(socket, request, (const uint8_t *)data + at + sizeof(request));
	}
	return 0;
}
