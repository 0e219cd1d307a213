#include "supervisor/trap/resume/resumption.h"

#include "base/clock.h"
#include "emulation/core/host_task.h"
#include "emulation/files/stream_files.h"
#include "supervisor/trap/lost_replies.h"
#include "supervisor/trap/resume/blocking_file.h"
#include "supervisor/trap/resume/call_timeout.h"
#include "supervisor/trap/resume/remainder.h"
#include "supervisor/trap/tracer.h"

struct resumption {
	/* The program's call as a handler would find it: with the count so far, or a code that asks for a
	 * restart. */
	registers own;
	uint64_t began_ns, interrupted_ns;
	struct call_timeout timeout; /* looked up once it is clear that no handler runs */
	bool knows_timeout;
	bool holds_signals;
	uint64_t own_mask; /* while it does */
	bool has_stopped;
	bool gave_eintr;
	bool is_ready; /* see remainder_find() */
	bool has_entered;
	bool is_last_try; /* it has entered after the deadline, and so sees all that came in time */
};

static bool is_partly_done(const struct resumption *resumption)
{
	return call_result_in(&resumption->own) > 0;
}

/* At the call's exit, or back at its instruction. Else a handler has come between. */
static bool is_at_call(const struct resumption *resumption, const registers *values)
{
	const uint64_t back = instruction_pointer_in(&resumption->own) - instruction_pointer_in(values);
	return stack_pointer_in(values) == stack_pointer_in(&resumption->own) &&
	       (!back || back == SYSCALL_INSTRUCTION_BYTES);
}

void resumption_drop(struct task *task)
{
	const struct resumption *resumption = tracee_of(task)->following.resumption;
	if (resumption && resumption->holds_signals)
		signal_mask_set(task->tid, resumption->own_mask);
	timer_disarm(task->sandbox->reactor, &tracee_of(task)->following.deadline);
	free(TAKE(tracee_of(task)->following.resumption));
}

void resumption_give_up(struct task *task)
{
	struct resumption *resumption = tracee_of(task)->following.resumption;
	registers values;
	if (resumption && !resumption->has_entered && registers_get(task, &values) &&
	    is_at_call(resumption, &values)) {
		if (resumption->gave_eintr && !is_partly_done(resumption))
			put_call_result(&resumption->own, -EINTR);
		registers_set(task, &resumption->own);
	}
	resumption_drop(task);
}

/* With no call in its registers, no later stop takes the result for that of an interrupted one. */
static void finish(struct task *task, long result)
{
	registers *own = &tracee_of(task)->following.resumption->own;
	put_call_result(own, result);
	put_no_call(own);
	registers_set(task, own);
	resumption_drop(task);
}

static bool was_interrupted(struct task *task, const registers *values)
{
	const int number = call_number_in(values);
	const long result = call_result_in(values);
	registers next;
	if (number < 0 || is_rewound(values))
		return false;
	if (result == -EINTR)
		return number != SYS_close && number != SYS_connect;
	if (result > 0)
		return remainder_find(task, values, true, &next);
	return is_restart_code(result) && result != -ERESTARTNOINTR && !was_never_received(task, values);
}

/* With ERESTARTNOHAND the kernel still gives EINTR if a handler runs. */
static void note_interruption(struct resumption *resumption, long result)
{
	resumption->gave_eintr = result == -EINTR;
	put_call_result(&resumption->own, result == -EINTR ? -ERESTARTNOHAND : result);
}

static struct resumption *begin(struct task *task, const registers *values)
{
	if (!was_interrupted(task, values))
		return NULL;
	struct resumption *resumption = tracee_of(task)->following.resumption = NEW(struct resumption);
	resumption->own = *values;
	resumption->interrupted_ns = monotonic_ns();
	resumption->began_ns = tracee_of(task)->following.entered_ns ?: call_start_time(task, values) ?: resumption->interrupted_ns;
	if (call_result_in(values) == -EINTR)
		note_interruption(resumption, -EINTR);
	return resumption;
}

static void go_on_with_rest(struct task *task)
{
	const registers *own = &tracee_of(task)->following.resumption->own;
	registers next;
	if (remainder_find(task, own, tracee_of(task)->following.resumption->is_ready, &next))
		registers_set(task, &next);
	else
		finish(task, call_result_in(own));
}

static bool writes_to_stream_file(struct task *task, const registers *own)
{
	uint64_t args[6];
	call_arguments_in(own, args);
	return direction_of_call(call_number_in(own)) == SENDS && is_output_file(task, (int)args[0]);
}

/* The kernel queues a signal again if it has been blocked during its stop. */
static bool hold_handlers(struct task *task, struct resumption *resumption)
{
	struct host_signals signals;
	if (host_signals_read(task->tid, &signals))
		return false;
	if (!resumption->holds_signals)
		resumption->own_mask = signals.blocked;
	const uint64_t mask = resumption->own_mask | signals.caught;
	resumption->holds_signals |= signal_mask_set(task->tid, mask);
	return resumption->holds_signals;
}

/* gVisor looks for a restart code once after each call that fails, and Linux on each way past signals. */
static bool restarts_only_once(void)
{
	return entry_stop_follows_seccomp();
}

