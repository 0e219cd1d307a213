/*
 * The socket calls that need no handler. A guest holds only Unix stream and seqpacket sockets, on which the
 * kernel sends to the connected peer and nowhere else.
 */
#pragma once

#include <sys/socket.h>

#include "emulation/table.h"

#define SOCKET_TYPE_IS(index, type)                                                   \
	{                                                                             \
		index, UINT32_MAX & ~(uint64_t)(SOCK_NONBLOCK | SOCK_CLOEXEC), (type) \
	}

static const struct pass_rule connected_unix_pair[] = {
	{{INT_IS(0, AF_UNIX), SOCKET_TYPE_IS(1, SOCK_STREAM)}},
	{{INT_IS(0, AF_UNIX), SOCKET_TYPE_IS(1, SOCK_SEQPACKET)}},
	{{{0}}},
};
