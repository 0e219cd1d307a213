/*
 * The socket calls that need no handler. A guest holds only stream and seqpacket sockets, on which the
 * kernel sends to the connected peer and nowhere else.
 */
#pragma once

#include <sys/socket.h>

#include "emulation/net/send_flags.h"
#include "emulation/table.h"

static const struct pass_rule without_address[] = {
	{{IS_ZERO(4), HAS_ONLY(3, ~REFUSED_SEND_FLAGS)}},
	{{{0}}},
};

#define SOCKET_OPTION_IS(name)                                 \
	{                                                      \
		{                                              \
			INT_IS(1, SOL_SOCKET), INT_IS(2, name) \
		}                                              \
	}

/* These mean the same on the stand-in, or nothing at all, and reach no further than the socket. */
static const struct pass_rule stand_in_options[] = {
	SOCKET_OPTION_IS(SO_RCVBUF),
	SOCKET_OPTION_IS(SO_SNDBUF),
	SOCKET_OPTION_IS(SO_KEEPALIVE),
	SOCKET_OPTION_IS(SO_BROADCAST),
	{{{0}}},
};
