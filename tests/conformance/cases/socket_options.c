/* The options in socket(7), ip(7), ipv6(7), tcp(7) and udp(7), and their errors. */
#include "sockets.h"

#include <netinet/udp.h>

#define OPTION(level, name)        \
	{                          \
#name, level, name \
	}

static const struct {
	const char *text;
	int level, name;
} options[] = {
	OPTION(SOL_SOCKET, SO_ACCEPTCONN),
	OPTION(SOL_SOCKET, SO_DONTROUTE),
	OPTION(SOL_SOCKET, SO_ERROR),
	OPTION(SOL_SOCKET, SO_OOBINLINE),
	OPTION(SOL_SOCKET, SO_RCVLOWAT),
	OPTION(SOL_SOCKET, SO_REUSEADDR),
	OPTION(SOL_SOCKET, SO_RXQ_OVFL),
	OPTION(SOL_SOCKET, SO_TYPE),
	OPTION(SOL_SOCKET, SO_INCOMING_CPU),
	OPTION(IPPROTO_IP, IP_TOS),
	OPTION(IPPROTO_IP, IP_TTL),
	OPTION(IPPROTO_IP, IP_MTU_DISCOVER),
	OPTION(IPPROTO_IP, IP_MULTICAST_TTL),
	OPTION(IPPROTO_IP, IP_MULTICAST_LOOP),
	OPTION(IPPROTO_IP, IP_RECVERR),
	OPTION(IPPROTO_IP, IP_MTU),
	OPTION(IPPROTO_IP, IP_RECVORIGDSTADDR),
	OPTION(IPPROTO_IP, IP_TRANSPARENT),
	OPTION(IPPROTO_IP, IP_RECVOPTS),
	OPTION(IPPROTO_IP, 999),
	OPTION(IPPROTO_IPV6, IPV6_V6ONLY),
	OPTION(IPPROTO_IPV6, IPV6_UNICAST_HOPS),
	OPTION(IPPROTO_IPV6, IPV6_TCLASS),
	OPTION(IPPROTO_IPV6, IPV6_MULTICAST_HOPS),
	OPTION(IPPROTO_IPV6, IPV6_MULTICAST_LOOP),
	OPTION(IPPROTO_IPV6, IPV6_RECVERR),
	OPTION(IPPROTO_IPV6, IPV6_RECVORIGDSTADDR),
	OPTION(IPPROTO_IPV6, 999),
	OPTION(IPPROTO_TCP, TCP_CORK),
	OPTION(IPPROTO_TCP, TCP_KEEPCNT),
	OPTION(IPPROTO_TCP, TCP_KEEPIDLE),
	OPTION(IPPROTO_TCP, TCP_MAXSEG),
	OPTION(IPPROTO_TCP, TCP_NODELAY),
	OPTION(IPPROTO_TCP, TCP_SYNCNT),
	OPTION(IPPROTO_TCP, TCP_USER_TIMEOUT),
	OPTION(IPPROTO_TCP, 999),
	OPTION(IPPROTO_UDP, UDP_CORK),
	OPTION(IPPROTO_UDP, 999),
	OPTION(999, 1),
};

static const char *outcome(int result)
{
	return result == -1 && errno ? strerrorname_np(errno) : format("%d", result);
}

/* The first values depend on the host's settings, so each is read only once it has been set. */
static void try_options(int family, int type)
{
	static const int values[] = {1, 0, 255, 256, -2};
	const int fd = MUST(socket(family, type, 0));
	for (size_t i = 0; i < COUNT_OF(options); i++) {
		printf("%d %d %s:", family, type, options[i].text);
		for (size_t j = 0; j < COUNT_OF(values); j++) {
			const int result = set_option(fd, options[i].level, options[i].name, values[j]);
			printf(" %s", outcome(result ?: get_option(fd, options[i].level, options[i].name)));
		}
		printf(", read: %s\n",
		       outcome(get_option(fd, options[i].level, options[i].name) == -1 ? -1 : 0));
	}
}

CASE(socket_options_and_their_ranges)
{
	try_options(AF_INET, SOCK_STREAM);
	try_options(AF_INET, SOCK_DGRAM);
	try_options(AF_INET6, SOCK_STREAM);
	try_options(AF_INET6, SOCK_DGRAM);
	try_options(AF_UNIX, SOCK_DGRAM);
	fflush(stdout);
}

