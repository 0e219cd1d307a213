/*
 * The descriptor channel: one socket for the whole sandbox, over which descriptors reach guests. The
 * listener's own way wakes the guest on another core and waits for it, which costs more than all the rest of
 * an open.
 *
 * A guest asks for it by a mark in an unused register, with signals blocked if the call cannot be made twice.
 * At most one message is under way, and it is for the task that was answered last. Any guest can take it, but
 * it holds only what the policy lets that sandbox open. The socket's number is hidden from fstat, fcntl and
 * /proc.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Just above the usual limit on descriptors, so that it is in no program's way. */
#define CHANNEL_FD 1024
/* A process that gets this far gives the channel up, so that no number is skipped. */
#define CROWDED_FD (CHANNEL_FD - 8)
#define CHANNEL_MAX_FDS 4

/*
 * In the fifth register of an open or a request, and the fourth of the recvmsg. A marked open also has hints
 * in the fourth, above the mode, and the address of its call site in the sixth.
 */
#define CHANNEL_MARK 0x74726170626f7863ULL
#define CHANNEL_MARK_LACKING (CHANNEL_MARK + 1) /* the process does not have the socket yet */

#define HINT_HAS_FREE_DESCRIPTOR (1ULL << 15)
#define HINT_FOLDER_SHIFT 16 /* the host's inode of its folder descriptor, or 0 */

/* The results of a marked call, besides an error. */
#define CHANNEL_SENT 0
#define CHANNEL_DECLINED 1  /* nothing has been done: make the call again with no mark */
#define CHANNEL_INSTALLED 2 /* plus the number of a descriptor that came the slow way */

/* A control message with SCM_RIGHTS. The kernel fills in `fds`. */
struct channel_rights {
	uint64_t length;
	int32_t level, type;
	int32_t fds[CHANNEL_MAX_FDS];
};
