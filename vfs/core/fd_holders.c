#include "vfs/core/fd_holders.h"

#include <sys/socket.h>

#include "base/helper.h"

/* Each costs us two descriptors, and a copy of those of our pages that change later. */
#define MAX_HOLDERS 32
#define DESCRIPTORS_PER_HOLDER 16

struct fd_holder {
	int socket;
	int table; /* its /proc/PID/fd, which never becomes another process's */
	bool is_full;
	struct fd_holder *next;
};

size_t fd_holders_capacity(size_t limit)
{
	return MIN(MAX_HOLDERS, limit / DESCRIPTORS_PER_HOLDER) * (limit - 1);
}

/* An order is a number to close; or -1 with a descriptor, which is answered with its number or -1. */
static void serve(int socket)
{
	int number, fd, count;
	const struct iovec order = {&number, sizeof(number)};
	while (count = 1, receive_fds(socket, order, &fd, &count) == sizeof(number)) {
		if (number >= 0)
			close(number);
		else
			send(socket, &(int){count == 1 ? fd : -1}, sizeof(int), MSG_NOSIGNAL);
	}
}

static int start_holder(struct fd_holder *holder)
{
	struct helper helper;
	int err = helper_start(&helper, "trapbox-holder", serve);
	if (err)
		return err;
	AUTO_CLOSE int socket = helper.socket;
	const int table = or_errno(open(short_printf("/proc/%d/fd", helper.pid).text, O_PATH | O_CLOEXEC));
	if (table >= 0)
		*holder = (struct fd_holder){.socket = take_fd(&socket), .table = table};
	return MIN(table, 0);
}

static int hand_over(struct fd_holder *holder, int fd, struct held_fd *held)
{
	int number = -1;
	int err = send_fds(holder->socket, (struct iovec){&number, sizeof(number)}, &fd, 1);
	if (err || TEMP_FAILURE_RETRY(recv(holder->socket, &number, sizeof(number), 0)) < 0)
		return err ?: or_errno(-1);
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
