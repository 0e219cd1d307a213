/* The tables of sockets in /proc/net, which ss, netstat and lsof read. Queues and timers show as 0. */
#include <linux/netlink.h>
#include <netinet/tcp.h>

#include "emulation/net/socket.h"

#define UNIX_PATH_OFFSET offsetof(struct sockaddr_un, sun_path)
/* The kernel's __SO_ACCEPTCON, and its states of a socket. */
#define UNIX_IS_LISTENING (1 << 16)
#define UNIX_UNCONNECTED 1
#define UNIX_CONNECTED 3

static int socket_tcp_state(const struct socket *socket)
{
	static const uint8_t states[] = {
		[SOCKET_FRESH] = TCP_CLOSE,         [SOCKET_LISTENING] = TCP_LISTEN,
		[SOCKET_CONNECTING] = TCP_SYN_SENT, [SOCKET_CONNECTED] = TCP_ESTABLISHED,
		[SOCKET_SPENT] = TCP_CLOSE,
	};
	return states[socket->state];
}

/* Linux prints an address as native words. */
static void add_endpoint(struct buffer *out, const struct socket_address *address)
{
	if (address->any.sa_family == AF_INET)
		buffer_printf(out, "%08X", address->v4.sin_addr.s_addr);
	else
		for (int i = 0; i < 4; i++)
			buffer_printf(out, "%08X", address->v6.sin6_addr.s6_addr32[i]);
	buffer_printf(out, ":%04X ", endpoint_from_address(&address->any).port);
}

static bool is_listed(const struct socket *socket, int family, int type)
{
	if (socket->family != family || !socket_was_counted(socket))
		return false;
	if (!socket_is_inet(socket) || socket_port_space(socket) != type)
		return !socket_is_inet(socket);
	return type == SOCK_STREAM ? socket_tcp_state(socket) != TCP_CLOSE : local_endpoint(socket).port != 0;
}

static void add_inet_line(struct buffer *out, const struct socket *socket, size_t number)
{
	bool has_peer = socket->state == SOCKET_CONNECTED || socket->state == SOCKET_CONNECTING;
	struct socket_address peer = has_peer ? socket->peer : unnamed_address(socket->family);
	buffer_printf(out, "%4zu: ", number);
	add_endpoint(out, &socket->local);
	add_endpoint(out, &peer);
	buffer_printf(out,
		      "%02X 00000000:00000000 00:00000000 00000000 %5u        0 %lu 1 0000000000000000 %s\n",
		      socket_tcp_state(socket), socket->network->sandbox->uid, socket->file.id.inode,
		      socket->type == SOCK_STREAM ? "100 0 0 10 0" : "0");
}

static void add_unix_line(struct buffer *out, const struct socket *socket)
{
	buffer_printf(out, "0000000000000000: 00000002 00000000 %08X %04X %02X %5lu",
		      socket->state == SOCKET_LISTENING ? UNIX_IS_LISTENING : 0, socket->type,
		      socket->state == SOCKET_CONNECTED ? UNIX_CONNECTED : UNIX_UNCONNECTED,
		      socket->file.id.inode);
	const char *name = socket->local.bytes + UNIX_PATH_OFFSET;
	size_t length = socket->local.length - UNIX_PATH_OFFSET;
	if (length)
		buffer_add_text(out, " ");
	if (length && *name)
		length = strnlen(name, length);
	for (size_t i = 0; i < length; i++)
		buffer_add(out, name[i] ? &name[i] : "@", 1);
	buffer_add_text(out, "\n");
}

static void add_netlink_line(struct buffer *out, const struct socket *socket)
{
	struct sockaddr_nl name;
	memcpy(&name, socket->local.bytes, sizeof(name));
	buffer_printf(out,
		      "0000000000000000 %-3d %-10u %08x 0        0        0     2        0        %-8lu\n",
		      socket->protocol, name.nl_pid, name.nl_groups, socket->file.id.inode);
}

size_t network_write_table(struct sandbox *sandbox, int family, int type, struct buffer *out)
{
	if (!network_if_any(sandbox))
		return 0;
	scan_sockets(network_if_any(sandbox));
	size_t count = 0;
	const struct socket *socket;
	DL_FOREACH(network_if_any(sandbox)->sockets, socket) {
		if (!is_listed(socket, family, type))
			continue;
		if (family == AF_UNIX)
			add_unix_line(out, socket);
		else if (family == AF_NETLINK)
			add_netlink_line(out, socket);
		else
			add_inet_line(out, socket, count);
		count++;
	}
	return count;
}

size_t network_connection_count(struct sandbox *sandbox)
{
	if (!network_if_any(sandbox))
		return 0;
	scan_sockets(network_if_any(sandbox));
	size_t count = 0;
	const struct socket *socket;
	DL_FOREACH(network_if_any(sandbox)->sockets, socket)
		count += socket_is_tcp(socket) && socket->state == SOCKET_CONNECTED &&
			 socket_was_counted(socket);
	return count;
}
