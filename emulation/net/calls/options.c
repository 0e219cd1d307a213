/* Socket options. One that is not listed here or in pass_rules.h is ENOPROTOOPT. */
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/net/calls/compound_options.h"
#include "emulation/net/calls/fetch.h"
#include "emulation/net/datagram.h"
#include "emulation/net/datagram_errors.h"
#include "emulation/net/interfaces.h"
#include "emulation/net/loopback.h"
#include "emulation/net/outside/relay.h"
#include "emulation/net/tcp.h"

#define MAX_KEEPALIVE_SECONDS 32767
#define SMALLEST_SEGMENT 88
#define ECN_BITS 3
#define UDPLITE_SEND_CSCOV 10
#define UDPLITE_RECV_CSCOV 11
#define HIGHEST_PRIORITY 6

/* Options that we keep. Most tune a network that is not there, so they only have to read back. */
struct option {
	int level, name;
	enum {
		FLAG,
		NUMBER,
		IGNORED, /* not an int, and never read back */
		NATIVE,
	} kind;
	int initial, lowest, highest;
};

struct option_value {
	const struct option *option;
	int value;
};

#define A_FLAG(level, name, initial)                         \
	{                                                    \
		level, name, FLAG, initial, INT_MIN, INT_MAX \
	}
#define A_NUMBER(level, name, initial, lowest, highest)       \
	{                                                     \
		level, name, NUMBER, initial, lowest, highest \
	}
#define OF_KIND(level, name, kind)         \
	{                                  \
		level, name, kind, 0, 0, 0 \
	}

#define OPTION(level, name) ((uint64_t)(uint32_t)(level) << 32 | (uint32_t)(name))

