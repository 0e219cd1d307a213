/* One client's bytes: its requests are cut into frames, to find each Apply, Update and Copy, and the
 * responses only pass. */
#include <fcntl.h>

#include "base/clock.h"
#include "base/files.h"
#include "supervisor/door/parts.h"

/* For a client that has hung up, at least in part, and has left bytes that nobody takes. */
#define PATIENCE_MS 2000
/* A user's pipes share one allowance. */
#define MAX_ROOMY_PASSAGES 4

#define ID_TAG 0x08
#define WIRE_TYPE_BITS 3
#define WIRE_TYPE_BYTES 2

enum {
	CLIENT_IN,
	REQUESTS_OUT,
	RESPONSES_IN,
	CLIENT_OUT
};

int passage_pipe(int ends[2], int own, bool is_roomy)
{
	if (pipe2(ends, O_CLOEXEC))
		return or_errno(-1);
	if (is_roomy)
		fcntl(ends[own], F_SETPIPE_SZ, CHUNK_BYTES);
	return or_errno(fcntl(ends[own], F_SETFL, O_NONBLOCK));
}

static struct user_stream stream_of(int *fd, int kind)
{
	return (struct user_stream){.fd = take_fd(fd), .kind = kind};
}

static struct passage *add_passage(struct door *door, uint32_t client, bool may_apply)
{
	struct passage *passage = NEW(struct passage);
	const struct flow closed = {.from.fd = -1, .to.fd = -1};
	*passage = (struct passage){client, may_apply, closed, closed, .watched_fd = -1};
	DL_APPEND(door->passages, passage);
	return passage;
}

static void pass_responses(struct passage *passage, int *pipe, struct user_stream to)
{
	passage->responses = flow_new(stream_of(pipe, STREAM_DIRECT), to);
	flow_clear(&passage->responses, FLOW_ALL);
}

int passage_open_for_owner(struct door *door, struct door_note *note)
{
	struct user_stream in, out = {.fd = -1};
	int err = user_stream_open(&in, note->fds[0], O_RDONLY);
	if (!err && note->fd_count == MAX_NOTE_FDS)
		err = user_stream_open(&out, note->fds[2], O_WRONLY);
	if (err)
		return err;
	struct passage *passage = add_passage(door, OWNER_CLIENT, true);
	passage->requests = flow_new(in, stream_of(&note->fds[1], STREAM_DIRECT));
	/* A FIFO that was reopened after its writer had gone does not report the end. */
	passage->watched_fd = take_fd(&note->fds[0]);
	if (out.fd >= 0)
		pass_responses(passage, &note->fds[3], out);
	return 0;
}

int passage_open(struct door *door, int socket, bool may_apply)
{
	const struct passage *other;
	size_t count;
	DL_COUNT(door->passages, other, count);
	int requests[2] = {-1, -1}, responses[2] = {-1, -1};
	int err = passage_pipe(requests, 1, count < MAX_ROOMY_PASSAGES)
			  ?: passage_pipe(responses, 0, count < MAX_ROOMY_PASSAGES);
	AUTO_CLOSE int their_in = requests[0], our_out = requests[1], our_in = responses[0],
		       their_out = responses[1];
	AUTO_CLOSE int in = err ?: copy_above_stdio(socket), out = in < 0 ? in : copy_above_stdio(socket);
	door->last_client = MAX(door->last_client + 1, OWNER_CLIENT + 1);
	err = out < 0 ? out
		      : note_send(
				door->socket,
				&(struct door_note){
					NOTE_CLIENT, door->last_client, {their_in, their_out}, .fd_count = 2},
				NULL);
	if (err)
		return err;
	struct passage *passage = add_passage(door, door->last_client, may_apply);
	passage->requests = flow_new(stream_of(&in, STREAM_SOCKET), stream_of(&our_out, STREAM_DIRECT));
	pass_responses(passage, &our_in, stream_of(&out, STREAM_SOCKET));
	return 0;
}

void passage_end_requests(struct passage *passage)
{
	flow_end(&passage->requests);
	close_fd(&passage->watched_fd);
	message_free(&passage->request);
	passage->is_held_back = false;
	passage->has_hung_up = true;
}

static bool take_varint(const uint8_t **next, const uint8_t *end, uint64_t *value)
{
	*value = 0;
	for (unsigned shift = 0; *next < end && shift < 64; shift += 7) {
		*value |= (uint64_t)(**next & 0x7f) << shift;
		if (!(*(*next)++ & 0x80))
			return true;
	}
	return false;
}

/* Whether its start shows an id, and then one body that fills the frame and is no business of ours. */
static bool can_go_unread(const uint8_t *start, size_t size, uint32_t length)
{
	const uint8_t *next = start, *end = start + MIN(size, length);
	uint64_t id_tag, id, tag, body_length;
	if (!take_varint(&next, end, &id_tag) || id_tag != ID_TAG || !take_varint(&next, end, &id) ||
	    !take_varint(&next, end, &tag) || !take_varint(&next, end, &body_length))
		return false;
	const uint64_t body = tag >> WIRE_TYPE_BITS;
	return tag == (body << WIRE_TYPE_BITS | WIRE_TYPE_BYTES) &&
	       body_length == (uint64_t)(length - (next - start)) && body != TRAPBOX__REQUEST__BODY_APPLY &&
	       body != TRAPBOX__REQUEST__BODY_HOLD && body != TRAPBOX__REQUEST__BODY_UPDATE &&
	       body != TRAPBOX__REQUEST__BODY_COPY;
}

