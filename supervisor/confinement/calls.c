#include <linux/filter.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/message.h"
#include "emulation/core/table.h"
#include "supervisor/confinement/arch/own_context.h"
#include "supervisor/confinement/confinement.h"

extern const char supervisor_filter[], supervisor_filter_end[], broker_filter[], broker_filter_end[],
	dialer_filter[], dialer_filter_end[], unpacker_filter[], unpacker_filter_end[];

/* A new ring would be a way around the filter, so a reactor that has none by then gets epoll. */
static bool will_want_ring(const struct confinement *confinement)
{
	const Trapbox__Policy *policy = confinement->view->policy;
	return confinement_is_online(confinement) || policy->n_allow_socket || policy->n_publish ||
	       policy->io == TRAPBOX__POLICY__IO__PROXIED;
}

/* The call may have come from inside malloc, so nothing here allocates. Each is told of once. */
static void explain_refusal(int signal UNUSED, siginfo_t *info, void *context)
{
	static bool told[SYSCALL_LIMIT];
	/* Someone has sent us the signal. */
	if (info->si_code <= 0)
		return;
	int saved = errno;
	uint64_t args[3];
	own_call_arguments(context, args);
	own_call_set_result(context, -ENOSYS);
	if (!told[(unsigned)info->si_syscall % SYSCALL_LIMIT]) {
		told[(unsigned)info->si_syscall % SYSCALL_LIMIT] = true;
		char line[256];
		int length = snprintf(
			line, sizeof(line),
			"trapbox: bug: the supervisor's own filter refused call %d, %s(%#lx, %#lx, %#lx): "
			"see supervisor/confinement/own_calls.h\n",
			info->si_syscall, syscall_entry(info->si_syscall)->name ?: "", args[0], args[1],
			args[2]);
		write_all(STDERR_FILENO, line, MIN((size_t)length, sizeof(line) - 1));
	}
	errno = saved;
}

static int catch_refusals(void)
{
	struct sigaction action = {.sa_sigaction = explain_refusal, .sa_flags = SA_SIGINFO | SA_RESTART};
	sigset_t refusal;
	sigemptyset(&refusal);
	sigaddset(&refusal, SIGSYS);
	return or_errno(sigaction(SIGSYS, &action, NULL))
		       ?: or_errno(sigprocmask(SIG_UNBLOCK, &refusal, NULL));
}

static int install(const char *start, const char *end, const char *who)
{
	struct sock_fprog program = {((uintptr_t)end - (uintptr_t)start) / sizeof(struct sock_filter),
				     (struct sock_filter *)start};
	int err = catch_refusals() ?: or_errno(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	err = err ?: or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
	return err ? report_errno(err, "cannot confine the %s: seccomp", who) : 0;
}

int confine_calls(const struct confinement *confinement)
{
	const int err =
		will_want_ring(confinement) ? reactor_choose_backend(confinement->sandbox->reactor) : 0;
	return err ? report_errno(err, "cannot wait for I/O")
		   : install(supervisor_filter, supervisor_filter_end, "supervisor");
}

int confine_broker_calls(void)
{
	return install(broker_filter, broker_filter_end, "broker");
}

int confine_dialer_calls(void)
{
	return install(dialer_filter, dialer_filter_end, "dialer");
}

int confine_unpacker_calls(void)
{
	return install(unpacker_filter, unpacker_filter_end, "unpacker");
}
