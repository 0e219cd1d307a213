/* What waits in the guest's sockets, from the kernel's lists of all Unix and TCP sockets. */
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>

#include "emulation/net/loopback.h"
#include "emulation/net/outside/relay.h"
#include "emulation/net/socket.h"
#include "emulation/net/tcp_maker.h"

#define REPLY_BYTES 32768
/* The kernel's cost of a one-byte message, and what a socket holds unless its buffer has been widened. */
#define SMALLEST_MESSAGE_BYTES 768
#define USUAL_BUFFER_BYTES 212992

struct listed_socket {
	uint32_t inode, peer; /* the peer is 0 once it has been closed */
	uint32_t sent;        /* memory behind what the peer has not read */
	uint32_t unread;      /* bytes of text */
};

static bool is_guests(const struct sandbox *sandbox, uint32_t inode)
{
	return inode &&
	       guest_file_find(sandbox,
			       (struct file_id){network_if_any(sandbox)->sockets->file.id.device, inode});
}

static struct listed_socket parse_entry(const struct nlmsghdr *header)
{
	const struct unix_diag_msg *entry = NLMSG_DATA(header);
	struct listed_socket socket = {.inode = entry->udiag_ino};
	long left = (long)header->nlmsg_len - (long)NLMSG_LENGTH(sizeof(*entry));
	for (const struct rtattr *part = (const void *)(entry + 1); RTA_OK(part, left);
	     part = RTA_NEXT(part, left)) {
		const uint32_t *values = RTA_DATA(part);
		if (part->rta_type == UNIX_DIAG_PEER)
			socket.peer = values[0];
		else if (part->rta_type == UNIX_DIAG_RQLEN)
			socket.unread = values[0];
		else if (part->rta_type == UNIX_DIAG_MEMINFO)
			socket.sent = values[SK_MEMINFO_WMEM_ALLOC];
	}
	return socket;
}

/* A message is charged to its sender. When that has gone, only the length of the text is left to go by. */
static uint64_t charge_for(const struct sandbox *sandbox, struct listed_socket socket)
{
	if (!is_guests(sandbox, socket.inode))
		return is_guests(sandbox, socket.peer) ? socket.sent : 0;
	const uint64_t in_small_messages =
		MIN((uint64_t)socket.unread * SMALLEST_MESSAGE_BYTES, USUAL_BUFFER_BYTES);
	return socket.sent + (socket.peer ? 0 : MAX(socket.unread, in_small_messages));
}

static uint64_t charge_for_unix(const struct sandbox *sandbox, const struct nlmsghdr *header)
{
	return charge_for(sandbox, parse_entry(header));
}

/* The address also tells for one that has been closed, or not yet accepted. */
static uint64_t charge_for_tcp(const struct sandbox *sandbox, const struct nlmsghdr *header)
{
	const struct inet_diag_msg *entry = NLMSG_DATA(header);
	if (!loopback_owns(network_if_any(sandbox), ntohl(entry->id.idiag_src[0])))
		return 0;
	long left = (long)header->nlmsg_len - (long)NLMSG_LENGTH(sizeof(*entry));
	for (const struct rtattr *part = (const void *)(entry + 1); RTA_OK(part, left);
	     part = RTA_NEXT(part, left)) {
		const uint32_t *values = RTA_DATA(part);
		if (part->rta_type == INET_DIAG_SKMEMINFO)
			return (uint64_t)values[SK_MEMINFO_RMEM_ALLOC] + values[SK_MEMINFO_WMEM_QUEUED];
	}
	return 0;
}

struct list {
	int (*open_diag)(void);
	uint64_t (*charge)(const struct sandbox *sandbox, const struct nlmsghdr *header);
	bool is_absent; /* the kernel would run modprobe each time that it was asked */
};

static uint64_t sum_list(const struct sandbox *sandbox, struct list *list, const void *body, size_t body_size)
{
	if (list->is_absent)
		return 0;
	AUTO_FREE struct nlmsghdr *message = xresize(NULL, REPLY_BYTES, 1);
	*message = (struct nlmsghdr){NLMSG_LENGTH(body_size), SOCK_DIAG_BY_FAMILY,
				     .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
	memcpy(NLMSG_DATA(message), body, body_size);
	AUTO_CLOSE int fd = list->open_diag();
	if (fd < 0 || send(fd, message, message->nlmsg_len, 0) < 0)
		return 0;
	uint64_t total = 0;
	for (long size; (size = recv(fd, message, REPLY_BYTES, 0)) > 0;)
		for (const struct nlmsghdr *header = message; NLMSG_OK(header, size);
		     header = NLMSG_NEXT(header, size))
			if (header->nlmsg_type == SOCK_DIAG_BY_FAMILY)
				total += list->charge(sandbox, header);
			else
				list->is_absent = *(const int *)NLMSG_DATA(header) == -ENOENT;
	return total;
}

size_t network_socket_count(const struct sandbox *sandbox)
{
	const struct network *network = network_if_any(sandbox);
	return network ? network->socket_count + network->arrival_count + relay_count(network) : 0;
}

uint64_t network_queued_bytes(const struct sandbox *sandbox)
{
	if (!network_socket_count(sandbox))
		return 0;
	const struct unix_diag_req unix_sockets = {
		.sdiag_family = AF_UNIX,
		.udiag_states = UINT32_MAX,
		.udiag_show = UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN | UDIAG_SHOW_MEMINFO,
	};
	const struct inet_diag_req_v2 tcp_sockets = {
		.sdiag_family = AF_INET,
		.sdiag_protocol = IPPROTO_TCP,
		.idiag_ext = 1 << (INET_DIAG_SKMEMINFO - 1),
		.idiag_states = ~(1U << TCP_TIME_WAIT | 1U << TCP_LISTEN),
		.id.idiag_sport = htons(loopback_port()),
	};
	static struct list unix_list = {.open_diag = open_own_diag, .charge = charge_for_unix},
			   tcp_list = {.open_diag = tcp_maker_open_diag, .charge = charge_for_tcp};
	const struct network *network = network_if_any(sandbox);
	return (network->sockets ? sum_list(sandbox, &unix_list, &unix_sockets, sizeof(unix_sockets)) : 0) +
	       (network->block_count ? sum_list(sandbox, &tcp_list, &tcp_sockets, sizeof(tcp_sockets)) : 0);
}