static const struct option options[] = {
	A_FLAG(SOL_SOCKET, SO_REUSEADDR, 0),
	A_FLAG(SOL_SOCKET, SO_REUSEPORT, 0),
	A_FLAG(SOL_SOCKET, SO_DONTROUTE, 0),
	A_FLAG(SOL_SOCKET, SO_OOBINLINE, 0),
	A_FLAG(SOL_SOCKET, SO_NO_CHECK, 0),
	A_FLAG(SOL_SOCKET, SO_DEBUG, 0),
	A_FLAG(SOL_SOCKET, SO_RXQ_OVFL, 0),
	A_NUMBER(SOL_SOCKET, SO_INCOMING_CPU, -1, INT_MIN, INT_MAX),
	A_NUMBER(SOL_SOCKET, SO_MARK, 0, INT_MIN, INT_MAX),
	A_NUMBER(SOL_SOCKET, SO_PRIORITY, 0, INT_MIN, INT_MAX),
	OF_KIND(SOL_SOCKET, SO_PASSCRED, NATIVE),
	OF_KIND(SOL_SOCKET, SO_RCVLOWAT, NATIVE),
	OF_KIND(SOL_SOCKET, SO_SNDLOWAT, NATIVE),
	OF_KIND(SOL_SOCKET, SO_PEEK_OFF, NATIVE),
	OF_KIND(SOL_SOCKET, SO_TIMESTAMP, NATIVE),
	OF_KIND(SOL_SOCKET, SO_TIMESTAMPNS, NATIVE),
	OF_KIND(SOL_SOCKET, SO_RCVTIMEO, NATIVE),
	OF_KIND(SOL_SOCKET, SO_SNDTIMEO, NATIVE),
	OF_KIND(SOL_SOCKET, SO_RCVTIMEO_NEW, NATIVE),
	OF_KIND(SOL_SOCKET, SO_SNDTIMEO_NEW, NATIVE),

	OF_KIND(IPPROTO_TCP, TCP_NODELAY, NATIVE),
	OF_KIND(IPPROTO_TCP, TCP_CORK, NATIVE),
	OF_KIND(IPPROTO_TCP, TCP_QUICKACK, NATIVE),
	OF_KIND(IPPROTO_TCP, TCP_WINDOW_CLAMP, NATIVE),
	OF_KIND(IPPROTO_TCP, TCP_NOTSENT_LOWAT, NATIVE),
	OF_KIND(IPPROTO_TCP, TCP_INFO, NATIVE),
	A_NUMBER(IPPROTO_TCP, TCP_MAXSEG, 536, 0, 32767),
	A_NUMBER(IPPROTO_TCP, TCP_KEEPIDLE, 7200, 1, MAX_KEEPALIVE_SECONDS),
	A_NUMBER(IPPROTO_TCP, TCP_KEEPINTVL, 75, 1, MAX_KEEPALIVE_SECONDS),
	A_NUMBER(IPPROTO_TCP, TCP_KEEPCNT, 9, 1, 127),
	A_NUMBER(IPPROTO_TCP, TCP_SYNCNT, 6, 1, 127),
	A_NUMBER(IPPROTO_TCP, TCP_LINGER2, 60, INT_MIN, INT_MAX),
	A_NUMBER(IPPROTO_TCP, TCP_DEFER_ACCEPT, 0, INT_MIN, INT_MAX),
	A_NUMBER(IPPROTO_TCP, TCP_USER_TIMEOUT, 0, 0, INT_MAX),
	A_NUMBER(IPPROTO_TCP, TCP_FASTOPEN, 0, 0, INT_MAX),

	A_FLAG(IPPROTO_UDP, UDP_CORK, 0),
	A_NUMBER(IPPROTO_UDPLITE, UDPLITE_SEND_CSCOV, 0, 0, INT_MAX),
	A_NUMBER(IPPROTO_UDPLITE, UDPLITE_RECV_CSCOV, 0, 0, INT_MAX),

	A_NUMBER(IPPROTO_IP, IP_TOS, 0, INT_MIN, INT_MAX),
	A_NUMBER(IPPROTO_IP, IP_TTL, 64, -1, 255),
	A_NUMBER(IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_WANT, IP_PMTUDISC_DONT, IP_PMTUDISC_OMIT),
	A_NUMBER(IPPROTO_IP, IP_MULTICAST_TTL, 1, -1, 255),
	A_FLAG(IPPROTO_IP, IP_MULTICAST_LOOP, 1),
	A_FLAG(IPPROTO_IP, IP_MULTICAST_ALL, 1),
	A_FLAG(IPPROTO_IP, IP_PKTINFO, 0),
	A_FLAG(IPPROTO_IP, IP_RECVERR, 0),
	A_FLAG(IPPROTO_IP, IP_RECVTOS, 0),
	A_FLAG(IPPROTO_IP, IP_RECVTTL, 0),
	A_FLAG(IPPROTO_IP, IP_RECVOPTS, 0),
	A_FLAG(IPPROTO_IP, IP_RECVORIGDSTADDR, 0),
	A_FLAG(IPPROTO_IP, IP_TRANSPARENT, 0),
	A_FLAG(IPPROTO_IP, IP_FREEBIND, 0),
	A_FLAG(IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 0),
	OF_KIND(IPPROTO_IP, IP_OPTIONS, IGNORED),
	OF_KIND(IPPROTO_IP, IP_MULTICAST_IF, IGNORED),

	A_FLAG(IPPROTO_IPV6, IPV6_V6ONLY, 0),
	A_FLAG(IPPROTO_IPV6, IPV6_RECVPKTINFO, 0),
	A_FLAG(IPPROTO_IPV6, IPV6_RECVERR, 0),
	A_FLAG(IPPROTO_IPV6, IPV6_RECVTCLASS, 0),
	A_FLAG(IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 0),
	A_FLAG(IPPROTO_IPV6, IPV6_DONTFRAG, 0),
	A_FLAG(IPPROTO_IPV6, IPV6_RECVORIGDSTADDR, 0),
	A_NUMBER(IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 1, 0, 1),
	A_NUMBER(IPPROTO_IPV6, IPV6_TCLASS, 0, -1, 255),
	A_NUMBER(IPPROTO_IPV6, IPV6_UNICAST_HOPS, 64, -1, 255),
	A_NUMBER(IPPROTO_IPV6, IPV6_MULTICAST_HOPS, 1, -1, 255),
	A_NUMBER(IPPROTO_IPV6, IPV6_MULTICAST_IF, 0, 0, INTERFACE_COUNT),
	A_NUMBER(IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_WANT, IPV6_PMTUDISC_DONT, IPV6_PMTUDISC_OMIT),

	A_FLAG(SOL_NETLINK, NETLINK_EXT_ACK, 0),
	A_FLAG(SOL_NETLINK, NETLINK_CAP_ACK, 0),
	A_FLAG(SOL_NETLINK, NETLINK_NO_ENOBUFS, 0),
	A_NUMBER(SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, 0, 1, INT_MAX),
	A_NUMBER(SOL_NETLINK, NETLINK_DROP_MEMBERSHIP, 0, 1, INT_MAX),
};

static const struct option *find_option(int level, int name)
{
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if (options[i].level == level && options[i].name == name)
			return &options[i];
	return NULL;
}

