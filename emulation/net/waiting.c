/* Socket calls that block. They wait in turn, and are tried again when their socket has news. */
#include "emulation/net/socket.h"

struct socket_wait {
	struct parked parked;
	struct socket *socket;
	struct wait_terms terms;
	struct timer deadline;
	struct socket_wait *prev, *next;
};

static bool must_wait(struct verdict verdict)
{
	return verdict.kind == VERDICT_RESULT && verdict.value == -EAGAIN;
}

static struct verdict retry(struct parked *parked)
{
	struct socket_wait *wait = CONTAINER_OF(parked, struct socket_wait, parked);
	struct verdict verdict = wait->terms.attempt(&parked->call, wait->socket);
	return must_wait(verdict) ? (struct verdict){.kind = VERDICT_PARKED} : verdict;
}

static void release(struct parked *parked)
{
	struct socket_wait *wait = CONTAINER_OF(parked, struct socket_wait, parked);
	timer_disarm(wait->socket->network->reactor, &wait->deadline);
	DL_DELETE(wait->socket->waits, wait);
	free(wait);
}

static void time_out(struct timer *timer)
{
	struct socket_wait *wait = CONTAINER_OF(timer, struct socket_wait, deadline);
	parked_finish(&wait->parked, reply_error(wait->terms.timeout_error));
}

/* 0 for none. */
static uint64_t timeout_ms(const struct socket *socket, int option)
{
	struct timeval time = {0};
	getsockopt(socket->copy, SOL_SOCKET, option, &time, &(socklen_t){sizeof(time)});
	return (uint64_t)MIN(time.tv_sec, INT_MAX) * 1000 + (time.tv_usec + 999) / 1000;
}

bool socket_is_nonblocking(const struct call *call, const struct socket *socket)
{
	int flags = socket->copy >= 0 ? fcntl(socket->copy, F_GETFL)
				      : descriptor_flags(call->task, arg_int(call, 0));
	return flags < 0 || (flags & O_NONBLOCK);
}

struct verdict socket_try(const struct call *call, struct socket *socket, struct wait_terms terms)
{
	struct verdict verdict = terms.attempt(call, socket);
	if (!must_wait(verdict))
		return verdict;
	if (terms.is_nonblocking || socket_is_nonblocking(call, socket))
		return reply_error(terms.timeout_error);

	uint64_t timeout = timeout_ms(socket, terms.timeout_option);
	struct socket_wait *wait = NEW(struct socket_wait);
	*wait = (struct socket_wait){
		.parked = {.retry = terms.polls ? retry : NULL,
			   .release = release,
			   .never_restarts = timeout},
		.socket = socket,
		.terms = terms,
		.deadline = {.fire = time_out},
	};
	DL_APPEND(socket->waits, wait);
	if (timeout)
		timer_arm(socket->network->reactor, &wait->deadline, timeout + 1);
	return call_park(call, &wait->parked);
}

void socket_wake(struct socket *socket)
{
	struct socket_wait *wait, *next;
	DL_FOREACH_SAFE(socket->waits, wait, next) {
		if (wait->terms.polls)
			continue;
		struct verdict verdict = retry(&wait->parked);
		if (verdict.kind == VERDICT_PARKED)
			return;
		parked_finish(&wait->parked, verdict);
	}
}

void socket_fail_waits(struct socket *socket, int err)
{
	while (socket->waits)
		parked_finish(&socket->waits->parked, reply_error(err));
}
