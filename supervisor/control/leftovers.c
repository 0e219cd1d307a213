#include "supervisor/control/leftovers.h"

#include <poll.h>

/* Between two reads of one pipe, so that a flood costs the guest its time and not us ours. */
#define PAUSE_MS 5

struct leftover_pipe {
	struct control_server *server;
	struct io_op wait;
	struct timer pause;
	struct leftover_pipe *prev, *next;
};

static void close_leftover(struct leftover_pipe *leftover)
{
	struct reactor *reactor = leftover->server->sandbox->reactor;
	reactor_cancel(reactor, &leftover->wait);
	timer_disarm(reactor, &leftover->pause);
	close(leftover->wait.fd);
	DL_DELETE(leftover->server->leftovers, leftover);
	free(leftover);
}

static bool is_still_written(struct control_server *server, int fd)
{
	int count = or_errno(read(fd, server->chunk, sizeof(server->chunk)));
	return count > 0 || count == -EAGAIN;
}

static void on_readable(struct io_op *op, int events UNUSED)
{
	struct leftover_pipe *leftover = CONTAINER_OF(op, struct leftover_pipe, wait);
	if (is_still_written(leftover->server, op->fd))
		timer_arm(leftover->server->sandbox->reactor, &leftover->pause, PAUSE_MS);
	else
		close_leftover(leftover);
}

static void after_pause(struct timer *timer)
{
	struct leftover_pipe *leftover = CONTAINER_OF(timer, struct leftover_pipe, pause);
	reactor_start(leftover->server->sandbox->reactor, &leftover->wait);
}

bool leftovers_adopt(struct control_server *server, int fd)
{
	if (!is_still_written(server, fd)) {
		close(fd);
		return false;
	}
	struct leftover_pipe *leftover;
	size_t count;
	DL_COUNT(server->leftovers, leftover, count);
	if (count >= MAX_LEFTOVER_PIPES)
		close_leftover(server->leftovers);
	leftover = NEW(struct leftover_pipe);
	*leftover = (struct leftover_pipe){
		.server = server,
		.wait = {.kind = IO_POLL, .fd = fd, .events = POLLIN, .done = on_readable},
		.pause.fire = after_pause,
	};
	DL_APPEND(server->leftovers, leftover);
	after_pause(&leftover->pause);
	return true;
}

void leftovers_close(struct control_server *server)
{
	while (server->leftovers)
		close_leftover(server->leftovers);
}
