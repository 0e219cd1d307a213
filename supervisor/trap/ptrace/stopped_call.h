/*
 * A call that came as a tracer's stop. The task owns it from that stop until the guest has its result.
 *
 * Meanwhile the task can be borrowed to make other calls. Those give it nothing that a swap of memory or
 * descriptors could turn into more, and the registers with which they reach the kernel are checked.
 */
#pragma once

#include "emulation/core/call.h"
#include "supervisor/trap/tracee.h"

/* In the sixth register of a borrowed call; see guest_filters.c. mmap takes it for an offset. */
#define BORROWED_MARK 0x74726170626f7000ULL

struct traced_call {
	registers at_entry;
	enum {
		STOPPED_AT_ENTRY, /* the kernel will run whatever call is in the registers */
		STOPPED_AT_EXIT,  /* of a borrowed call */
		PAUSED,           /* parked in the kernel, where signals reach it */
		ANSWERED,         /* on its way to the stop at the exit */
		LOST,             /* killed while it was borrowed */
	} state;
	bool awaits_entry_stop; /* see entry_stop_follows_seccomp() */
	bool precedes_filter;   /* see `handler_at_entry` */
	bool has_been_borrowed;
	bool was_woken_in_vain; /* from its pause */
	bool is_skipped;
	long result; /* of a skipped call */
};

/* borrowing.c */
/* Has the task make a call that cannot block, and gives the result. -ESRCH if it has died. */
long borrow_call(struct task *task, int number, const uint64_t args[5]);
/* Has the task wait in the kernel. A signal or an interrupt then brings it to a stop at the exit. */
void borrow_pause(struct task *task);
/* Whether another thread's exec is about to take its id, so that it must not be resumed. */
bool is_being_replaced(const struct task *task);
/* Brings the task back to the stop at which its call came. False if it has died. */
bool return_to_entry(struct task *task);

/* guest_filters.c: runs a call that adds a seccomp filter. False if it is left to run as it is. */
bool add_amended_filter(const struct call *call, long *result);

/* delivery.c */
int deliver_fd(const struct call *call, int fd, int number, bool close_on_exec);
/* Answers a call that would close, replace or reveal the delivery socket. False for any other. */
bool guard_delivery_socket(struct call *call);
