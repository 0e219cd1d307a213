#include "emulation/net/datagram_queue.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "emulation/net/datagram.h"
#include "emulation/net/datagram_errors.h"
#include "emulation/net/outside/flows.h"

/* When the sandbox has this many datagrams queued, each socket has room for only a few. */
#define MAX_LETTERS (1 << 17)
#define ASSURED_LETTERS 4
#define MAX_FLUSHED_AT_ONCE 512
#define STALL_RETRY_MS 2

struct letter {
	struct envelope envelope;
	size_t size;
	struct letter *prev, *next;
};

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(MAX_PASSED_FDS * sizeof(int)) + CMSG_SPACE(sizeof(struct ucred)) +
		   CMSG_SPACE(sizeof(struct timespec))];
};

void datagram_close_fds(struct datagram *datagram)
{
	while (datagram->fd_count)
		close(datagram->fds[--datagram->fd_count]);
}

/* `datagram` comes with room for its bytes and descriptors. */
static int receive(int fd, int flags, struct datagram *datagram)
{
	union rights control;
	struct iovec bytes = {datagram->data, NETWORK_SCRATCH_SIZE};
	struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
	if (datagram->fds) {
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	int size = or_errno(recvmsg(fd, &message, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
	if (size < 0)
		return size;
	datagram->size = size;
	for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); datagram->fds && part;
	     part = CMSG_NXTHDR(&message, part)) {
		if (part->cmsg_type == SCM_TIMESTAMP || part->cmsg_type == SCM_TIMESTAMPNS) {
			datagram->timestamp_type = part->cmsg_type;
			memcpy(&datagram->timestamp, CMSG_DATA(part), sizeof(datagram->timestamp));
		}
		if (part->cmsg_type != SCM_RIGHTS)
			continue;
		datagram->fd_count = MIN((part->cmsg_len - CMSG_LEN(0)) / sizeof(int), MAX_PASSED_FDS);
		memcpy(datagram->fds, CMSG_DATA(part), datagram->fd_count * sizeof(int));
	}
	return 0;
}

static bool is_shut_down(int fd)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) != 0;
}

/* Returns EAGAIN if there is none, EBUSY if its receiver is full, and EPIPE if there will be no more. */
static int forward_one(struct datagram_queue *queue)
{
	struct socket *socket = queue->socket;
	/* A Unix datagram is never dropped, so it stays in the queue until it has been delivered. */
	bool is_reliable = socket->family == AF_UNIX;
	int fds[MAX_PASSED_FDS];
	struct datagram datagram = {.data = network_scratch(FOR_SENDING), .fds = is_reliable ? fds : NULL};
	int err = receive(queue->far_end, is_reliable ? MSG_PEEK : 0, &datagram);
	if (err || (!datagram.size && !datagram.fd_count && is_shut_down(queue->far_end)))
		return err ?: -EPIPE;
	const bool had_peer = !datagram_check_peer(socket);
	err = queue->drops_next_write ? 0 : datagram_forward(socket, &datagram);
	queue->drops_next_write = false;
	datagram_close_fds(&datagram);
	if (is_reliable && err == -EAGAIN)
		return -EBUSY;
	if (is_reliable)
		recv(queue->far_end, NULL, 0, MSG_DONTWAIT);
	if (err && err != -EAGAIN && had_peer)
		datagram_post_error(socket, err);
	return 0;
}

bool datagram_queue_flush(struct socket *socket)
{
	struct datagram_queue *queue = socket->queue;
	struct reactor *reactor = socket->network->reactor;
	int err = 0;
	for (int i = 0; i < MAX_FLUSHED_AT_ONCE && !err; i++)
		err = forward_one(queue);
	if (err == -EBUSY)
		timer_arm(reactor, &queue->stall, STALL_RETRY_MS);
	else if (err != -EPIPE && queue->readable.state == IO_IDLE)
		reactor_start(reactor, &queue->readable);
	return err != -EBUSY;
}

bool datagram_queue_catch_up(struct socket *socket)
{
	/* What is written to such a one has nowhere to go. */
	return (socket_is_inet(socket) && datagram_check_peer(socket)) || datagram_queue_flush(socket);
}

bool datagram_queue_has_backlog(const struct socket *socket)
{
	int queued;
	return socket->queue && ioctl(socket->queue->far_end, FIONREAD, &queued) == 0 && queued;
}

static void on_readable(struct io_op *op, int result)
{
	if (result >= 0)
		datagram_queue_flush(CONTAINER_OF(op, struct datagram_queue, readable)->socket);
}

static void on_stall_over(struct timer *timer)
{
	datagram_queue_flush(CONTAINER_OF(timer, struct datagram_queue, stall)->socket);
}

