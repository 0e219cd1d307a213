#include "base/helper.h"

#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MAX_PASSED_FDS * sizeof(int))];
};

int helper_start(struct helper *helper, const char *name, void (*serve)(int socket))
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return or_errno(-1);
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	const pid_t pid = or_errno(fork());
	if (pid > 0)
		*helper = (struct helper){pid, take_fd(&ours)};
	if (pid)
		return MIN(pid, 0);
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, name);
	close_all_but(&theirs, 1);
	serve(theirs);
	_exit(0);
}

void helper_stop(struct helper *helper)
{
	if (!helper->pid)
		return;
	shutdown(helper->socket, SHUT_RDWR);
	close(helper->socket);
	waitpid(helper->pid, NULL, 0);
	helper->pid = 0;
}

void helper_kill(struct helper *helper)
{
	/* Once it has been reaped, its id may be another's. */
	if (helper->pid && waitpid(helper->pid, NULL, WNOHANG) == 0)
		kill(helper->pid, SIGKILL);
	helper_stop(helper);
}

void helper_drop_capabilities(void)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
	if (capset(&header, none))
		_exit(EXIT_TRAPBOX_ERROR);
}

int one_way_socket(int *sender, int *receiver, struct file_id *receiver_id)
{
	int ends[2];
	struct stat st;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
		return or_errno(-1);
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	if (shutdown(ours, SHUT_RD) || fstat(theirs, &st))
		return or_errno(-1);
	*sender = take_fd(&ours);
	*receiver = take_fd(&theirs);
	*receiver_id = file_id_of(&st);
	return 0;
}

int send_fds(int socket, struct iovec bytes, const int *fds, size_t count)
{
	union rights rights = {.header = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
	memcpy(CMSG_DATA(&rights.header), fds, count * sizeof(int));
	const struct msghdr message = {.msg_iov = &bytes,
				       .msg_iovlen = 1,
				       .msg_control = &rights,
				       .msg_controllen = count ? rights.header.cmsg_len : 0};
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 ? or_errno(-1) : 0;
}

int receive_fds(int socket, struct iovec bytes, int *fds, int *count)
{
	union rights rights;
	struct msghdr message = {.msg_iov = &bytes,
				 .msg_iovlen = 1,
				 .msg_control = &rights,
				 .msg_controllen = CMSG_LEN(*count * sizeof(int))};
	const int size = or_errno(TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)));
	if (size < 0 || !CMSG_FIRSTHDR(&message)) {
		*count = size >= 0 && (message.msg_flags & MSG_CTRUNC) ? -ENFILE : 0;
		return size;
	}
	*count = (int)((rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int));
	memcpy(fds, CMSG_DATA(&rights.header), *count * sizeof(int));
	return size;
}
