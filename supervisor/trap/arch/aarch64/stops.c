#include <elf.h>

#include "supervisor/trap/tracee.h"

/* A handler may never return. */
#define CALLS_OF_HANDLER 256

static struct stop_view *view_of(const struct task *task)
{
	return &tracee_of(task)->view;
}

static bool get_set(pid_t tid, unsigned type, void *bytes, size_t size)
{
	return register_set_get(tid, type, &(struct iovec){bytes, size}) == 0;
}

static void put_set(pid_t tid, unsigned type, const void *bytes, size_t size)
{
	register_set_set(tid, type, &(struct iovec){(void *)bytes, size});
}

static registers before_result(const struct user_regs_struct *real, int number)
{
	registers values = {*real, real->regs[0], .number = number};
	if (number != -1)
		put_call_result(&values, -ENOSYS);
	return values;
}

bool untracked_registers_get(pid_t pid, registers *values)
{
	struct user_regs_struct real;
	int number;
	if (!get_set(pid, NT_PRSTATUS, &real, sizeof(real)) ||
	    !get_set(pid, NT_ARM_SYSTEM_CALL, &number, sizeof(number)))
		return false;
	*values = before_result(&real, number);
	return true;
}

void untracked_skip_call(pid_t pid)
{
	put_set(pid, NT_ARM_SYSTEM_CALL, &(int){-1}, sizeof(int));
}

struct user_regs_struct registers_as_real(const registers *values, enum stop_place place)
{
	struct user_regs_struct real = values->user;
	const bool is_back = place == AMONG_SIGNALS && will_restart(values);
	if (is_back || (place == BEFORE_RESULT && values->number != -1))
		real.regs[0] = values->first_argument;
	real.pc -= is_back ? SYSCALL_INSTRUCTION_BYTES : 0;
	return real;
}

/* The task may have run on since `last`, but has made no call. */
static registers carried_over(const struct user_regs_struct *real, const registers *last)
{
	const struct user_regs_struct expected = registers_as_real(last, AMONG_SIGNALS);
	if (real->pc != expected.pc || real->sp != expected.sp ||
	    (!will_restart(last) && real->regs[0] != expected.regs[0]))
		return (registers){*real, real->regs[0], .number = -1};
	registers values = *last;
	values.user = *real;
	values.user.pc = last->user.pc;
	values.user.regs[0] = last->user.regs[0];
	return values;
}

/* The kernel has taken a call of ours for the one that was to restart from the same instruction. */
static void undo_restart_block(struct stop_view *view, const registers *last)
{
	const uint64_t number = last->user.regs[NUMBER_REGISTER];
	registers *values = &view->values;
	if (!last->is_rewound || number == SYS_restart_syscall ||
	    values->user.regs[NUMBER_REGISTER] != SYS_restart_syscall ||
	    values->user.pc - last->user.pc > SYSCALL_INSTRUCTION_BYTES)
		return;
	view->has_restart_block = true;
	values->user.regs[NUMBER_REGISTER] = number;
	values->number = values->number < 0 ? -1 : (int)number;
}

static bool read_view(const struct task *task)
{
	struct stop_view *view = view_of(task);
	const enum tracee_state state = tracee_of(task)->state;
	if (state == TRACEE_RUNNING || view->is_read)
		return state != TRACEE_RUNNING;
	const struct user_regs_struct *real = &view->real;
	const bool is_among_signals = state != TRACEE_AT_CALL && state != TRACEE_AT_FILTER &&
				      state != TRACEE_AT_FORK && state != TRACEE_AT_EXEC;
	view->real_number = -1;
	if (!get_set(task->tid, NT_PRSTATUS, &view->real, sizeof(view->real)) ||
	    (!is_among_signals && !get_set(task->tid, NT_ARM_SYSTEM_CALL, &view->real_number, sizeof(int))))
		return false;
	const registers last = view->values;
	view->place = is_among_signals                                            ? AMONG_SIGNALS
		      : state == TRACEE_AT_CALL && real->regs[DIRECTION_REGISTER] ? AT_EXIT
										  : BEFORE_RESULT;
	view->values = (registers){*real, real->regs[0], .number = view->real_number};
	if (view->place == BEFORE_RESULT) {
		view->values = before_result(real, view->real_number);
		view->kernels_argument = real->regs[0];
	} else if (view->place == AT_EXIT) {
		if (!kernels_argument_get(task->tid, &view->kernels_argument))
			return false;
		view->values.first_argument = view->kernels_argument;
	} else if (view->has_seen_all) {
		view->values = carried_over(real, &last);
	} else {
		guess_call(task, &view->values, &view->kernels_argument);
		view->has_restart_block = false;
	}
	if (view->has_seen_all)
		undo_restart_block(view, &last);
	/* That is right if it has only been stepped since. */
	if (state == TRACEE_AT_CALL)
		view->values.user.regs[DIRECTION_REGISTER] = last.user.regs[DIRECTION_REGISTER];
	view->was_in_call = view->values.number >= 0;
	return view->is_read = true;
}

bool registers_get(const struct task *task, registers *values)
{
	if (!read_view(task))
		return false;
	*values = view_of(task)->values;
	return true;
}

/* `values` may be from a stop that hid x7, and no code of ours changes that. */
bool registers_set(const struct task *task, const registers *values)
{
	registers *kept = &view_of(task)->values;
	if (!read_view(task))
		return false;
	const uint64_t untouched = kept->user.regs[DIRECTION_REGISTER];
	*kept = *values;
	kept->user.regs[DIRECTION_REGISTER] = untouched;
	return true;
}

