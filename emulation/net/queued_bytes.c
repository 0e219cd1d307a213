/* What waits in the guest's sockets, from the kernel's list of all Unix sockets. */
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "emulation/net/network.h"
#include "emulation/net/socket.h"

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
	       guest_file_find(sandbox, (struct file_id){sandbox->network->sockets->file.id.device, inode});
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

static int ask_for_list(void)
{
	const struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = {
		{.nlmsg_len = sizeof(request),
		 .nlmsg_type = SOCK_DIAG_BY_FAMILY,
		 .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
		{.sdiag_family = AF_UNIX,
		 .udiag_states = UINT32_MAX,
		 .udiag_show = UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN | UDIAG_SHOW_MEMINFO},
	};
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
	return fd < 0 || send(fd, &request, sizeof(request), 0) < 0 ? -1 : take_fd(&fd);
}

size_t network_socket_count(const struct sandbox *sandbox)
{
	return sandbox->network ? sandbox->network->socket_count : 0;
}

uint64_t network_queued_bytes(const struct sandbox *sandbox)
{
	AUTO_CLOSE int fd = network_socket_count(sandbox) ? ask_for_list() : -1;
	AUTO_FREE struct nlmsghdr *reply = xresize(NULL, REPLY_BYTES, 1);
	uint64_t total = 0;
	for (long size; fd >= 0 && (size = recv(fd, reply, REPLY_BYTES, 0)) > 0;)
		for (const struct nlmsghdr *header = reply; NLMSG_OK(header, size);
		     header = NLMSG_NEXT(header, size))
			if (header->nlmsg_type == SOCK_DIAG_BY_FAMILY)
				total += charge_for(sandbox, parse_entry(header));
	return total;
}