/* Puts the request, less its secrets, in place of its frame, which is the next. Gives the new size. */
static size_t withhold_secrets(struct flow *flow, const Trapbox__Request *request, size_t size)
{
	Trapbox__Update update = *request->update;
	Trapbox__Request bare = *request;
	update.n_secret_values = 0;
	bare.update = &update;
	struct buffer held = {0};
	buffer_add(&held, flow->held.data, flow->cleared);
	frame_add(&held, &bare.base);
	const size_t bare_size = held.length - flow->cleared, end = flow->cleared + size;
	buffer_add(&held, flow->held.data + end, flow->held.length - end);
	explicit_bzero(flow->held.data, flow->held.length);
	buffer_free(&flow->held);
	flow->held = held;
	return bare_size;
}

/* Gives how many bytes may go on, or 0 if it has to see more. */
static uint64_t judge_frame(struct door *door, struct passage *passage, const uint8_t *bytes, size_t size)
{
	if (size < FRAME_HEADER_BYTES)
		return 0;
	const uint32_t length = frame_length(bytes);
	const uint64_t whole = (uint64_t)length + FRAME_HEADER_BYTES;
	if (length > FRAME_MAX_BYTES ||
	    can_go_unread(bytes + FRAME_HEADER_BYTES, size - FRAME_HEADER_BYTES, length))
		return whole;
	if (size < whole)
		return 0;
	AUTO_MESSAGE Trapbox__Request *request =
		trapbox__request__unpack(NULL, length, bytes + FRAME_HEADER_BYTES);
	if (request && request->body_case == TRAPBOX__REQUEST__BODY_HOLD) {
		door->holds += passage->may_apply;
		return FLOW_ALL;
	}
	passage->is_held_back = request && is_for_door(request);
	if (!passage->is_held_back)
		return whole;
	passage->request = TAKE(request);
	return passage->request->body_case == TRAPBOX__REQUEST__BODY_UPDATE
		       ? withhold_secrets(&passage->requests, passage->request, whole)
		       : whole;
}

static void forward_requests(struct door *door, struct passage *passage)
{
	struct flow *flow = &passage->requests;
	for (uint64_t size = 1; size && !flow->unseen && !passage->is_held_back;) {
		size = judge_frame(door, passage, (const uint8_t *)buffer_text(&flow->held) + flow->cleared,
				   flow->held.length - flow->cleared);
		flow_clear(flow, size);
	}
	if (flow->cleared && flow_write(flow))
		passage_end_requests(passage);
}

void passage_resume(struct door *door, struct passage *passage)
{
	message_free(&passage->request);
	passage->is_held_back = false;
	passage->give_up_ms = 0;
	forward_requests(door, passage);
}

Trapbox__Request *passage_take_request(struct passage *passage, Trapbox__Request__BodyCase body)
{
	return passage && passage->request && passage->request->body_case == body ? TAKE(passage->request)
										  : NULL;
}

static bool is_reading(const struct passage *passage)
{
	return !passage->requests.is_full && !passage->is_held_back;
}

void passage_prepare(const struct passage *passage, struct pollfd fds[PASSAGE_FDS])
{
	const struct flow *requests = &passage->requests, *responses = &passage->responses;
	const int input = passage->watched_fd < 0 ? requests->from.fd : passage->watched_fd;
	fds[CLIENT_IN] = is_reading(passage)
				 ? (struct pollfd){input, POLLIN, 0}
				 : (struct pollfd){passage->has_hung_up ? -1 : input, POLLRDHUP, 0};
	fds[REQUESTS_OUT] = (struct pollfd){requests->to.fd, requests->is_full ? POLLOUT : 0, 0};
	fds[RESPONSES_IN] = (struct pollfd){responses->is_full ? -1 : responses->from.fd, POLLIN, 0};
	fds[CLIENT_OUT] = (struct pollfd){responses->is_full ? responses->to.fd : -1, POLLOUT, 0};
}

static void move_requests(struct door *door, struct passage *passage, const struct pollfd *fds)
{
	struct flow *flow = &passage->requests;
	const bool has_input = fds[CLIENT_IN].revents && is_reading(passage);
	passage->has_hung_up |= fds[CLIENT_IN].revents && !has_input;
	if ((fds[REQUESTS_OUT].revents & ~POLLOUT) || (fds[REQUESTS_OUT].revents && flow_write(flow)) ||
	    (has_input && flow_read(flow)))
		passage_end_requests(passage);
	else if (has_input)
		forward_requests(door, passage);
}

static void end_both(struct passage *passage)
{
	passage_end_requests(passage);
	flow_end(&passage->responses);
}

static void move_responses(struct passage *passage, const struct pollfd *fds)
{
	struct flow *flow = &passage->responses;
	if ((fds[RESPONSES_IN].revents && flow_read(flow)) ||
	    ((flow->cleared || fds[CLIENT_OUT].revents) && flow_write(flow)))
		end_both(passage);
}

static void give_up_if_stuck(struct passage *passage, bool has_moved)
{
	const bool is_stuck = passage->has_hung_up && (!is_reading(passage) || passage->responses.is_full);
	if (!is_stuck)
		passage->give_up_ms = 0;
	else if (has_moved || !passage->give_up_ms)
		passage->give_up_ms = monotonic_ms() + PATIENCE_MS;
	else if (monotonic_ms() >= passage->give_up_ms)
		(passage->responses.is_full ? end_both : passage_end_requests)(passage);
}

void passage_move(struct door *door, struct passage *passage, const struct pollfd fds[PASSAGE_FDS])
{
	move_requests(door, passage, fds);
	if (fds[RESPONSES_IN].revents || fds[CLIENT_OUT].revents)
		move_responses(passage, fds);
	give_up_if_stuck(passage, fds[REQUESTS_OUT].revents || fds[CLIENT_OUT].revents);
	if (flow_is_open(&passage->requests) || flow_is_open(&passage->responses))
		return;
	DL_DELETE(door->passages, passage);
	free(passage);
}