static struct option_value *find_value(const struct socket *socket, int level, int name)
{
	for (size_t i = 0; i < socket->option_count; i++)
		if (socket->options[i].option->level == level && socket->options[i].option->name == name)
			return &socket->options[i];
	return NULL;
}

int socket_option(const struct socket *socket, int level, int name)
{
	const struct option_value *value = find_value(socket, level, name);
	return value ? value->value : find_option(level, name)->initial;
}

void socket_inherit_options(struct socket *socket, const struct socket *from)
{
	socket->passes_credentials = from->passes_credentials;
	socket->wait_options = from->wait_options;
	socket->linger = from->linger;
	socket->device = from->device;
	socket->uses_reno = from->uses_reno;
	for (size_t i = 0; i < from->option_count; i++)
		APPEND(socket->options, socket->option_count) = from->options[i];
}

void socket_pass_options_to_relay(const struct socket *socket)
{
	static const int names[] = {TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT, TCP_USER_TIMEOUT};
	for (size_t i = 0; socket->relay_id && i < ARRAY_SIZE(names); i++) {
		const struct option_value *value = find_value(socket, IPPROTO_TCP, names[i]);
		if (value)
			relay_set_tcp_option(socket->network, socket->relay_id, names[i], value->value);
	}
}

static bool has_level(const struct socket *socket, int level)
{
	switch (level) {
	case SOL_SOCKET:
		return true;
	case IPPROTO_TCP:
		return socket_is_inet(socket) && socket->type == SOCK_STREAM;
	case IPPROTO_UDP:
		return socket_is_inet(socket) && socket->type == SOCK_DGRAM;
	case IPPROTO_UDPLITE:
		return socket->protocol == IPPROTO_UDPLITE;
	case IPPROTO_IP:
		return socket_is_inet(socket);
	case IPPROTO_IPV6:
		return socket->family == AF_INET6;
	default:
		return level == SOL_NETLINK && socket->family == AF_NETLINK;
	}
}

/* Where Linux's rule is more than a range. */
static int adjust_value(const struct socket *socket, const struct option *option, int *value)
{
	switch (OPTION(option->level, option->name)) {
	case OPTION(SOL_SOCKET, SO_DEBUG):
		return *value ? -EACCES : 0;
	case OPTION(SOL_SOCKET, SO_MARK):
		return -EPERM;
	case OPTION(SOL_SOCKET, SO_PRIORITY):
		return (unsigned)*value > HIGHEST_PRIORITY ? -EPERM : 0;
	case OPTION(IPPROTO_IP, IP_TRANSPARENT):
		return *value ? -EPERM : 0;
	case OPTION(IPPROTO_IP, IP_TTL):
		return *value ? 0 : -EINVAL;
	case OPTION(IPPROTO_IP, IP_TOS):
	case OPTION(IPPROTO_IPV6, IPV6_TCLASS):
		*value &= UINT8_MAX & ~(socket_is_tcp(socket) ? ECN_BITS : 0);
		return 0;
	case OPTION(IPPROTO_IP, IP_MULTICAST_TTL):
		return socket_is_tcp(socket) ? -EINVAL : 0;
	case OPTION(IPPROTO_IPV6, IPV6_V6ONLY):
		return local_endpoint(socket).port ? -EINVAL : 0;
	case OPTION(IPPROTO_TCP, TCP_MAXSEG):
		*value = *value ?: option->initial;
		return *value < SMALLEST_SEGMENT ? -EINVAL : 0;
	default:
		return 0;
	}
}

static void act_on_clearing(struct socket *socket, const struct option *option)
{
	const uint64_t which = OPTION(option->level, option->name);
	if (which == OPTION(IPPROTO_UDP, UDP_CORK))
		datagram_uncork(socket);
	else if (which == OPTION(IPPROTO_IP, IP_RECVERR) || which == OPTION(IPPROTO_IPV6, IPV6_RECVERR))
		datagram_drop_returned(socket);
}

static int set_value(const struct call *call, struct socket *socket, const struct option *option)
{
	int value = 0, size = arg_int(call, 4);
	if (option->level == IPPROTO_IPV6 && option->name == IPV6_MULTICAST_HOPS && socket_is_tcp(socket))
		return -ENOPROTOOPT;
	bool takes_a_byte = option->level == IPPROTO_IP && size > 0;
	if (size < (int)sizeof(value) && !takes_a_byte)
		return -EINVAL;
	int err = guest_read(call, call->args[3], &value, size < (int)sizeof(value) ? 1 : sizeof(value));
	if (err || value < option->lowest || value > option->highest)
		return err ?: -EINVAL;
	if (option->kind == FLAG)
		value = value != 0;
	else if (value == -1 && option->lowest == -1)
		value = option->initial;
	err = adjust_value(socket, option, &value);
	if (err)
		return err;
	/* What the guest has written already goes under the old setting. */
	if (socket->queue)
		datagram_queue_catch_up(socket);
	struct option_value *slot = find_value(socket, option->level, option->name);
	if (!slot)
		slot = &APPEND(socket->options, socket->option_count);
	*slot = (struct option_value){option, value};
	socket_pass_options_to_relay(socket);
	if (!value)
		act_on_clearing(socket, option);
	return 0;
}

