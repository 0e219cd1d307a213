/* Who on a kept sandbox's socket is served, who waits, and who is turned away. */
#include <sys/socket.h>

#include "base/clock.h"
#include "supervisor/control/server.h"
#include "supervisor/door/parts.h"

#define ACCEPT_PAUSE_MS 50
#define MAX_BRIEF_HELLO_BYTES 256

/* Accepted, but not served yet. Were it left in the backlog, a client that comes to stop us would be behind
 * it. */
struct waiting_client {
	int fd;
	bool may_apply;
	bool will_stay; /* as far as its Hello has shown */
	struct waiting_client *prev, *next;
};

static void forget_client(struct door *door, struct waiting_client *client)
{
	DL_DELETE(door->waiting, client);
	close(client->fd);
	free(client);
}

static bool is_brief(struct waiting_client *client)
{
	uint8_t frame[MAX_BRIEF_HELLO_BYTES];
	const ssize_t size =
		client->will_stay ? 0 : recv(client->fd, frame, sizeof(frame), MSG_PEEK | MSG_DONTWAIT);
	if (size < FRAME_HEADER_BYTES || frame_length(frame) > size - FRAME_HEADER_BYTES)
		return false;
	AUTO_MESSAGE Trapbox__Request *request =
		trapbox__request__unpack(NULL, frame_length(frame), frame + FRAME_HEADER_BYTES);
	client->will_stay =
		!request || request->body_case != TRAPBOX__REQUEST__BODY_HELLO || !request->hello->is_brief;
	return !client->will_stay;
}

static void turn_away(struct door *door, struct waiting_client *client)
{
	AUTO_BUFFER struct buffer frame = {0};
	frame_add_error(&frame, 0, ERROR_KIND(FAILED), -EAGAIN,
			"too many clients are waiting for the sandbox");
	send(client->fd, frame.data, frame.length, MSG_DONTWAIT | MSG_NOSIGNAL);
	forget_client(door, client);
}

/* Most descriptors are for those who are served. */
static size_t most_waiting(void)
{
	return MIN(sysconf(_SC_OPEN_MAX) / 8, SOMAXCONN);
}

/* Returns how many still wait. */
static size_t serve_waiting(struct door *door)
{
	const struct passage *passage;
	struct waiting_client *client, *next;
	size_t served, waiting = 0;
	const size_t most = most_waiting();
	DL_COUNT(door->passages, passage, served);
	DL_FOREACH_SAFE(door->waiting, client, next) {
		const bool has_room = served < CONTROL_MAX_CONNECTIONS ||
				      (is_brief(client) &&
				       served < CONTROL_MAX_CONNECTIONS + CONTROL_MAX_BRIEF_CONNECTIONS);
		if (has_room && passage_open(door, client->fd, client->may_apply) == 0) {
			served++;
			forget_client(door, client);
		} else if (client->will_stay && waiting >= most) {
			turn_away(door, client);
		} else {
			waiting++;
		}
	}
	return waiting;
}

static int accept_one(struct door *door)
{
	AUTO_CLOSE int fd = or_errno(accept4(door->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
	const enum peer peer = fd < 0 ? PEER_STRANGER : peer_of(fd);
	if (peer == PEER_STRANGER)
		return fd == -EAGAIN ? 0 : MIN(fd, 0);
	struct waiting_client *client = NEW(struct waiting_client);
	client->fd = take_fd(&fd);
	client->may_apply = peer == PEER_OWNER;
	DL_APPEND(door->waiting, client);
	return 0;
}

void door_admit(struct door *door, bool has_client)
{
	const int err = has_client ? accept_one(door) : 0;
	const size_t waiting = serve_waiting(door);
	door->may_accept = !err && waiting < most_waiting() + CONTROL_MAX_BRIEF_CONNECTIONS;
	door->next_admission_ms = waiting || !door->may_accept ? monotonic_ms() + ACCEPT_PAUSE_MS : 0;
}

void door_stop_admitting(struct door *door)
{
	close_fd(&door->listener);
	while (door->waiting)
		forget_client(door, door->waiting);
	door->next_admission_ms = 0;
}
