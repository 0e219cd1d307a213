/* Passes bytes between the client of `serve --stdio` and a running sandbox's socket. */
#include <poll.h>
#include <sys/socket.h>

#include "base/message.h"
#include "supervisor/client/client.h"
#include "supervisor/control/detached/detached.h"
#include "supervisor/door/flow.h"
#include "supervisor/state/directory.h"

static int open_flow(struct flow *flow, int from_fd, int to_fd)
{
	struct user_stream from = {.fd = -1}, to = {.fd = -1};
	const int err = user_stream_open(&from, from_fd, O_RDONLY) ?: user_stream_open(&to, to_fd, O_WRONLY);
	*flow = flow_new(from, to);
	flow_clear(flow, FLOW_ALL);
	return err;
}

static struct pollfd wait_of(const struct flow *flow, int from_fd)
{
	if (!flow_is_open(flow))
		return (struct pollfd){.fd = -1};
	return flow->is_full ? (struct pollfd){flow->to.fd, POLLOUT, 0} : (struct pollfd){from_fd, POLLIN, 0};
}

/* False once nothing more can flow. */
static bool move(struct flow *flow)
{
	return (flow->is_full || flow_read(flow) == 0) && flow_write(flow) == 0;
}

/* The client's own descriptor is polled: a FIFO that was reopened after its writer had gone does not report
 * the end. */
static void pass_bytes(const struct bridge *bridge, int socket, struct flow *requests, struct flow *responses)
{
	enum {
		REQUESTS,
		RESPONSES,
		READER,
		WAITED_FOR
	};
	for (;;) {
		struct pollfd fds[WAITED_FOR] = {
			[REQUESTS] = wait_of(requests, bridge->in_fd),
			[RESPONSES] = wait_of(responses, socket),
			[READER] = {.fd = bridge->out_fd},
		};
		if ((poll(fds, WAITED_FOR, -1) < 0 && errno != EINTR) || fds[READER].revents)
			return;
		if (fds[REQUESTS].revents && !move(requests)) {
			shutdown(socket, SHUT_WR);
			flow_end(requests);
		}
		if (fds[RESPONSES].revents && !move(responses))
			return;
	}
}

static int join(const struct bridge *bridge, const struct client *client, Trapbox__Response *welcome)
{
	CLEANUP(flow_end) struct flow requests = {.from.fd = -1, .to.fd = -1}, responses = requests;
	const int err = set_nonblocking(client->fd, true) ?: open_flow(&requests, bridge->in_fd, client->fd) ?: open_flow(&responses, client->fd, bridge->out_fd);
	if (err)
		return report_errno(err, "sandbox %s", client->name);
	/* It should keep no folder busy. */
	const int failure =
		or_errno(chdir("/")) ?: frame_write_response(bridge->out_fd, bridge->hello_id, welcome);
	if (!failure)
		pass_bytes(bridge, client->fd, &requests, &responses);
	return failure;
}

int bridge_to_running(const struct bridge *bridge, const Trapbox__Hello *hello)
{
	if (*hello->policy || *hello->defaults || hello->policy_file.len || hello->is_copy || hello->detach)
		return report_error("a Hello with connect has no policy");
	/* To a client, an id that no sandbox can have is one that none has. */
	if (sandbox_name_check(hello->connect))
		return -ENOENT;
	AUTO_CLIENT struct client client;
	return client_open(&client, hello->connect) ?: join(bridge, &client, client.response);
}

int bridge_to_new(const struct bridge *bridge, const char *name, int first_stream)
{
	AUTO_CLOSE int fd = first_stream;
	AUTO_BUFFER struct buffer frame = {0};
	if (fd < 0)
		return fd;
	AUTO_MESSAGE Trapbox__Response *first =
		frame_read(fd, &frame) ? NULL
				       : trapbox__response__unpack(NULL, frame.length, (uint8_t *)frame.data);
	if (!first)
		return report_error("the sandbox ended as it started");
	if (first->body_case != TRAPBOX__RESPONSE__BODY_WELCOME) {
		/* Its stream ends once it has tidied up. */
		while (frame_read(fd, &frame) == 0)
			;
		return frame_write_response(bridge->out_fd, bridge->hello_id, first);
	}
	close_fd(&fd);
	/* Only a client that comes through the door can apply, update and copy. */
	AUTO_CLIENT struct client client;
	int err = client_open(&client, name);
	/* Nobody has learnt its id, so nobody could end it. */
	if (!err && (err = join(bridge, &client, first)))
		client_stop(&client);
	return err;
}