static bool resets_on_close(struct linger linger)
{
	return linger.l_onoff && !linger.l_linger;
}

/*
 * The kernel never gets a time to linger. Whoever closes such a socket last has to wait, and a guest can make
 * that us, by leaving it in a message. So this call cannot continue, when the value could be swapped.
 */
static struct verdict set_linger(struct call *call, struct socket *socket)
{
	struct linger linger;
	int err = arg_int(call, 4) < (int)sizeof(linger)
			  ? -EINVAL
			  : guest_read(call, call->args[3], &linger, sizeof(linger));
	if (err)
		return reply_error(err);
	if (socket_is_tcp(socket) && resets_on_close(linger) != resets_on_close(socket->linger)) {
		if (socket->copy < 0)
			return socket_fetch_copy(call, socket);
		reset_on_close(socket->copy, resets_on_close(linger));
	}
	if (socket->state == SOCKET_SPENT || (socket_is_tcp(socket) && socket->state == SOCKET_CONNECTED))
		close_fd(&socket->copy);
	socket->linger = (struct linger){linger.l_onoff != 0,
					 linger.l_onoff ? linger.l_linger : socket->linger.l_linger};
	return reply_result(0);
}

static int set_unlisted(const struct call *call, struct socket *socket, int level, int name)
{
	switch (OPTION(level, name)) {
	case OPTION(SOL_SOCKET, SO_BINDTODEVICE):
	case OPTION(SOL_SOCKET, SO_BINDTOIFINDEX):
		return socket_set_device(call, socket);
	case OPTION(SOL_SOCKET, SO_SNDBUFFORCE):
	case OPTION(SOL_SOCKET, SO_RCVBUFFORCE):
		return -EPERM;
	case OPTION(IPPROTO_TCP, TCP_CONGESTION):
		return socket_set_congestion(call, socket);
	case OPTION(IPPROTO_IP, IP_ADD_MEMBERSHIP):
	case OPTION(IPPROTO_IPV6, IPV6_JOIN_GROUP):
		return socket_set_membership(call, socket, true);
	case OPTION(IPPROTO_IP, IP_DROP_MEMBERSHIP):
	case OPTION(IPPROTO_IPV6, IPV6_LEAVE_GROUP):
		return socket_set_membership(call, socket, false);
	default:
		return -ENOPROTOOPT;
	}
}

struct verdict sys_setsockopt(struct call *call)
{
	struct socket *socket;
	int level = arg_int(call, 1), name = arg_int(call, 2), err = socket_of_call(call, &socket);
	if (err || arg_int(call, 4) < 0)
		return reply_error(err ?: -EINVAL);
	if (!has_level(socket, level))
		return reply_error(socket->family == AF_UNIX ? -EOPNOTSUPP : -ENOPROTOOPT);
	if (level == SOL_SOCKET && name == SO_LINGER)
		return set_linger(call, socket);
	const struct option *option = find_option(level, name);
	if (!option)
		return reply_error(set_unlisted(call, socket, level, name));
	int value;
	if (level == SOL_SOCKET && name == SO_PASSCRED &&
	    guest_read(call, call->args[3], &value, sizeof(value)) == 0)
		socket->passes_credentials = value;
	wait_options_note(call, &socket->wait_options);
	/* The option's name is in a register, and it is harmless on any socket that a guest has. */
	if (option->kind == NATIVE)
		return reply_continue_at_once();
	return reply_error(option->kind == IGNORED ? 0 : set_value(call, socket, option));
}

static struct verdict reply_bytes(const struct call *call, const void *value, size_t size)
{
	int room;
	int err = guest_read(call, call->args[4], &room, sizeof(room));
	if (err || room < 0)
		return reply_error(err ?: -EINVAL);
	int length = (int)MIN((size_t)room, size);
	err = length ? guest_write(call, call->args[3], value, length) : 0;
	return reply_error(err || length == room ? err
						 : guest_write(call, call->args[4], &length, sizeof(length)));
}

