#include "emulation/measure/extra_traps.h"

#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/message.h"
#include "emulation/core/table.h"
#include "emulation/files/stream_files.h"
#include "emulation/measure/stats.h"

static int number_named(const char *name)
{
	for (int number = 0; number < ROW_LIMIT; number++)
		if (usual_calls[number].name && streq(usual_calls[number].name, name))
			return number;
	return -1;
}

static const char *check_number(int number, const struct syscall_entry *entry)
{
	if (number >= SYSCALL_LIMIT)
		return "only x86-64 has that call";
	switch (number) {
	case -1:
		return "trapbox knows no system call of that name";
	case SYS_close:
	case SYS_close_range:
	case OLDER_OR(SYS_dup2, SYS_dup3):
	case SYS_write:
	case SYS_exit_group:
		return "the launch needs that call before the supervisor listens";
	case SYS_rt_sigreturn:
	case SYS_restart_syscall:
		return "that call cannot be started again after a signal";
	default:
		break;
	}
	if (entry->treatment == TREAT_FAIL)
		return "that call is always refused";
	/* Only the loader's own fstat and recvmsg pass. */
	bool has_rules = entry->pass_rules && number != SYS_fstat && number != SYS_recvmsg;
	if (entry->treatment == TREAT_PASS || (entry->treatment == TREAT_TRAP && has_rules))
		return NULL;
	return "that call traps already";
}

const char *extra_trap_check(const char *name)
{
	int number = number_named(name);
	return check_number(number, syscall_entry(number));
}

int extra_traps_add(struct sandbox *sandbox, const char *name)
{
	int number = number_named(name);
	const char *problem = extra_trap_check(name);
	if (!problem && check_number(number, syscall_entry_with(sandbox->replaced_calls, number)))
		problem = "that call does not pass with this --io or --level";
	if (problem)
		return report_error("--trap-also %s: %s", name, problem);
	own_extra_traps(sandbox)->by_number[number] = true;
	return 0;
}

void extra_traps_want(struct sandbox *sandbox, int number)
{
	if (!check_number(number, syscall_entry_with(sandbox->replaced_calls, number)))
		own_extra_traps(sandbox)->by_number[number] = true;
}

void extra_stops_want(struct sandbox *sandbox, struct extra_stop stop)
{
	struct extra_traps *traps = own_extra_traps(sandbox);
	traps->by_number[stop.number] = false;
	APPEND(traps->stops, traps->stop_count) = stop;
}

static bool passes(const struct sandbox *sandbox, int number, const uint64_t args[6])
{
	return syscall_treatment(sandbox->replaced_calls, number, args) == TREAT_PASS;
}

bool is_extra_stop(const struct sandbox *sandbox, int number, const uint64_t args[6])
{
	const struct extra_traps *traps = own_extra_traps(sandbox_outermost(sandbox));
	for (size_t i = 0; i < traps->stop_count; i++) {
		const struct extra_stop *stop = &traps->stops[i];
		if (stop->number == number &&
		    (args[stop->test.index] & stop->test.mask) == stop->test.value &&
		    (!stop->pointer || args[stop->pointer]))
			return passes(sandbox, number, args);
	}
	return false;
}

bool is_extra_trap(const struct sandbox *sandbox, int number, const uint64_t args[6])
{
	return is_named_trap(sandbox, number) || is_stream_call(number, args)
		       ? passes(sandbox, number, args)
		       : is_extra_stop(sandbox, number, args);
}

/* These wait for a terminal to drain, or stop a job in the background. */
static bool ioctl_may_wait(uint32_t request)
{
	static const uint32_t requests[] = {TCSETS,         TCSETSW,        TCSETSF,  IOCTL_TCSETS2,
					    IOCTL_TCSETSW2, IOCTL_TCSETSF2, TCSBRK,   TCSBRKP,
					    TCXONC,         TCFLSH,         TIOCSPGRP};
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		if (requests[i] == request)
			return true;
	return false;
}

/* Sleeps, polls and waits with a timeout end with other codes, so they are not here. */
bool extra_trap_may_wait(int number, const uint64_t args[6])
{
	int futex_command = (int)args[1] & FUTEX_CMD_MASK;
	switch (number) {
	case SYS_futex:
		return (futex_command == FUTEX_WAIT || futex_command == FUTEX_WAIT_BITSET) && !args[3];
	case SYS_wait4:
		return !(args[2] & WNOHANG);
	case SYS_waitid:
		return !(args[3] & WNOHANG);
	case SYS_sendto:
	case SYS_recvfrom:
		return !(args[3] & MSG_DONTWAIT);
	case SYS_ioctl:
		return ioctl_may_wait((uint32_t)args[1]);
	case SYS_read:
	case SYS_readv:
	case SYS_writev:
	case SYS_sendfile:
		return true;
	default:
		return false;
	}
}

/* The registers that let it pass cannot change, and the filter never looks at anything else. */
static bool intercept(struct call *call)
{
	if (!is_extra_trap(sandbox_of(call), call->number, call->args))
		return false;
	if (stats_of(sandbox_of(call)))
		stats_note_pass(call, true);
	call_answer(call, extra_trap_may_wait(call->number, call->args) ? reply_continue()
									: reply_continue_at_once());
	return true;
}

static void destroy(struct sandbox *sandbox)
{
	free(own_extra_traps(sandbox)->stops);
}

struct part extra_traps_part = {
	.sandbox_bytes = sizeof(struct extra_traps),
	.hooks.sandbox_destroy = destroy,
	.hooks.call_intercept = intercept,
};
