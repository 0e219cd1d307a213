/*
 * Two changes to a guest's descriptors that the listener cannot make: closing one, and installing an O_PATH
 * one. The task is made to do them by itself, before it sees the result of its call. It could just as well
 * have made those calls of its own accord, and if it thwarts them it keeps what it had.
 */
#pragma once

#include "emulation/core/call.h"

struct errand {
	bool is_pending;
	uint64_t site; /* of the call, or 0 if that is not known */
	int fd;        /* to be closed */
	int target;    /* unless negative, `fd` is a socket, and the descriptor in it first goes here */
	bool close_on_exec;
};

TASK_STATE(errand_of, errand, errands_part)

/* As reply_fd(), but where it can, the guest gets an O_PATH descriptor of that file. */
struct verdict reply_path_handle(const struct call *call, int placeholder, bool close_on_exec);
/* The caller's process gives up the descriptor channel, if it has it and one thread. True if it will. */
bool make_way_for_descriptors(const struct call *call);
/* Whether the caller is near the channel's number, or has a limit that is. */
bool may_reach_channel(const struct call *call);
