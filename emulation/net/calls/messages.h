/* The guest's msghdr and mmsghdr, copied in. The pointers in them are still the guest's. */
#pragma once

#include <sys/uio.h>

#include "emulation/net/socket.h"

struct message {
	struct msghdr header;
	struct iovec parts[UIO_MAXIOV];
	size_t size; /* of all parts */
};

int message_read(const struct call *call, uint64_t address, struct message *message);
/* From the buffer and address of sendto or recvfrom. The address's length is left 0. */
void message_from_buffer(const struct call *call, struct message *message);

/* The start of a message's ancillary data. Another thread may have changed the original since. */
struct control_copy {
	_Alignas(struct cmsghdr) char bytes[2048];
	size_t size;
};

/* What cannot be read counts as empty. */
void control_read(const struct call *call, const struct msghdr *header, struct control_copy *control);
/* For a datagram that we send: the same, with the checks that Linux makes. */
int control_read_checked(const struct call *call, const struct socket *socket, const struct msghdr *header,
			 struct control_copy *control);
/* Whether the caller may send these as its own. */
int check_claimed_credentials(const struct task *task, struct ucred claimed);
/* Copies out the data of one part, if it is there and has this size. */
bool control_value(struct control_copy *control, int level, int type, void *value, size_t size);
/* Points into the copy; NULL if it has none. */
struct ucred *control_credentials(struct control_copy *control);
/* Keeps the scan from taking the sockets in a message for closed. Returns whether it passes any descriptor.
 */
bool control_note_descriptors(const struct call *call, struct control_copy *control);

/* Returns the bytes moved for the msghdr at `address`. */
typedef long message_mover(const struct call *call, struct socket *socket, uint64_t address, int flags);
/* Does one entry of sendmmsg or recvmmsg. */
int move_entry(const struct call *call, struct socket *socket, message_mover *move, unsigned index);

static inline unsigned entry_count(const struct call *call)
{
	return MIN(arg_flags(call, 2), UIO_MAXIOV);
}

/* The recvmmsg that a task is in. */
struct batch {
	unsigned received;
	uint64_t deadline_ns;
};

TASK_STATE(batch_of, batch, network_part)