int resumption_at_stop(struct task *task, int signal)
{
	registers values;
	if (!registers_get(task, &values))
		return signal;
	lost_reply_suspect(task, &values);
	struct resumption *resumption = tracee_of(task)->following.resumption;
	if (resumption && (resumption->has_entered || !is_at_call(resumption, &values)))
		resumption_drop(task);
	resumption = tracee_of(task)->following.resumption ?: begin(task, &values);
	if (!resumption)
		return signal;
	resumption->has_stopped = true;
	/* Here the signal is dropped, so that it cannot meet a handler that another thread is just
	 * installing. */
	if (is_partly_done(resumption) && (!signal || host_signal_is_ignored(task->tid, signal))) {
		go_on_with_rest(task);
		return 0;
	}
	/* No signal cuts a write to a file short, or makes it fail. */
	if (signal && writes_to_stream_file(task, &resumption->own) && hold_handlers(task, resumption) &&
	    is_partly_done(resumption)) {
		go_on_with_rest(task);
		return signal;
	}
	if (restarts_only_once() && !is_partly_done(resumption) &&
	    instruction_pointer_in(&values) != instruction_pointer_in(&resumption->own))
		return signal;
	registers_set(task, &resumption->own);
	if (is_partly_done(resumption))
		resumption_drop(task);
	return signal;
}

/* Again and again, since any other stop can stand in for the one that is asked for. */
static void ring(struct timer *timer)
{
	struct task *task = task_of_following(CONTAINER_OF(timer, struct following, deadline));
	if (!task->parked)
		tracee_interrupt(task);
	timer_arm(task->sandbox->reactor, timer, 1);
}

static void look_up_timeout(struct task *task, struct resumption *resumption)
{
	const struct call_timeout *timeout = &resumption->timeout;
	resumption->timeout = call_timeout_of(task, &resumption->own);
	resumption->knows_timeout = true;
	/* Only progress can have kept the kernel from timing it out. */
	const bool was_renewed = timeout->is_renewed_by_progress && is_partly_done(resumption) &&
				 resumption->has_stopped &&
				 resumption->interrupted_ns > resumption->began_ns + timeout->ns;
	if (timeout->address || was_renewed)
		resumption->began_ns = resumption->interrupted_ns;
}

void resumption_at_entry(struct task *task, const registers *values)
{
	struct resumption *resumption = tracee_of(task)->following.resumption;
	if (!resumption || resumption->has_entered || !is_at_call(resumption, values)) {
		resumption_drop(task);
		return;
	}
	resumption->has_entered = true;
	if (!resumption->knows_timeout)
		look_up_timeout(task, resumption);
	if (resumption->timeout.ns < 0)
		return;
	const uint64_t deadline = resumption->began_ns + resumption->timeout.ns;
	const uint64_t left = deadline - MIN(monotonic_ns(), deadline);
	if (resumption->timeout.address) {
		call_timeout_put_left(task, &resumption->timeout, left);
		return;
	}
	resumption->is_last_try = !left;
	tracee_of(task)->following.deadline.fire = ring;
	timer_arm(task->sandbox->reactor, &tracee_of(task)->following.deadline, howmany(left, NS_PER_MS));
}

static void take_progress(struct task *task, struct resumption *resumption, const registers *values)
{
	const enum progress progress = remainder_add(task, &resumption->own, values);
	resumption->is_ready = progress == PROGRESS_IS_POSSIBLE;
	if (progress == PROGRESS_MADE && resumption->timeout.is_renewed_by_progress)
		resumption->began_ns = monotonic_ns();
	if (progress == PROGRESS_HAS_ENDED)
		finish(task, call_result_in(&resumption->own));
	else
		go_on_with_rest(task);
}

/* EINTR need not come from a signal, and without one the kernel would hand the program the restart code. */
static void go_on_waiting(const struct task *task, const struct resumption *resumption, long result)
{
	registers values = resumption->own;
	if (result == -EINTR && !restarts_only_once())
		put_restart(&values);
	registers_set(task, &values);
}

static void take_interruption(struct task *task, struct resumption *resumption, const registers *values)
{
	const long result = call_result_in(values);
	const bool was_tried =
		!is_rewound(values) && result != -ERESTARTNOINTR && !was_never_received(task, values);
	if (was_tried && resumption->is_last_try) {
		finish(task, is_partly_done(resumption) ? call_result_in(&resumption->own)
							: resumption->timeout.result);
	} else if (is_partly_done(resumption)) {
		go_on_with_rest(task);
	} else if (!is_rewound(values)) {
		if (was_tried)
			note_interruption(resumption, result);
		go_on_waiting(task, resumption, result);
	}
}

static void take_first_exit(struct task *task, const registers *values)
{
	const struct resumption *resumption = begin(task, values);
	if (resumption && is_partly_done(resumption))
		go_on_with_rest(task);
	else if (resumption)
		go_on_waiting(task, resumption, call_result_in(values));
}

/* A wait that has begun to transfer. */
static void take_first_progress(struct task *task, struct resumption *resumption, long result)
{
	put_call_result(&resumption->own, result);
	if (resumption->timeout.is_renewed_by_progress || resumption->timeout.ns < 0)
		resumption->began_ns = resumption->interrupted_ns = monotonic_ns();
	resumption->knows_timeout = resumption->is_last_try = false;
	go_on_with_rest(task);
}

void resumption_at_exit(struct task *task, const registers *values)
{
	struct resumption *resumption = tracee_of(task)->following.resumption;
	const long result = call_result_in(values);
	if (!resumption || !resumption->has_entered) {
		resumption_drop(task);
		take_first_exit(task, values);
		return;
	}
	resumption->has_entered = false;
	timer_disarm(task->sandbox->reactor, &tracee_of(task)->following.deadline);
	if (is_rewound(values) || is_restart_code(result) || result == -EINTR)
		take_interruption(task, resumption, values);
	else if (!is_partly_done(resumption) && was_interrupted(task, values))
		take_first_progress(task, resumption, result);
	else if (!is_partly_done(resumption))
		resumption_drop(task);
	else
		take_progress(task, resumption, values);
}
