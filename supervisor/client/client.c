#include "supervisor/client/client.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/message.h"
#include "supervisor/control/serve.h"
#include "supervisor/control/socket.h"
#include "supervisor/state/directory.h"

#define MAX_LOG_BYTES (1 << 20)
#define PEEK_PATIENCE_MS 3000

void client_print_lines(const char *lines)
{
	AUTO_BUFFER struct buffer text = {0};
	buffer_add_text(&text, lines);
	FOR_EACH_LINE(line, &text)
		notice_escaped(line);
}

static int send_all(int fd, const struct buffer *frame)
{
	for (size_t sent = 0; sent < frame->length;) {
		int count = or_errno(send(fd, frame->data + sent, frame->length - sent, MSG_NOSIGNAL));
		if (count < 0 && count != -EINTR)
			return count;
		sent += MAX(count, 0);
	}
	return 0;
}

int client_send(struct client *client, Trapbox__Request *request)
{
	request->id = client->last_id;
	AUTO_BUFFER struct buffer frame = {0};
	frame_add(&frame, &request->base);
	if (frame.length - FRAME_HEADER_BYTES > FRAME_MAX_BYTES)
		return report_error("the request is too long: " FRAME_TOO_LONG);
	int err = send_all(client->fd, &frame);
	/* If the server has gone, its last words are still to be read, and say more. */
	return err && err != -EPIPE && err != -ECONNRESET ? report_errno(err, "sandbox %s", client->name) : 0;
}

int client_begin(struct client *client, Trapbox__Request *request)
{
	client->last_id++;
	return client_send(client, request);
}

static int read_response(struct client *client)
{
	message_free(&client->response);
	if (client->patience_ms && poll(&(struct pollfd){client->fd, POLLIN, 0}, 1, client->patience_ms) == 0)
		return report_errno(ETIMEDOUT, "sandbox %s", client->name);
	int err = frame_read(client->fd, &client->frame);
	client->server_has_gone = err == -EPIPE;
	if (err == -EPIPE)
		return report_error("sandbox %s: its supervisor has gone", client->name);
	if (!err)
		client->response =
			trapbox__response__unpack(NULL, client->frame.length, (uint8_t *)client->frame.data);
	return client->response ? 0 : report_errno(err ?: -EBADMSG, "sandbox %s", client->name);
}

static int receive(struct client *client, int expected)
{
	int err = read_response(client);
	if (err)
		return err;
	const Trapbox__Response *response = client->response;
	client->server_has_gone = response->body_case == TRAPBOX__RESPONSE__BODY_ENDED;
	if (client->server_has_gone)
		return report_error("sandbox %s has ended (%s)", client->name, response->ended->reason);
	if (response->body_case != TRAPBOX__RESPONSE__BODY_ERROR)
		return 0;
	err = response->error->number > 0 ? -response->error->number : -EIO;
	if (err != expected)
		client_print_lines(response->error->message);
	return err;
}

int client_receive(struct client *client)
{
	return receive(client, 0);
}

int client_expect(const struct client *client, Trapbox__Response__BodyCase body)
{
	return client->response->body_case == body ? 0 : report_errno(EPROTO, "sandbox %s", client->name);
}

int client_try_call(struct client *client, Trapbox__Request *request, Trapbox__Response__BodyCase body,
		    int expected)
{
	return client_begin(client, request) ?: receive(client, expected) ?: client_expect(client, body);
}

int client_call(struct client *client, Trapbox__Request *request, Trapbox__Response__BodyCase body)
{
	return client_try_call(client, request, body, 0);
}

int client_await_welcome(struct client *client)
{
	int err = client_receive(client) ?: client_expect(client, TRAPBOX__RESPONSE__BODY_WELCOME);
	if (err)
		return err;
	const Trapbox__Welcome *welcome = client->response->welcome;
	for (size_t i = 0; i < welcome->n_notices; i++)
		client_print_lines(welcome->notices[i]);
	client->input_window = welcome->input_window;
	err = strings_of_bytes(&client->write_through, welcome->write_through, welcome->n_write_through);
	return err ? report_errno(EPROTO, "sandbox %s", client->name) : 0;
}