static struct verdict reply_int(const struct call *call, int value)
{
	return reply_bytes(call, &value, sizeof(value));
}

static void explain_tcp_error(struct call *call, long *result, UNUSED void *data)
{
	struct socket *socket;
	int error, size;
	if (*result || socket_of_call(call, &socket) ||
	    guest_read(call, call->args[4], &size, sizeof(size)) || size != sizeof(error) ||
	    guest_read(call, call->args[3], &error, sizeof(error)) || error != ECONNRESET)
		return;
	error = -tcp_explain_error(socket, -error);
	guest_write(call, call->args[3], &error, sizeof(error));
}

/* The kernel knows how a connection failed. Reading that from any socket is harmless. */
static struct verdict reply_pending_error(struct call *call, struct socket *socket)
{
	if (socket_is_tcp(socket) && socket->error)
		return call_is_retraced(call) ? reply_continue_then(call, explain_tcp_error, NULL)
					      : reply_retrace(call);
	if (socket->queue)
		datagram_queue_catch_up(socket);
	int err = socket_take_error(socket);
	bool kernel_knows = socket_is_tcp(socket) || socket->state == SOCKET_CONNECTED;
	return err || !kernel_knows ? reply_int(call, -err) : reply_continue_at_once();
}

static struct verdict reply_device_name(const struct call *call, const struct socket *socket)
{
	const struct interface *interface = interface_by_index(socket->device);
	int room;
	if (!socket->device)
		return reply_bytes(call, "", 0);
	const int err = guest_read(call, call->args[4], &room, sizeof(room));
	if (err || room < IFNAMSIZ || !interface)
		return reply_error(err ?: room < IFNAMSIZ ? -EINVAL : -ENODEV);
	return reply_bytes(call, interface->name, strlen(interface->name) + 1);
}

static struct verdict get_option(struct call *call, struct socket *socket, int level, int name)
{
	switch (OPTION(level, name)) {
	case OPTION(SOL_SOCKET, SO_TYPE):
		return reply_int(call, socket->type);
	case OPTION(SOL_SOCKET, SO_DOMAIN):
		return reply_int(call, socket->family);
	case OPTION(SOL_SOCKET, SO_PROTOCOL):
		return reply_int(call, socket->protocol);
	case OPTION(SOL_SOCKET, SO_ACCEPTCONN):
		return reply_int(call, socket->state == SOCKET_LISTENING);
	case OPTION(SOL_SOCKET, SO_ERROR):
		return reply_pending_error(call, socket);
	case OPTION(SOL_SOCKET, SO_PEERCRED):
		return reply_bytes(call, &socket->peer_credentials, sizeof(socket->peer_credentials));
	case OPTION(SOL_SOCKET, SO_LINGER):
		return reply_bytes(call, &socket->linger, sizeof(socket->linger));
	case OPTION(SOL_SOCKET, SO_BINDTODEVICE):
		return reply_device_name(call, socket);
	case OPTION(SOL_SOCKET, SO_BINDTOIFINDEX):
		return reply_int(call, socket->device);
	case OPTION(IPPROTO_TCP, TCP_CONGESTION):
		return reply_bytes(call,
				   socket->uses_reno ? (char[CONGESTION_NAME_SIZE]){"reno"}
						     : (char[CONGESTION_NAME_SIZE]){"cubic"},
				   CONGESTION_NAME_SIZE);
	case OPTION(IPPROTO_IP, IP_OPTIONS):
		return reply_bytes(call, "", 0);
	case OPTION(IPPROTO_IP, IP_MTU):
	case OPTION(IPPROTO_IPV6, IPV6_MTU):
		if (socket->state != SOCKET_CONNECTED)
			return reply_error(-ENOTCONN);
		return reply_int(call, (int)interface_towards(peer_endpoint(socket).ip)->mtu);
	default:
		break;
	}
	const struct option *option = find_option(level, name);
	if (!option || option->kind == IGNORED)
		return reply_error(-ENOPROTOOPT);
	/* As for setting one. */
	return option->kind == NATIVE ? reply_continue_at_once()
				      : reply_int(call, socket_option(socket, level, name));
}

struct verdict sys_getsockopt(struct call *call)
{
	struct socket *socket;
	int err = socket_of_call(call, &socket);
	if (err || !has_level(socket, arg_int(call, 1)))
		return reply_error(err ?: socket->family == AF_INET6 ? -ENOPROTOOPT : -EOPNOTSUPP);
	return get_option(call, socket, arg_int(call, 1), arg_int(call, 2));
}
