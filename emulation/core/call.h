/*
 * One trapped system call, and the verdict on it. A handler never touches the listener or the tracer: it
 * reads the call, acts, and returns a verdict, which the transport that brought the call delivers.
 *
 * A `struct call` lasts until its handler returns. To answer later, park it.
 */
#pragma once

#include "emulation/core/sandbox.h"

struct call {
	struct task *task;
	int number;
	uint64_t args[6];
	uint64_t address; /* of the instruction; 0 for a TRACE line */
	const struct transport *transport;
	int listener;
	uint64_t id;

	bool is_repeated; /* it had been postponed */
	/* These last for one attempt. */
	bool opens_to_change;
	bool comes_again;         /* the attempt has done nothing, and the same call will be served later */
	bool has_free_descriptor; /* optional: the caller says so, and only harms itself if not */
	struct vfs_node *known_folder; /* optional: what its descriptor of a folder is */
};

struct transport {
	bool (*is_valid)(const struct call *call);
	int (*install_fd)(const struct call *call, int fd, int number, bool close_on_exec);
	void (*answer)(const struct call *call, struct verdict verdict);
	/* Makes the task look at its signals once it has been answered. */
	void (*interrupt)(const struct call *call);
	/*
	 * Optional, for a parked call: has parked_interrupt() called when a signal comes. False if it cannot.
	 */
	bool (*wait_for_signal)(const struct call *call);
};

static inline struct verdict reply_result(long value)
{
	return (struct verdict){VERDICT_RESULT, value};
}

/* `err` is a negative errno. ESTALE runs the handler again, so return it only before any change. */
static inline struct verdict reply_error(int err)
{
	return reply_result(err);
}

/*
 * Lets the kernel run the call, which then reads memory and descriptors afresh. Say at each use why a swap
 * by another thread does no harm. The line must be of a kind that may continue. The handler of a TRACE line
 * may first change `number` and `args`.
 */
static inline struct verdict reply_continue(void)
{
	return (struct verdict){.kind = VERDICT_CONTINUE};
}

/* The same for a call that cannot block, and so must never fail with EINTR. */
static inline struct verdict reply_continue_at_once(void)
{
	return (struct verdict){.kind = VERDICT_CONTINUE, .value = true};
}

static inline int arg_int(const struct call *call, int index)
{
	return (int)call->args[index];
}

static inline unsigned arg_flags(const struct call *call, int index)
{
	return (unsigned)call->args[index];
}

static inline struct sandbox *sandbox_of(const struct call *call)
{
	return call->task->sandbox;
}

/* Whether its line in this sandbox's table lets the kernel run it. */
bool call_may_run(const struct call *call);
/* For the dispatcher and for parked calls. It turns a call that may not run into an error. */
void call_answer(const struct call *call, struct verdict verdict);

/* Gives the guest a copy of `fd` and returns its number there. Not for TRACE lines. */
int call_install_fd(const struct call *call, int fd, bool close_on_exec);
/* The same, in place of the guest's descriptor `number`. */
int call_replace_fd(const struct call *call, int fd, int number, bool close_on_exec);
/* The same, and kept across exec, for one of our own that may lie above the guest's soft limit. */
int call_place_fd(const struct call *call, int fd, int number);
/* Lets the caller have descriptor `number` until call_restore_limit(). */
int call_lift_limit(const struct call *call, int number, struct rlimit *own_limit);
void call_restore_limit(const struct call *call, const struct rlimit *own_limit);
/* Installs and closes `fd`, which may be a negative errno, and answers with its number. */
struct verdict reply_fd(const struct call *call, int fd, bool close_on_exec);

/* A call that waits. Its owner embeds this and frees it in `release`. A task has at most one. */
struct parked {
	/* Optional; tried every few milliseconds. VERDICT_PARKED means "not yet". */
	struct verdict (*retry)(struct parked *parked);
	/* Runs once, however the wait ends: an answer, a signal, or the death of the task. */
	void (*release)(struct parked *parked);
	/* A signal with a handler gives EINTR even under SA_RESTART, as for calls with a timeout. */
	bool never_restarts;
	bool ignores_signals; /* as a read from a disk does */
	long progress;        /* unless 0, the result if a signal ends the wait */

	struct call call;
	struct parked *prev, *next;
};

struct verdict call_park(const struct call *call, struct parked *parked);
/*
 * For a wait with no state of its own: runs `attempt` now and at each tick, until it is not VERDICT_PARKED.
 */
struct verdict call_try_until_done(struct call *call, call_handler *attempt);
void parked_finish(struct parked *parked, struct verdict verdict);
/* Ends the wait of a task that has a signal to take. */
void parked_interrupt(struct parked *parked);
/* For a transport that has seen the task wake: whether Linux would have let it sleep on. */
bool parked_was_woken_in_vain(const struct parked *parked);
/* Ends the wait of a task that has died. */
void parked_abandon(struct parked *parked);
/* Tries now, without waiting for the next tick, each parked call that has this `retry`. */
void parked_retry_now(struct sandbox *sandbox, struct verdict (*retry)(struct parked *parked));

/*
 * For a TRACE line that continues. When the kernel has run the call, `after` gets it with the guest's own
 * arguments and may change `*result`, which is -ERESTARTSYS or the like if a signal came. The guest's
 * registers are put back. `data`, which may be NULL, is freed afterwards or when the task dies.
 */
struct verdict reply_continue_then(struct call *call, call_epilogue *after, void *data);
/*
 * For a TRACE line: the address of `size` unused bytes below the guest's stack. Other threads can write them.
 */
uint64_t call_scratch(const struct call *call, size_t size);
uint64_t scratch_below(uint64_t stack_pointer, size_t size);

/*
 * For a TRAP line that now and then needs what a TRACE line can do. The call starts again and its handler
 * gets it from the tracer, unless a signal comes between. If the handler then continues, the call runs
 * without trapping once more. This costs several stops, so keep it for rare cases.
 */
struct verdict reply_retrace(const struct call *call);

static inline bool call_is_retraced(const struct call *call)
{
	return call->task->retrace == RETRACE_RUNNING;
}
