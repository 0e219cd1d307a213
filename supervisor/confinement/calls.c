#include <linux/filter.h>
#include <sys/prctl.h>

#include "base/message.h"
#include "supervisor/confinement/confinement.h"

extern const char offline_filter[], offline_filter_end[], online_filter[], online_filter_end[];

/* A new ring would be a way around the filter, so a reactor that has none by then gets epoll. */
static bool will_want_ring(const struct confinement *confinement)
{
	const Trapbox__Policy *policy = confinement->view->policy;
	return confinement_is_online(confinement) || policy->n_allow_socket ||
	       policy->io == TRAPBOX__POLICY__IO__PROXIED;
}

int confine_calls(const struct confinement *confinement, struct reactor *reactor)
{
	bool online = confinement_is_online(confinement);
	const char *start = online ? online_filter : offline_filter;
	const char *end = online ? online_filter_end : offline_filter_end;
	struct sock_fprog program = {((uintptr_t)end - (uintptr_t)start) / sizeof(struct sock_filter),
				     (struct sock_filter *)start};
	int err = will_want_ring(confinement) ? reactor_choose_backend(reactor) : 0;
	err = err ?: or_errno(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	err = err ?: or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
	return err ? report_errno(err, "cannot confine the supervisor: seccomp") : 0;
}
