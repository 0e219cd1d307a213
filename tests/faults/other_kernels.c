#include "tests/faults/other_kernels.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>

#include "base/base.h"

static struct seccomp_notif received;
static bool is_settled;

bool kernel_is(const char *name)
{
	return streq(getenv("TRAPBOX_KERNEL") ?: "", name);
}

/* The supervisor's own filter has no capget. */
static bool has_ptrace_capability = true;

int __real_cap_set_proc(cap_t wanted);
int __wrap_cap_set_proc(cap_t wanted)
{
	cap_flag_value_t value = CAP_CLEAR;
	cap_get_flag(wanted, CAP_SYS_PTRACE, CAP_EFFECTIVE, &value);
	has_ptrace_capability = value == CAP_SET;
	return __real_cap_set_proc(wanted);
}

bool kernel_refuses_memory(void)
{
	return !has_ptrace_capability && kernel_is("yama-2");
}

static bool has_an_effect(const struct seccomp_data *call)
{
	return call->nr == OLDER_OR(SYS_mkdir, SYS_mkdirat) ||
	       call->nr == OLDER_OR(SYS_rename, SYS_renameat) || call->nr == SYS_sendto ||
	       (call->nr == SYS_openat && (call->args[2] & O_EXCL));
}

/* Once the task has been asked to take a descriptor, only a fatal signal wakes it. */
void kernel_before_ioctl(unsigned request, void *argument)
{
	static unsigned turn;
	struct seccomp_notif_resp *reply = argument;
	is_settled |= request == SECCOMP_IOCTL_NOTIF_ADDFD;
	if (request != SECCOMP_IOCTL_NOTIF_SEND || reply->id != received.id || reply->flags || is_settled ||
	    !has_an_effect(&received.data) || !kernel_is("drops-replies") || turn++ % 2)
		return;
	*reply = (struct seccomp_notif_resp){.id = reply->id, .error = -ERESTARTSYS};
	ptrace(PTRACE_INTERRUPT, received.pid, 0, 0);
	kill((pid_t)received.pid, SIGURG);
}

void kernel_after_ioctl(unsigned request, const void *argument)
{
	if (request != SECCOMP_IOCTL_NOTIF_RECV)
		return;
	received = *(const struct seccomp_notif *)argument;
	is_settled = false;
}