void datagram_queue_open(struct socket *socket, int far_end, struct ucred credentials)
{
	struct datagram_queue *queue = socket->queue = NEW(struct datagram_queue);
	queue->socket = socket;
	queue->far_end = far_end;
	queue->credentials = credentials;
	queue->readable =
		(struct io_op){.kind = IO_POLL, .fd = far_end, .events = POLLIN, .done = on_readable};
	queue->stall.fire = on_stall_over;
	reactor_start(socket->network->reactor, &queue->readable);
}

static void drop_first_letter(struct datagram_queue *queue)
{
	struct letter *letter = queue->letters;
	queue->letter_count--;
	queue->socket->network->letter_count--;
	queue->letter_bytes -= letter->size;
	DL_DELETE(queue->letters, letter);
	free(letter);
}

void datagram_queue_close(struct socket *socket)
{
	struct datagram_queue *queue = socket->queue;
	if (!queue)
		return;
	flows_close(socket);
	datagram_drop_returned(socket);
	buffer_free(&queue->corked);
	reactor_cancel(socket->network->reactor, &queue->readable);
	timer_disarm(socket->network->reactor, &queue->stall);
	while (queue->letters)
		drop_first_letter(queue);
	close(queue->far_end);
	free(TAKE(socket->queue));
}

/* A read that asks for no address does not trap. The count of bytes still queued tells how many there were.
 */
static void forget_letters_read(struct socket *socket)
{
	struct datagram_queue *queue = socket->queue;
	int queued = 0, charged = 1;
	if (!queue->letters)
		return;
	ioctl(socket->copy, FIONREAD, &queued);
	if (!queued) /* this tells an empty queue from one of empty datagrams */
		ioctl(queue->far_end, TIOCOUTQ, &charged);
	while (queue->letters && (queue->letter_bytes > (size_t)queued || !charged))
		drop_first_letter(queue);
}

/* The far end's send buffer is what limits the queue, so it follows the guest's SO_RCVBUF. */
static void match_receive_buffer(const struct socket *socket)
{
	int size;
	if (getsockopt(socket->copy, SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){sizeof(size)}) == 0)
		setsockopt(socket->queue->far_end, SOL_SOCKET, SO_SNDBUF,
			   &(int){MAX(size, NETWORK_SCRATCH_SIZE) / 2}, sizeof(int));
}

static int transmit(int fd, const struct datagram *datagram)
{
	union rights control;
	struct iovec bytes = {datagram->data, datagram->size};
	struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
	if (datagram->fd_count) {
		size_t size = datagram->fd_count * sizeof(int);
		control = (union rights){.header = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS}};
		memcpy(CMSG_DATA(&control.header), datagram->fds, size);
		message.msg_control = &control;
		message.msg_controllen = CMSG_LEN(size);
	}
	return sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int datagram_queue_deliver(struct socket *socket, const struct datagram *datagram)
{
	struct datagram_queue *queue = socket->queue;
	forget_letters_read(socket);
	if (socket->network->letter_count >= MAX_LETTERS && queue->letter_count >= ASSURED_LETTERS)
		return -EAGAIN;
	int err = transmit(queue->far_end, datagram);
	if (err == -EAGAIN || err == -EMSGSIZE) {
		match_receive_buffer(socket);
		err = transmit(queue->far_end, datagram);
	}
	if (err)
		return err;
	struct letter *letter = NEW(struct letter);
	*letter = (struct letter){.envelope = datagram->envelope, .size = datagram->size};
	DL_APPEND(queue->letters, letter);
	queue->letter_count++;
	socket->network->letter_count++;
	queue->letter_bytes += letter->size;
	socket_wake(socket);
	return 0;
}

int datagram_queue_take(struct socket *socket, bool peek, struct datagram *datagram, int fds[MAX_PASSED_FDS])
{
	struct datagram_queue *queue = socket->queue;
	*datagram = (struct datagram){.data = network_scratch(FOR_RECEIVING), .fds = fds};
	/* A single letter is either this one, or has been read and nothing comes. */
	if (queue->letter_count > 1)
		forget_letters_read(socket);
	int err = receive(socket->copy, peek ? MSG_PEEK : 0, datagram);
	if (err)
		return err;
	/* Empty datagrams that were read do not show in the count of bytes. */
	while (queue->letters && queue->letters->size != datagram->size && !queue->letters->size)
		drop_first_letter(queue);
	if (queue->letters) {
		datagram->envelope = queue->letters->envelope;
		if (!peek)
			drop_first_letter(queue);
	}
	return 0;
}
