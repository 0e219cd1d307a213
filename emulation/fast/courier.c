#include "emulation/fast/courier.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include "emulation/fast/fast_path.h"
#include "emulation/sandbox.h"
#include "guest/protocol.h"

#define MARK_ARGUMENT 4

static struct courier *courier_of(const struct sandbox *sandbox)
{
	return sandbox->fast_path ? sandbox->fast_path->courier : NULL;
}

void courier_start(struct sandbox *sandbox)
{
	int ends[2];
	struct stat st;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
		return;
	AUTO_CLOSE int sender = ends[0], receiver = ends[1];
	/* Nothing can be sent our way. */
	if (shutdown(sender, SHUT_RD) || fstat(receiver, &st))
		return;
	struct courier *courier = sandbox->fast_path->courier = NEW(struct courier);
	*courier = (struct courier){take_fd(&sender), take_fd(&receiver), file_id_of(&st), 0};
	sandbox->fast_path->cache->courier_device = st.st_dev;
	sandbox->fast_path->cache->courier_inode = st.st_ino;
}

void courier_destroy(struct sandbox *sandbox)
{
	AUTO_FREE struct courier *courier = TAKE(sandbox->fast_path->courier);
	if (!courier)
		return;
	close(courier->sender);
	close(courier->receiver);
}

bool call_asks_for_courier(const struct call *call)
{
	bool is_request = call->number == SYS_prctl && arg_int(call, 0) == PRCTL_TRAPBOX;
	return (call->number == SYS_openat || call->number == SYS_open || is_request) &&
	       (call->args[MARK_ARGUMENT] == COURIER_MARK ||
		call->args[MARK_ARGUMENT] == COURIER_MARK_LACKING);
}

/* With one thread and no table shared, nothing can have taken the number since the guest saw it free. */
static bool give_socket(const struct call *call, const struct courier *courier)
{
	pid_t tid = call->task->tid;
	struct rlimit limit;
	if (call->task->process->thread_count > 1 || prlimit(tid, RLIMIT_NOFILE, NULL, &limit) ||
	    limit.rlim_max <= COURIER_FD)
		return false;
	bool is_above_limit = limit.rlim_cur <= COURIER_FD;
	if (is_above_limit &&
	    prlimit(tid, RLIMIT_NOFILE, &(struct rlimit){COURIER_FD + 1, limit.rlim_max}, NULL))
		return false;
	int installed = call_replace_fd(call, courier->receiver, COURIER_FD, false);
	if (is_above_limit)
		prlimit(tid, RLIMIT_NOFILE, &limit, NULL);
	return installed >= 0;
}

bool courier_is_ready(const struct call *call)
{
	const struct sandbox *sandbox = sandbox_of(call);
	const struct courier *courier = courier_of(sandbox);
	int waiting;
	/* Once tasks differ in their rights, one must not be able to take another's file. */
	if (!courier || sandbox->fast_path->cache->checks_tasks ||
	    ioctl(courier->receiver, FIONREAD, &waiting) || waiting)
		return false;
	return call->args[MARK_ARGUMENT] == COURIER_MARK || give_socket(call, courier);
}

int courier_send(const struct call *call, const int *fds, size_t count)
{
	struct courier *courier = courier_of(sandbox_of(call));
	struct courier_parcel parcel = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS, {0}};
	memcpy(parcel.fds, fds, count * sizeof(int));
	struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
				 .msg_iovlen = 1,
				 .msg_control = &parcel,
				 .msg_controllen = sizeof(parcel)};
	courier->last_recipient = call->task->tid;
	return sendmsg(courier->sender, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? COURIER_DECLINED
										   : COURIER_SENT;
}

void courier_recall(const struct task *task)
{
	const struct courier *courier = courier_of(task->sandbox);
	/* With no room for them, the kernel closes the descriptors. */
	if (courier && courier->last_recipient == task->tid)
		(void)recv(courier->receiver, &(char){0}, 1, MSG_DONTWAIT);
}

bool is_courier(const struct sandbox *sandbox, int fd, const struct stat *st)
{
	return fd == COURIER_FD && courier_of(sandbox) && same_file(file_id_of(st), courier_of(sandbox)->id);
}

bool task_has_courier(struct task *task)
{
	struct stat st;
	return fstatat(task_fd_folder(task), decimal(COURIER_FD).text, &st, 0) == 0 &&
	       is_courier(task->sandbox, COURIER_FD, &st);
}
