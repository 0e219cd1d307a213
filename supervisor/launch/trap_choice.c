#include "supervisor/launch/trap_choice.h"

#include <stdio.h>

#include "supervisor/launch/host_probes.h"
#include "supervisor/launch/outer_filter.h"

const char *trap_name(enum trap trap)
{
	return trap == TRAP_PTRACE ? "ptrace" : "notify";
}

static const char *why_no_listener(int err)
{
	if (err == -EBUSY)
		return "something around trapbox holds the one seccomp listener that a process can have";
	if (err == -EINVAL)
		return "this kernel has no seccomp listener of Linux 5.19 or later, as under gVisor";
	return "the seccomp call does not give a listener";
}

static struct trap_choice choice_of(enum trap trap, const char *reason)
{
	struct trap_choice choice = {.trap = trap};
	(void)snprintf(choice.reason, sizeof(choice.reason), "%s", reason);
	return choice;
}

static struct trap_choice ptrace_if_traps_arrive(const char *reason)
{
	const char *taken_call = NULL;
	int err = outer_filter_check(&taken_call);
	struct trap_choice choice = choice_of(err ? TRAP_ANY : TRAP_PTRACE, reason);
	if (taken_call)
		(void)snprintf(
			choice.reason, sizeof(choice.reason),
			"a seccomp filter around trapbox sends %s to its own listener, which could let "
			"it through unchecked",
			taken_call);
	else if (err)
		(void)snprintf(choice.reason, sizeof(choice.reason),
			       "%s, and a seccomp trap by ptrace cannot be tried: %s", reason,
			       strerror(-err));
	return choice;
}

struct trap_choice trap_choose(enum trap wanted)
{
	int err = probe_listener();
	/* Then there is no other listener that could take our traps. */
	if (!err && wanted == TRAP_PTRACE)
		return choice_of(TRAP_PTRACE, "it was asked for");
	if (!err)
		return choice_of(TRAP_NOTIFY, "a seccomp listener can be had");
	/* A host that is short of processes or memory just now lacks no feature. */
	if (err == -EAGAIN || err == -ENOMEM)
		return choice_of(TRAP_ANY, strerror(-err));
	return wanted == TRAP_NOTIFY ? choice_of(TRAP_ANY, why_no_listener(err))
				     : ptrace_if_traps_arrive(why_no_listener(err));
}
