/*
 * The arguments with which a task is made to receive one descriptor. Another thread can rewrite them, and so
 * lose the descriptor or have us believe another number. That is no more than it could do with close and dup2
 * a moment later.
 */
#pragma once

#include <sys/socket.h>

#include "emulation/core/task.h"

/* As it lies in the guest's memory. */
struct receipt {
	struct msghdr message;
	struct iovec data;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	char byte;
};

int receipt_write(struct task *task, uint64_t address);
/* After a recvmsg with that result. Gives the descriptor's number. */
int receipt_read(struct task *task, uint64_t address, long result);
