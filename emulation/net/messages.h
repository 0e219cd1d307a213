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

/* Returns the bytes moved for the msghdr at `address`. */
typedef long message_mover(const struct call *call, struct socket *socket, uint64_t address, int flags);
/* Does sendmmsg or recvmmsg, as far as it goes without waiting. */
long for_each_message(const struct call *call, struct socket *socket, message_mover *move);
