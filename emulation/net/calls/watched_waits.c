/* Adds a datagram socket's error to what poll, select or epoll_wait has found. Such a socket is also
 * writable. */
#include <poll.h>
#include <sys/epoll.h>

#include "emulation/core/memory.h"
#include "emulation/net/calls/watched_calls.h"

#define MAX_ITEMS 65536
#define MAX_EPOLL_INFO_BYTES (8 << 20)

/* NULL if there are none, or they cannot be read. */
static void *read_items(const struct passing_call *call, uint64_t address, size_t count, size_t size)
{
	AUTO_FREE void *items = count && count <= MAX_ITEMS ? xalloc(count * size) : NULL;
	return items && !task_read(call->task, address, items, count * size) ? TAKE(items) : NULL;
}

static bool amend_poll(struct passing_call *call, int fd, bool is_trial)
{
	const size_t count = (unsigned)call->args[1];
	AUTO_FREE struct pollfd *requests = read_items(call, call->args[0], count, sizeof(*requests));
	bool is_there = false;
	long ready = 0;
	for (size_t i = 0; requests && i < count; i++) {
		struct pollfd *request = &requests[i];
		if (call->result < 0)
			request->revents = 0;
		if (request->fd == fd)
			request->revents |= POLLERR | (request->events & (POLLOUT | POLLWRNORM));
		is_there |= request->fd == fd;
		ready += request->revents != 0;
	}
	if (is_there && !is_trial &&
	    !task_write(call->task, call->args[0], requests, count * sizeof(*requests)))
		call->result = ready;
	return is_there;
}

/* `set` is the number of the argument. */
static uint8_t byte_of_set(const struct passing_call *call, int set, int fd)
{
	uint8_t byte = 0;
	if (call->args[set] && fd < (int)call->args[0])
		task_read(call->task, call->args[set] + fd / CHAR_BIT, &byte, 1);
	return byte;
}

static bool is_in_set(const struct passing_call *call, int set, int fd)
{
	return byte_of_set(call, set, fd) >> fd % CHAR_BIT & 1;
}

static void add_to_set(struct passing_call *call, int set, int fd)
{
	const uint8_t byte = byte_of_set(call, set, fd) | 1 << fd % CHAR_BIT;
	call->result += !is_in_set(call, set, fd);
	task_write(call->task, call->args[set] + fd / CHAR_BIT, &byte, 1);
}

/* An interrupted select leaves the sets as they were given. */
static void amend_select(struct passing_call *call, int fd)
{
	static const char zeros[MAX_ITEMS / CHAR_BIT];
	if (call->result >= 0) {
		if (call->selected_fd == fd + 1)
			add_to_set(call, 1, fd);
		return;
	}
	const bool wants_output = is_in_set(call, 2, fd);
	for (int set = 1; set <= 3; set++)
		if (call->args[set])
			task_write(call->task, call->args[set], zeros, howmany((int)call->args[0], CHAR_BIT));
	call->result = 0;
	add_to_set(call, 1, fd);
	if (wants_output)
		add_to_set(call, 2, fd);
}

static bool selects_for_input(const struct passing_call *call, int fd)
{
	return (unsigned)call->args[0] <= MAX_ITEMS && is_in_set(call, 1, fd);
}

/* What the set would report. One that has fired its one shot has lost EPOLLERR. */
static bool find_in_epoll_set(const struct passing_call *call, const struct socket *socket,
			      struct epoll_event *event)
{
	AUTO_BUFFER struct buffer text = {0};
	if ((int)call->args[2] <= 0 ||
	    read_file_at(AT_FDCWD,
			 short_printf("/proc/%d/fdinfo/%d", call->task->tid, (int)call->args[0]).text, &text,
			 MAX_EPOLL_INFO_BYTES))
		return false;
	FOR_EACH_LINE(line, &text) {
		if (number_after(line, " ino:", 16, 0) != socket->file.id.inode)
			continue;
		const uint32_t events = number_after(line, " events:", 16, 0);
		*event = (struct epoll_event){events & (EPOLLERR | EPOLLOUT),
					      {.u64 = number_after(line, " data:", 16, 0)}};
		return (events & EPOLLERR) &&
		       (!(events & (EPOLLET | EPOLLONESHOT)) || socket->has_news_for_epoll);
	}
	return false;
}

static void amend_epoll_wait(struct passing_call *call, struct socket *socket, struct epoll_event event)
{
	const size_t count = MAX(call->result, 0);
	AUTO_FREE struct epoll_event *events = read_items(call, call->args[1], count, sizeof(event));
	size_t place = events ? 0 : count;
	while (place < count && events[place].data.u64 != event.data.u64)
		place++;
	if (place < count)
		event.events |= events[place].events;
	if (place >= (unsigned)call->args[2] ||
	    task_write(call->task, call->args[1] + place * sizeof(event), &event, sizeof(event)))
		return;
	call->result = (long)MAX(count, place + 1);
	socket->has_news_for_epoll = false;
}

enum wait_kind {
	NO_WAIT,
	BY_POLL,
	BY_SELECT,
	BY_EPOLL,
};

static enum wait_kind kind_of(const struct passing_call *call)
{
	switch (call->number) {
	case SYS_poll:
	case SYS_ppoll:
		return BY_POLL;
	case SYS_select:
	case SYS_pselect6:
		return BY_SELECT;
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
		return BY_EPOLL;
	default:
		return NO_WAIT;
	}
}

bool wait_has_error(struct passing_call *call, int fd, const struct socket *socket)
{
	if (kind_of(call) == BY_SELECT && selects_for_input(call, fd))
		call->selected_fd = fd + 1;
	return call->selected_fd || (kind_of(call) == BY_POLL && amend_poll(call, fd, true)) ||
	       (kind_of(call) == BY_EPOLL && find_in_epoll_set(call, socket, &(struct epoll_event){0}));
}

void wait_add_error(struct passing_call *call, int fd, struct socket *socket)
{
	struct epoll_event event;
	if (kind_of(call) == BY_POLL)
		amend_poll(call, fd, false);
	else if (kind_of(call) == BY_SELECT && (call->result >= 0 || selects_for_input(call, fd)))
		amend_select(call, fd);
	else if (kind_of(call) == BY_EPOLL && find_in_epoll_set(call, socket, &event))
		amend_epoll_wait(call, socket, event);
}
