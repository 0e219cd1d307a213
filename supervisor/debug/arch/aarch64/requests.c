/* The stop that a debugger is shown need not be the real one, and here each kind has its own registers. */
#include "supervisor/debug/arch/registers.h"
#include "supervisor/debug/debuggee.h"

#define NT_ARM_FLOAT_MODE 0x40e

static bool is_known(unsigned type)
{
	return type == NT_PRFPREG || (type >= NT_ARM_TLS && type <= NT_ARM_FLOAT_MODE);
}

static enum stop_place shown_place(const struct task *task)
{
	const struct shown_stop *shown = &debuggee_of(task)->shown;
	const int event = shown->code >> 8;
	if (shown->call_phase)
		return shown->call_phase == PTRACE_SYSCALL_INFO_ENTRY ? BEFORE_RESULT : AT_EXIT;
	return event && event != PTRACE_EVENT_STOP && debuggee_of(task)->kept_at != KEPT_AT_SIGNAL
		       ? BEFORE_RESULT
		       : AMONG_SIGNALS;
}

union shown_set {
	struct user_regs_struct user;
	int number;
};

static union shown_set shown_of(const struct task *task, const registers *values, unsigned type)
{
	const enum stop_place place = shown_place(task);
	union shown_set shown = {registers_as_real(values, place)};
	if (type == NT_ARM_SYSTEM_CALL)
		shown.number = place == AMONG_SIGNALS ? -1 : values->number;
	else if (debuggee_of(task)->shown.call_phase)
		shown.user.regs[DIRECTION_REGISTER] = place == AT_EXIT;
	return shown;
}

int shown_set_get(const struct task *task, unsigned type, struct iovec *bytes)
{
	registers values;
	if (type != NT_PRSTATUS && !is_known(type))
		return -EINVAL;
	const int err = register_set_get(task->tid, type, bytes);
	if (err || (type != NT_PRSTATUS && type != NT_ARM_SYSTEM_CALL))
		return err;
	if (!registers_get(task, &values))
		return -ESRCH;
	const union shown_set shown = shown_of(task, &values, type);
	memcpy(bytes->iov_base, &shown, MIN(bytes->iov_len, sizeof(shown)));
	return 0;
}

static void take_number(registers *values, enum stop_place place, int number)
{
	if (place == AMONG_SIGNALS)
		return;
	values->user = registers_as_real(values, place);
	values->number = number;
}

static void take_user(registers *values, enum stop_place place, const struct user_regs_struct *user)
{
	const bool stays = user->pc == registers_as_real(values, place).pc;
	const registers before = *values;
	values->user = *user;
	values->is_rewound &= stays;
	if (place == AT_EXIT)
		return;
	if (place == BEFORE_RESULT || values->is_rewound || will_restart(&before))
		values->first_argument = user->regs[0];
	if (place == AMONG_SIGNALS && stays && will_restart(&before)) {
		values->user.pc = before.user.pc;
		values->user.regs[0] = before.user.regs[0];
	} else if (place == AMONG_SIGNALS) {
		put_no_call(values);
	}
}

/* The kernel refuses any other mode, the 32-bit one too, and leaves all the registers as they were. */
static bool is_user_mode(uint64_t state)
{
	return !(state & 0x3df);
}

int shown_set_set(const struct task *task, unsigned type, struct iovec *bytes)
{
	registers values;
	if (type != NT_PRSTATUS && type != NT_ARM_SYSTEM_CALL)
		return register_set_set(task->tid, type, bytes);
	if (!registers_get(task, &values))
		return -ESRCH;
	union shown_set shown = shown_of(task, &values, type);
	bytes->iov_len = MIN(bytes->iov_len, type == NT_PRSTATUS ? sizeof(shown.user) : sizeof(shown.number));
	memcpy(&shown, bytes->iov_base, bytes->iov_len);
	if (type == NT_ARM_SYSTEM_CALL) {
		take_number(&values, shown_place(task), shown.number);
		return registers_set_for_debugger(task, &values);
	}
	if (!is_user_mode(shown.user.pstate))
		return -EINVAL;
	if (debuggee_of(task)->shown.call_phase)
		shown.user.regs[DIRECTION_REGISTER] = values.user.regs[DIRECTION_REGISTER];
	take_user(&values, shown_place(task), &shown.user);
	return registers_set_for_debugger(task, &values);
}

int serve_own_request(uint64_t name UNUSED, const struct request *request UNUSED)
{
	return -EIO;
}
