/*
 * Socket calls that block. They are parked in turn, and tried again when their socket has news. Watching a
 * parked call for signals is not free, so one that waits long for input is made to wait in poll instead.
 */
#include <poll.h>

#include "emulation/core/memory.h"
#include "emulation/net/socket.h"

#define LONGEST_PARKING_MS 100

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

static long progress_of(const struct wait_terms *terms)
{
	return terms->progress ? *terms->progress : 0;
}

static struct verdict retry(struct parked *parked)
{
	struct socket_wait *wait = CONTAINER_OF(parked, struct socket_wait, parked);
	struct verdict verdict = wait->terms.attempt(&parked->call, wait->socket);
	parked->progress = progress_of(&wait->terms);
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
	parked_finish(&wait->parked, reply_result(wait->parked.progress ?: wait->terms.timeout_error));
}

static void stop_parking(struct timer *timer)
{
	struct socket_wait *wait = CONTAINER_OF(timer, struct socket_wait, deadline);
	parked_finish(&wait->parked, reply_retrace(&wait->parked.call));
}

static void start_again(struct call *call, long *result, UNUSED void *data)
{
	bool was_interrupted = *result == -ERESTARTNOHAND || *result == -ERESTARTSYS;
	call->task->blocking_call = call->number;
	call->transport->interrupt(call); /* the kernel restarts a call only on its way past signals */
	*result = was_interrupted ? -ERESTARTSYS : -ERESTARTNOINTR;
}

/* The guest may call ppoll on anything, so a swap gains it nothing. */
static struct verdict wait_in_kernel(struct call *call)
{
	struct pollfd request = {.fd = arg_int(call, 0), .events = POLLIN};
	uint64_t address = call_scratch(call, sizeof(request));
	guest_write(call, address, &request, sizeof(request));
	call->number = SYS_ppoll;
	memcpy(call->args, (uint64_t[6]){address, 1}, sizeof(call->args));
	return reply_continue_then(call, start_again, NULL);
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

struct verdict socket_try(struct call *call, struct socket *socket, struct wait_terms terms)
{
	if (terms.awaits_input && call_is_retraced(call))
		return wait_in_kernel(call);
	struct verdict verdict = terms.attempt(call, socket);
	if (!must_wait(verdict))
		return verdict;
	if (terms.is_nonblocking || socket_is_nonblocking(call, socket))
		return reply_result(progress_of(&terms) ?: terms.timeout_error);

	uint64_t timeout = timeout_ms(socket, terms.timeout_option);
	struct socket_wait *wait = NEW(struct socket_wait);
	*wait = (struct socket_wait){
		.parked = {.retry = terms.polls ? retry : NULL,
			   .release = release,
			   .never_restarts = timeout,
			   .progress = progress_of(&terms)},
		.socket = socket,
		.terms = terms,
		.deadline = {.fire = timeout ? time_out : stop_parking},
	};
	DL_APPEND(socket->waits, wait);
	if (timeout || terms.awaits_input)
		timer_arm(socket->network->reactor, &wait->deadline,
			  timeout ? timeout + 1 : LONGEST_PARKING_MS);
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
