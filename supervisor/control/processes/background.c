#include "supervisor/control/processes/background.h"

#include "base/message.h"
#include "supervisor/control/command.h"
#include "supervisor/control/handlers.h"

#define CALL_ID 1
#define MAX_RUNNING 1024
#define MAX_ENDED 64

struct follower {
	struct control_call *call;
	struct background *background;
	uint64_t position;
	bool has_been_told_of_start, has_cancelled;
	struct follower *prev, *next;
};

static void tell(struct background *background, const Trapbox__Request *request)
{
	Trapbox__Request own = *request;
	own.id = CALL_ID;
	requests_take(&background->link, &own);
}

static void take_response(struct background *background, Trapbox__Response *response)
{
	if (response->last) {
		background->end = response;
		DL_DELETE(background->link.server->backgrounds, background);
		DL_APPEND(background->link.server->backgrounds, background);
		return;
	}
	if (response->body_case == TRAPBOX__RESPONSE__BODY_STARTED) {
		background->number = response->started->command;
		background->pid = (pid_t)response->started->pid;
	} else if (response->body_case == TRAPBOX__RESPONSE__BODY_OUTPUT) {
		backlog_add(&background->backlog, response->output);
		background->output_allowed -= response->output->data.len;
	} else if (response->body_case == TRAPBOX__RESPONSE__BODY_CREDIT) {
		background->input_room += response->credit->bytes;
	}
	message_free(&response);
}

static void take_responses(struct background *background)
{
	for (Trapbox__Response *response; (response = link_take_response(&background->link));)
		take_response(background, response);
}

static void pass_input(struct follower *follower)
{
	struct background *background = follower->background;
	struct control_call *call = follower->call;
	ProtobufCBinaryData data = call_input(call);
	/* Another follower has ended it. As for any command that no longer reads, it is dropped. */
	if (background->input_has_ended) {
		call_use_input(call, data.len);
		return;
	}
	background->input_has_ended = call->input_has_ended && data.len <= background->input_room;
	data.len = MIN(data.len, background->input_room);
	if (!data.len && !background->input_has_ended)
		return;
	background->input_room -= data.len;
	tell(background,
	     REQUEST(INPUT, input, MESSAGE(Input, input, .data = data, .end = background->input_has_ended)));
	call_use_input(call, data.len);
}

/* May end its call. */
static void pass_output(struct follower *follower)
{
	const struct background *background = follower->background;
	struct control_call *call = follower->call;
	if (background->number && !follower->has_been_told_of_start) {
		follower->has_been_told_of_start = true;
		call_send(call,
			  RESPONSE(STARTED, started,
				   MESSAGE(Started, started, .pid = background->pid,
					   .command = background->number, .dropped_bytes = follower->position,
					   .takes_input = background->takes_input &&
							  !background->input_has_ended && !background->end)));
	}
	const uint64_t end = backlog_end(&background->backlog);
	while (follower->has_been_told_of_start && follower->position < end && call_room(call)) {
		const Trapbox__Output piece =
			backlog_read(&background->backlog, follower->position, call_room(call));
		call_send_output(call, piece.stream, piece.data.data, piece.data.len);
		follower->position += piece.data.len;
	}
	/* It need give no more credit to hear of the end. */
	if (follower->has_cancelled)
		follower->position = end;
	if (follower->position < end)
		call_await_room(call);
	else if (background->end)
		call_finish(call, background->end);
}

static void allow_output(struct background *background)
{
	uint64_t needed = backlog_end(&background->backlog);
	const struct follower *follower;
	DL_FOREACH(background->followers, follower)
		needed = MIN(needed, follower->position);
	backlog_trim(&background->backlog, needed);
	const uint64_t held = backlog_end(&background->backlog) - needed + background->output_allowed;
	if (held > BACKLOG_BYTES / 2)
		return;
	background->output_allowed += BACKLOG_BYTES - held;
	tell(background, REQUEST(CREDIT, credit, MESSAGE(Credit, credit, .bytes = BACKLOG_BYTES - held)));
}

static void background_free(struct background *background)
{
	DL_DELETE(background->link.server->backgrounds, background);
	link_close(&background->link);
	strings_free(&background->title);
	backlog_free(&background->backlog);
	message_free(&background->end);
	free(background);
}

static void forget_old_ones(struct control_server *server)
{
	struct background *background, *next;
	size_t ended = 0;
	DL_FOREACH(server->backgrounds, background)
		ended += background->end != NULL;
	DL_FOREACH_SAFE(server->backgrounds, background, next)
		if (background->end && !background->followers && (ended > MAX_ENDED || !background->number)) {
			background_free(background);
			ended--;
		}
}

