#include "vfs/fd_holders.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/files.h"

/* Each costs us two descriptors, and a copy of those of our pages that change later. */
#define MAX_HOLDERS 32
#define DESCRIPTORS_PER_HOLDER 16

struct fd_holder {
	int socket;
	int table; /* its /proc/PID/fd, which never becomes another process's */
	bool is_full;
	struct fd_holder *next;
};

union one_descriptor {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

size_t fd_holders_capacity(size_t limit)
{
	return MIN(MAX_HOLDERS, limit / DESCRIPTORS_PER_HOLDER) * (limit - 1);
}

/* An order is a number to close; or -1 with a descriptor, which is answered with its number or -1. */
static _Noreturn void serve(int socket)
{
	close_all_but(&socket, 1);
	setsid();
	prctl(PR_SET_NAME, "trapbox-holder");
	for (;;) {
		int number;
		union one_descriptor control = {0};
		struct msghdr order = {.msg_iov = &(struct iovec){&number, sizeof(number)},
				       .msg_iovlen = 1,
				       .msg_control = &control,
				       .msg_controllen = sizeof(control)};
		if (TEMP_FAILURE_RETRY(recvmsg(socket, &order, 0)) != sizeof(number))
			_exit(0);
		if (number >= 0) {
			close(number);
			continue;
		}
		if (order.msg_controllen && !(order.msg_flags & MSG_CTRUNC))
			memcpy(&number, CMSG_DATA(&control.header), sizeof(number));
		send(socket, &number, sizeof(number), MSG_NOSIGNAL);
	}
}

static int start_holder(struct fd_holder *holder)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return or_errno(-1);
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	const pid_t pid = or_errno(fork());
	if (pid == 0)
		serve(theirs);
	const int table =
		pid < 0 ? pid : or_errno(open(short_printf("/proc/%d/fd", pid).text, O_PATH | O_CLOEXEC));
	if (table < 0)
		return table;
	*holder = (struct fd_holder){.socket = take_fd(&ours), .table = table};
	return 0;
}

static int hand_over(struct fd_holder *holder, int fd, struct held_fd *held)
{
	int number = -1;
	union one_descriptor control = {.header = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}};
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	const struct msghdr order = {.msg_iov = &(struct iovec){&number, sizeof(number)},
				     .msg_iovlen = 1,
				     .msg_control = &control,
				     .msg_controllen = sizeof(control)};
	if (TEMP_FAILURE_RETRY(sendmsg(holder->socket, &order, MSG_NOSIGNAL)) < 0 ||
	    TEMP_FAILURE_RETRY(recv(holder->socket, &number, sizeof(number), 0)) < 0)
		return or_errno(-1);
	holder->is_full = number < 0;
	if (!holder->is_full)
		*held = (struct held_fd){holder, number};
	return holder->is_full ? -EMFILE : 0;
}

int fd_holders_add(struct fd_holder **holders, int fd, struct held_fd *held)
{
	AUTO_CLOSE int handle = reopen_fd(fd, O_PATH);
	int err = handle < 0 ? handle : -EMFILE;
	unsigned count = 0;
	for (struct fd_holder *holder = *holders; holder && err == -EMFILE; holder = holder->next, count++)
		err = holder->is_full ? err : hand_over(holder, handle, held);
	if (err != -EMFILE || handle < 0 || count == MAX_HOLDERS)
		return err;
	AUTO_FREE struct fd_holder *added = NEW(struct fd_holder);
	err = start_holder(added);
	if (err)
		return err;
	added->next = *holders;
	*holders = TAKE(added);
	return hand_over(*holders, handle, held);
}

int held_fd_open(struct held_fd held, int flags)
{
	return or_errno(openat(held.holder->table, decimal(held.number).text, flags | O_CLOEXEC));
}

void held_fd_drop(struct held_fd *held)
{
	struct fd_holder *holder = TAKE(held->holder);
	if (!holder)
		return;
	holder->is_full = false;
	TEMP_FAILURE_RETRY(send(holder->socket, &held->number, sizeof(held->number), MSG_NOSIGNAL));
}

void fd_holders_destroy(struct fd_holder **holders)
{
	while (*holders) {
		AUTO_FREE struct fd_holder *holder = *holders;
		*holders = holder->next;
		close(holder->socket);
		close(holder->table);
	}
}
