/*
 * Arm's kernel shows a tracer less than `registers` has, so a view of each stop is kept here, and written
 * back when the task goes on.
 *
 * - x0 is both the first argument and the result. The kernel keeps a copy of the argument, which a tracer
 *   cannot change. Filters and restarts use that copy.
 * - At a stop for a signal or an interrupt, it has forgotten the call already. One that is to restart is
 *   back at its instruction, and the code that says what a handler does to it is out of reach.
 * - At the entry and the exit of a call, x7 says which of the two it is, and cannot be changed.
 *
 * So a call is known exactly only if the task has been stopping at calls. Otherwise it is told by the
 * instructions around the task's own. The first is asked for wherever the second would be wrong.
 */
#pragma once

#define STOPS_TELL_OF_CALLS false
#define DIRECTION_REGISTER 7

enum stop_place {
	BEFORE_RESULT, /* at the entry of a call, a filter, a fork or an exec */
	AT_EXIT,
	AMONG_SIGNALS,
};

struct stop_view {
	registers values; /* of this stop once it is read, and until then as the task last went on */
	bool is_read;
	bool has_seen_all; /* no call has begun unseen since the task last went on */
	enum stop_place place;
	struct user_regs_struct real;
	int real_number;
	uint64_t kernels_argument; /* its copy of x0 */
	bool was_in_call;          /* when it was read */
	bool is_debuggers_change;
	bool has_restart_block; /* the call whose code was guessed has turned out to have one */
	bool awaits_handler;    /* it has been given a signal at the end of the call in `values` */
	/* There a guess would be wrong: the result is final, or the kernel's copy of x0 is another call's. */
	struct {
		uint64_t place, stack;
		unsigned calls_left;
	} settled;
};

void registers_note_stop(const struct task *task, bool has_listened);
/* Just before it goes on. */
void registers_put_back(const struct task *task, bool stops_at_calls, int signal);
/* Ask once at each stop. */
bool registers_need_call_stops(const struct task *task);
/* At the entry of a call: whether a debugger has changed it in a way that no filter would see. */
bool filter_would_miss_change(const struct task *task);
/* A notification has the kernel's copy of the first argument, whatever the tracer has put in its place. */
void amend_notified_arguments(const struct task *task, uint64_t args[6]);

/* Unlike the tracer's, a debugger's change reaches x7. EIO where no filter could judge it any more. */
int registers_set_for_debugger(const struct task *task, const registers *values);
/* What the kernel would have in the registers at such a place. */
struct user_regs_struct registers_as_real(const registers *values, enum stop_place place);

/* vectors.c: any call cuts the scalable vectors down to 128 bits, and ends streaming mode. */
struct vectors {
	unsigned type; /* 0 if there is nothing that a call would lose */
	size_t size;
	_Alignas(16) char bytes[9 << 10];
};
void vectors_save(const struct task *task, struct vectors *saved);
void vectors_restore(const struct task *task, struct vectors *saved);

/* unseen_calls.c */
/* For a stop among signals, with `values` as the kernel has them: adds the call that it seems to be in. */
void guess_call(const struct task *task, registers *values, uint64_t *kernels_argument);
bool kernels_argument_get(pid_t tid, uint64_t *argument);
/* A handler is about to run on `stack`. Gives the call's result as `call` asks, and says if it has ended. */
bool mend_signal_frame(const struct task *task, uint64_t stack, const registers *call);