static void serve_followers(struct background *background)
{
	struct follower *follower, *next;
	take_responses(background);
	DL_FOREACH_SAFE(background->followers, follower, next) {
		pass_input(follower);
		pass_output(follower);
	}
}

static void on_news(struct io_op *op, int result UNUSED)
{
	struct background *background = CONTAINER_OF(op, struct background, link.flush);
	serve_followers(background);
	allow_output(background);
	calls_offer_room(&background->link);
	if (background->end)
		forget_old_ones(background->link.server);
}

static void wake(struct control_call *call)
{
	connection_flush_soon(&((struct follower *)call->data)->background->link);
}

/* At once, so that it keeps its place among signals, and is not lost if the client leaves. */
static void on_input(struct control_call *call)
{
	pass_input(call->data);
}

static void on_request(struct control_call *call, const Trapbox__Request *request)
{
	if (request->body_case == TRAPBOX__REQUEST__BODY_LEAVE)
		call_done(call);
	else if (request->body_case == TRAPBOX__REQUEST__BODY_SIGNAL ||
		 request->body_case == TRAPBOX__REQUEST__BODY_RESIZE)
		tell(((struct follower *)call->data)->background, request);
}

static void cancel(struct control_call *call)
{
	struct follower *follower = call->data;
	follower->has_cancelled = true;
	tell(follower->background, REQUEST(CANCEL, cancel, EMPTY));
	wake(call);
}

static void release(struct control_call *call)
{
	wake(call);
	AUTO_FREE struct follower *follower = call->data;
	DL_DELETE(follower->background->followers, follower);
}

static void follow(struct control_call *call, struct background *background, uint32_t window)
{
	static const struct call_kind kind = {on_input, wake, on_request, cancel, .release = release};
	struct follower *follower = call->data = NEW(struct follower);
	*follower = (struct follower){call, background, .position = backlog_oldest(&background->backlog)};
	DL_APPEND(background->followers, follower);
	call->kind = &kind;
	call->takes_input = background->takes_input;
	call_set_window(call, window);
	wake(call);
}

int handle_background(struct control_call *call, const Trapbox__Request *request)
{
	Trapbox__Exec exec = *request->exec;
	if (exec.stdin_is || exec.stdout_is || exec.stderr_is)
		return report_error("the streams of a background command are plain pipes, or a pty");
	struct background *background;
	size_t running = 0;
	DL_FOREACH(call->server->backgrounds, background)
		running += !background->end;
	if (running >= MAX_RUNNING)
		return report_errno(EAGAIN, "%d commands are running in the background", MAX_RUNNING);
	background = NEW(struct background);
	*background = (struct background){
		.link = {call->server, CONNECTION_BACKGROUND, .is_greeted = true, .flush.done = on_news},
		.output_allowed = BACKLOG_BYTES,
		.takes_input = exec.stdin || exec.terminal,
		.input_room = INPUT_WINDOW_BYTES,
	};
	DL_APPEND(call->server->backgrounds, background);
	follow(call, background, exec.window);
	exec.background = false;
	exec.window = BACKLOG_BYTES;
	tell(background, REQUEST(EXEC, exec, &exec));
	const struct command_call *command = background->link.calls ? background->link.calls->data : NULL;
	for (size_t i = 0; command && i < command->job->title.count; i++)
		strings_add(&background->title, command->job->title.items[i]);
	return 0;
}

struct background *background_numbered(const struct control_server *server, uint64_t number)
{
	struct background *background = NULL;
	if (number)
		DL_SEARCH_SCALAR(server->backgrounds, background, number, number);
	return background;
}

int handle_attach(struct control_call *call, const Trapbox__Request *request)
{
	struct background *background = background_numbered(call->server, request->attach->command);
	if (!background) {
		report_error("command %lu is not one that runs in the background, or that has lately",
			     request->attach->command);
		return -ESRCH;
	}
	follow(call, background, request->attach->window);
	return 0;
}

void backgrounds_end(struct control_server *server)
{
	while (server->backgrounds) {
		struct background *background = server->backgrounds;
		if (background->link.calls)
			background->link.calls->kind->on_end(background->link.calls);
		serve_followers(background);
		/* These lack room for the rest of the output, so no Exit would be the whole truth. */
		while (background->followers)
			call_fail(background->followers->call, ERROR_KIND(ENDED), -ESHUTDOWN,
				  "the sandbox has ended");
		background_free(background);
	}
}

size_t backgrounds_bytes(const struct control_server *server)
{
	size_t total = 0;
	const struct background *background;
	DL_FOREACH(server->backgrounds, background) {
		const struct connection *link = &background->link;
		total += sizeof(*background) + background->backlog.bytes.capacity +
			 background->backlog.streams.capacity + link->outgoing.capacity +
			 (link->calls ? link->calls->input.capacity : 0);
	}
	return total;
}
