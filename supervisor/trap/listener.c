#include "supervisor/trap/listener.h"

#include <sys/ioctl.h>

#include "base/features.h"
#include "emulation/core/dispatch.h"
#include "supervisor/trap/lost_replies.h"
#include "supervisor/trap/tracee.h"
#include "supervisor/trap/tracer.h"

static bool is_valid(const struct call *call)
{
	return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

/* SECCOMP_ADDFD_FLAG_SEND would save a call, but it wakes the guest the slow way. */
static int install_fd(const struct call *call, int fd, int number, bool close_on_exec)
{
	struct seccomp_notif_addfd request = {
		.id = call->id,
		.flags = number >= 0 ? SECCOMP_ADDFD_FLAG_SETFD : 0,
		.srcfd = fd,
		.newfd = MAX(number, 0),
		.newfd_flags = close_on_exec ? O_CLOEXEC : 0,
	};
	int installed;
	do
		installed = or_errno(ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request));
	while (installed == -EINTR);
	return installed;
}

static void answer(const struct call *call, struct verdict verdict)
{
	struct seccomp_notif_resp response = {.id = call->id};
	if (verdict.kind == VERDICT_CONTINUE)
		response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	else if (verdict.value < 0)
		response.error = (int)verdict.value;
	else
		response.val = verdict.value;
	if (call->task)
		lost_reply_prepare(call, verdict);
	while (ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &response) && errno == EINTR)
		;
}

static const struct transport notifications = {is_valid, install_fd, answer, tracer_interrupt, NULL};

void listener_prepare(int listener)
{
	/* Each side then hands its core straight to the other, which makes a trap ten times faster. */
	if (feature_allowed(FEATURE_SYNC_WAKE) &&
	    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP))
		feature_disable(FEATURE_SYNC_WAKE);
}

static void serve(int listener, struct sandbox *sandbox)
{
	struct seccomp_notif notification = {0};
	/* It fails if a signal has taken the call back meanwhile. */
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notification))
		return;
	struct call call = {
		.task = task_find_in_tree(sandbox, (pid_t)notification.pid),
		.number = notification.data.nr,
		.address = notification.data.instruction_pointer - SYSCALL_INSTRUCTION_BYTES,
		.transport = &notifications,
		.listener = listener,
		.id = notification.id,
	};
	memcpy(call.args, notification.data.args, sizeof(call.args));
	if (call.task)
		amend_notified_arguments(call.task, call.args);
	lost_replies_note_id(call.id);
	long result;
	struct verdict verdict;
	if (call.task && traced_call_is_notified(&call, &verdict))
		answer(&call, verdict);
	else if (call.task && lost_reply_take(&call, &result))
		answer(&call, reply_result(result));
	/* Its handler has just seen these very registers, and let it continue. */
	else if (call.task && call_is_retraced(&call) && call_may_run(&call))
		answer(&call, reply_continue());
	else if (call.task)
		dispatch(&call);
	else
		answer(&call, reply_error(-ENOSYS));
}

void listener_serve(int listener, struct sandbox *sandbox, bool came_while_busy)
{
	/* Then its caller is on another core. A synchronous wake-up would pull it to ours and leave that one
	 * idle. */
	bool leaves_in_place = came_while_busy && feature_allowed(FEATURE_SYNC_WAKE);
	if (leaves_in_place)
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, 0UL);
	serve(listener, sandbox);
	if (leaves_in_place)
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}