CASE(socket_options_with_bad_arguments)
{
	int fd = MUST(socket(AF_INET, SOCK_STREAM, 0)), value = 1;
	SHOW(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, bad_pointer, sizeof(value)));
	SHOW(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &value, 1));
	SHOW(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &value, -1));
	SHOW(setsockopt(fd, SOL_SOCKET, SO_LINGER, &value, sizeof(value)));
	SHOW(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 2000000}, sizeof(struct timeval)));
	SHOW(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "no such", 7));
	SHOW(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4));
	char name[16] = "";
	SHOW(getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof(name)}));
	SHOW_TEXT(name);
	SHOW(getsockopt(fd, SOL_SOCKET, SO_TYPE, bad_pointer, &(socklen_t){sizeof(value)}));
	SHOW(getsockopt(fd, SOL_SOCKET, SO_TYPE, &value, bad_pointer));
	SHOW(getsockopt(fd, SOL_SOCKET, SO_TYPE, &value, &(socklen_t){-1}));
	SHOW(set_option(fd, SOL_SOCKET, SO_DEBUG, 1));
	SHOW(set_option(fd, SOL_SOCKET, SO_DEBUG, 0));
	SHOW(get_option(fd, SOL_SOCKET, SO_DEBUG));
	SHOW(set_option(fd, SOL_SOCKET, SO_PRIORITY, 7));
	SHOW(set_option(fd, SOL_SOCKET, SO_MARK, 1));
	SHOW(get_option(fd, SOL_SOCKET, SO_MARK));
	SHOW(set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, 1));
}

static const char *device_of(int fd)
{
	char name[16] = "";
	socklen_t size = sizeof(name);
	MUST(getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, &size));
	return format("'%s' in %u", name, size);
}

CASE(sockets_bind_to_a_device)
{
	const int fd = MUST(socket(AF_INET, SOCK_DGRAM, 0));
	SHOW_TEXT(device_of(fd));
	SHOW(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "no such", 7));
	SHOW(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, bad_pointer, 2));
	SHOW(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "", 0));
	SHOW(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lol", 2));
	SHOW_TEXT(device_of(fd));
	SHOW(get_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX));
	SHOW(get_option(fd, SOL_SOCKET, SO_BINDTODEVICE));
	SHOW(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "", 0));
	SHOW(set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, 1));
	MUST(bind_to(fd, ip_address("127.0.0.1", 0)));
	struct address source;
	SHOW(send_to(fd, "through lo", name_of(fd)));
	SHOW_TEXT(receive_from(fd, 0, &source));
}

/* Joining on the loopback device sends nothing anywhere. */
CASE(multicast_groups_are_joined_once)
{
	const int fd = MUST(socket(AF_INET, SOCK_DGRAM, 0));
	struct ip_mreqn group = {ip_address("239.1.2.3", 0).v4.sin_addr, .imr_ifindex = 1};
	SHOW(setsockopt(fd, IPPROTO_IP, IP_DROP_MEMBERSHIP, &group, sizeof(group)));
	for (int i = 0; i < 4; i++)
		SHOW(setsockopt(fd, IPPROTO_IP, i < 2 ? IP_ADD_MEMBERSHIP : IP_DROP_MEMBERSHIP, &group,
				sizeof(group)));
	SHOW(setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &group, 4));
	SHOW(setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, bad_pointer, sizeof(group)));
	group.imr_ifindex = 99999;
	SHOW(setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &group, sizeof(group)));
	group = (struct ip_mreqn){ip_address("127.0.0.1", 0).v4.sin_addr, .imr_ifindex = 1};
	SHOW(setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &group, sizeof(group)));

	const int v6 = MUST(socket(AF_INET6, SOCK_DGRAM, 0));
	const struct ipv6_mreq v6_group = {ip_address("ff01::123", 0).v6.sin6_addr, 1};
	for (int i = 0; i < 4; i++)
		SHOW(setsockopt(v6, IPPROTO_IPV6, i < 2 ? IPV6_JOIN_GROUP : IPV6_LEAVE_GROUP, &v6_group,
				sizeof(v6_group)));
}
