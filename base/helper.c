#include "base/helper.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"

#define MAX_OWN_DESCRIPTORS (1 << 20)

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MAX_HELPER_FDS * sizeof(int))];
};

static int start(struct helper *helper, const char *name, void (*serve)(int socket), bool keeps_descriptors)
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
	if (!keeps_descriptors)
		close_all_but(&theirs, 1);
	serve(theirs);
	_exit(0);
}

int helper_fork(struct helper *helper, const char *name, void (*serve)(int socket))
{
	return start(helper, name, serve, true);
}

int helper_start(struct helper *helper, const char *name, void (*serve)(int socket))
{
	return start(helper, name, serve, false);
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

static int send_message(int socket, struct helper_message message)
{
	const size_t size = message.fd_count * sizeof(int);
	union rights rights = {.header = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS}};
	if (size)
		memcpy(CMSG_DATA(&rights.header), message.fds, size);
	const struct msghdr header = {.msg_iov = (struct iovec *)message.parts,
				      .msg_iovlen = message.part_count,
				      .msg_control = &rights,
				      .msg_controllen = size ? rights.header.cmsg_len : 0};
	return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) < 0 ? or_errno(-1) : 0;
}

int send_fds(int socket, struct iovec bytes, const int *fds, size_t count)
{
	return send_message(socket, (struct helper_message){&bytes, 1, fds, count, 0});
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

void spin_for_message(int socket, uint64_t patience_ns)
{
	static int cpu_count;
	cpu_set_t cpus;
	cpu_count = cpu_count ?: sched_getaffinity(0, sizeof(cpus), &cpus) ? 1 : CPU_COUNT(&cpus);
	const uint64_t end = monotonic_ns() + patience_ns;
	while (cpu_count > 1 && poll(&(struct pollfd){socket, POLLIN, 0}, 1, 0) == 0 && monotonic_ns() < end)
		;
}

int helper_ask(const struct helper *helper, struct helper_message request, int *result, int *given)
{
	int fd = -1, count = 1;
	const int err = send_message(helper->socket, request);
	if (err)
		return err == -ECONNRESET ? -EPIPE : err;
	if (request.spin_ns)
		spin_for_message(helper->socket, request.spin_ns);
	const bool is_answered = receive_fds(helper->socket, (struct iovec){result, sizeof(*result)}, &fd,
					     &count) == sizeof(*result);
	AUTO_CLOSE int received = fd;
	if (!is_answered || (count && TEMP_FAILURE_RETRY(recv(helper->socket, &(char){0}, 1, 0)) != 1)) {
		/* Or the answer would be taken for that of the next request. */
		shutdown(helper->socket, SHUT_RDWR);
		return -EPIPE;
	}
	if (given)
		*given = take_fd(&received);
	return MIN(count, 0);
}

int helper_answer(int socket, int result, int given)
{
	int err = send_fds(socket, (struct iovec){&result, sizeof(result)}, &given, given >= 0);
	if (given < 0)
		return err;
	close(given);
	/* The last word comes only now, so that no close of a guest's has to wait for ours. */
	if (!err)
		return send_fds(socket, (struct iovec){"", 1}, NULL, 0);
	return send_fds(socket, (struct iovec){&(int){-ENFILE}, sizeof(int)}, NULL, 0);
}