int client_stop(struct client *client)
{
	int err = client_begin(client, REQUEST(STOP, stop, EMPTY)) ?: read_response(client);
	/* There is no answer if something else has ended the sandbox first. */
	if (!err && client->response->body_case == TRAPBOX__RESPONSE__BODY_DONE)
		err = read_response(client);
	err = err ?: client_expect(client, TRAPBOX__RESPONSE__BODY_ENDED);
	if (!err && client->response->ended->exit_code == EXIT_TRAPBOX_ERROR)
		return report_error("sandbox %s has stopped with an error: see sandboxes/%s/" SANDBOX_LOG_NAME
				    " in the state directory",
				    client->name, client->name);
	return err;
}

/* If it was not stopped by its user, its log says why. */
static int report_not_running(int sandbox_fd, const char *name)
{
	if (sandbox_folder_is_in_use(sandbox_fd))
		return report_error("sandbox %s is in use, but not by trapbox start", name);
	AUTO_BUFFER struct buffer log = {0};
	read_file_at(sandbox_fd, SANDBOX_LOG_NAME, &log, MAX_LOG_BYTES);
	FOR_EACH_LINE(line, &log)
		if (starts_with(line, "trapbox: ended "))
			client_print_lines(line + strlen("trapbox: "));
	return report_error("sandbox %s is not running: trapbox start %s starts it", name, name);
}

/* A supervisor that is ending answers nobody, and hangs up when it has let go of the sandbox. */
int client_greet(struct client *client, Trapbox__Hello hello)
{
	AUTO_STRINGS struct strings said = {0};
	hello.version = CONTROL_VERSION;
	int err = client_begin(client, REQUEST(HELLO, hello, &hello));
	struct strings *outer = messages_divert(&said);
	err = err ?: client_await_welcome(client);
	messages_divert(outer);
	for (size_t i = 0; !client->server_has_gone && i < said.count; i++)
		notice_escaped(said.items[i]);
	return client->server_has_gone ? -ENOTCONN : err;
}

static int connect_to(struct client *client, const char *name, Trapbox__Hello hello, int patience_ms)
{
	const bool is_required = !hello.is_brief;
	*client = (struct client){.fd = -1, .name = name, .patience_ms = patience_ms};
	AUTO_STATE_DIRECTORY struct state_directory directory;
	int err = state_directory_open(&directory) ?: sandbox_name_check(name);
	if (err)
		return err;
	AUTO_CLOSE int folder =
		or_errno(openat(directory.sandboxes_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	if (folder < 0 && is_required)
		sandbox_folder_report(folder, name);
	if (folder < 0)
		return is_required ? folder : -ENOTCONN;
	int fd = control_socket_connect(folder);
	if (fd < 0 && fd != -ENOENT && fd != -ECONNREFUSED)
		return report_errno(fd, "sandbox %s", name);
	client->fd = MAX(fd, -1);
	err = fd < 0 ? -ENOTCONN : client_greet(client, hello);
	if (err != -ENOTCONN)
		return err;
	close_fd(&client->fd);
	if (is_required)
		report_not_running(folder, name);
	return is_required ? -ENOENT : err;
}

int client_open(struct client *client, const char *name)
{
	return client_open_with(client, name, *MESSAGE(Hello, hello, .is_brief = false));
}

int client_open_with(struct client *client, const char *name, Trapbox__Hello hello)
{
	return connect_to(client, name, hello, 0);
}

int client_try_open(struct client *client, const char *name)
{
	return connect_to(client, name, *MESSAGE(Hello, hello, .is_brief = true), 0);
}

const Trapbox__Status *client_peek_status(struct client *client, const char *name)
{
	AUTO_STRINGS struct strings unsaid = {0};
	MESSAGES_TO(&unsaid);
	int err = connect_to(client, name, *MESSAGE(Hello, hello, .is_brief = true), PEEK_PATIENCE_MS)
			  ?: client_call(client, REQUEST(STATUS, status, EMPTY),
					 TRAPBOX__RESPONSE__BODY_STATUS);
	client->server_has_gone |= err == -ENOTCONN;
	return err ? NULL : client->response->status;
}

void client_close(struct client *client)
{
	close_fd(&client->fd);
	message_free(&client->response);
	buffer_free(&client->frame);
	strings_free(&client->write_through);
}