int registers_set_for_debugger(const struct task *task, const registers *values)
{
	if (tracee_of(task)->state == TRACEE_AT_FILTER || !read_view(task))
		return -EIO;
	view_of(task)->values = *values;
	view_of(task)->is_debuggers_change = true;
	return 0;
}

/* For a call of number -1, the kernel has changed x0 itself. */
bool filter_would_miss_change(const struct task *task)
{
	const struct stop_view *view = view_of(task);
	return view->is_debuggers_change && tracee_of(task)->state == TRACEE_AT_CALL &&
	       view->place == BEFORE_RESULT && view->values.number >= 0 &&
	       (view->values.first_argument != view->kernels_argument || view->real_number < 0);
}

void amend_notified_arguments(const struct task *task, uint64_t args[6])
{
	const struct stop_view *view = view_of(task);
	if (view->has_seen_all && view->place == BEFORE_RESULT)
		args[0] = view->values.first_argument;
}

static bool looks_interrupted(const registers *values)
{
	return call_result_in(values) == -EINTR || call_result_in(values) > 0;
}

static void settle(struct stop_view *view, unsigned calls)
{
	if (view->settled.calls_left <= 1) {
		view->settled.place = view->values.user.pc;
		view->settled.stack = view->values.user.sp;
	}
	view->settled.calls_left = MAX(view->settled.calls_left, calls);
}

static bool is_at_settled(const struct stop_view *view)
{
	return view->settled.calls_left && view->values.user.pc == view->settled.place &&
	       view->values.user.sp == view->settled.stack;
}

/* A signal's own stop is followed by one at the first instruction of its handler, if it has any. */
static void look_for_handler(const struct task *task)
{
	struct stop_view *view = view_of(task);
	struct user_regs_struct now;
	if (get_set(task->tid, NT_PRSTATUS, &now, sizeof(now)) && now.sp != view->values.user.sp &&
	    mend_signal_frame(task, now.sp, &view->values))
		settle(view, CALLS_OF_HANDLER);
}

void registers_note_stop(const struct task *task, bool has_listened)
{
	struct stop_view *view = view_of(task);
	if (has_listened)
		return;
	if (view->awaits_handler)
		look_for_handler(task);
	view->is_read = view->awaits_handler = view->is_debuggers_change = false;
}

bool registers_need_call_stops(const struct task *task)
{
	struct stop_view *view = view_of(task);
	const registers *values = &view->values;
	if (view->settled.calls_left ? !read_view(task) : !view->is_read)
		return false;
	if (view->place == BEFORE_RESULT) {
		view->settled.calls_left -=
			view->settled.calls_left && tracee_of(task)->state == TRACEE_AT_CALL;
		return view->settled.calls_left;
	}
	/* Its handler has returned. */
	if (view->place == AT_EXIT && view->real_number < 0 && is_at_settled(view))
		view->settled.calls_left = 1;
	const bool is_answered = values->number < 0 && view->was_in_call && !values->is_rewound;
	const bool has_other_argument =
		values->number >= 0 && values->first_argument != view->kernels_argument;
	if (looks_interrupted(values) ? is_answered || has_other_argument
				      : will_restart(values) && has_other_argument)
		settle(view, 1);
	return view->settled.calls_left;
}

/* The kernel that knew better has been through calls of ours since. */
static void resolve_guess(struct stop_view *view)
{
	const long code = call_result_in(&view->values);
	put_call_result(&view->values, view->has_restart_block          ? -ERESTART_RESTARTBLOCK
				       : code == -ERESTART_RESTARTBLOCK ? -ERESTARTNOINTR
									: code);
	view->has_restart_block = false;
}

static bool write_view(const struct task *task)
{
	const struct stop_view *view = view_of(task);
	struct user_regs_struct wanted = registers_as_real(&view->values, view->place);
	if (tracee_of(task)->state == TRACEE_AT_CALL)
		wanted.regs[DIRECTION_REGISTER] = view->real.regs[DIRECTION_REGISTER];
	const bool differs = memcmp(&wanted, &view->real, sizeof(wanted)) != 0;
	if (differs)
		put_set(task->tid, NT_PRSTATUS, &wanted, sizeof(wanted));
	if (view->place != AMONG_SIGNALS && view->values.number != view->real_number)
		put_set(task->tid, NT_ARM_SYSTEM_CALL, &view->values.number, sizeof(int));
	return differs;
}

static bool handler_would_matter(const struct stop_view *view)
{
	const registers *values = &view->values;
	return values->is_rewound || will_restart(values) ||
	       (looks_interrupted(values) && (values->number >= 0 || is_at_settled(view)));
}

void registers_put_back(const struct task *task, bool stops_at_calls, int signal)
{
	struct stop_view *view = view_of(task);
	const bool has_view = stops_at_calls || signal ? read_view(task) : view->is_read;
	view->has_seen_all = false;
	if (!has_view)
		return;
	/* The tracer has such a call start again. Were it ever to run, it would pass as another. */
	if (filter_would_miss_change(task))
		kill(task->tid, SIGKILL);
	const bool hands_over_code = view->place == AT_EXIT && will_restart(&view->values);
	if (hands_over_code && view->values.has_guessed_code)
		resolve_guess(view);
	const bool has_changed = write_view(task);
	view->awaits_handler = signal && handler_would_matter(view);
	/* The kernel restarts a call only on its way past signals, and with its own copy of x0. */
	const bool stops_at_once =
		view->awaits_handler ||
		(hands_over_code && (has_changed || view->values.first_argument != view->kernels_argument));
	if (stops_at_once)
		tracee_interrupt(task);
	view->has_seen_all = stops_at_calls || stops_at_once;
}
