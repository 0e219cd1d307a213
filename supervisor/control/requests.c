/* Decodes a frame, holds it to the rules of the protocol, and hands it to its handler or to its open call. */
#include "base/message.h"
#include "emulation/core/idle.h"
#include "emulation/limits/stall.h"
#include "emulation/process/pause.h"
#include "supervisor/cells/cells.h"
#include "supervisor/control/handlers.h"

#define MAX_ATTEMPTS 4

enum request_trait {
	REACHES_HOST = 1,   /* and so is refused by a server that has no state */
	MAY_STALL = 2,      /* for as long as a guest's files make it */
	SEES_FILES = 4,     /* with all that the host has changed until now */
	FREES_SPACE = 8,    /* but needs a little first */
	NEEDS_RUNNING = 16, /* and so is refused during a pause */
};

static const struct request_type {
	Trapbox__Request__BodyCase body;
	unsigned traits;
	request_handler *handle;
} request_types[] = {
	{TRAPBOX__REQUEST__BODY_HELLO, 0, handle_hello},
	{TRAPBOX__REQUEST__BODY_STATUS, 0, handle_status},
	{TRAPBOX__REQUEST__BODY_STOP, 0, handle_stop},
	{TRAPBOX__REQUEST__BODY_WATCH, 0, handle_watch},
	{TRAPBOX__REQUEST__BODY_UPDATE, SEES_FILES | MAY_STALL, handle_update},
	{TRAPBOX__REQUEST__BODY_EXEC, NEEDS_RUNNING | SEES_FILES, handle_exec},
	{TRAPBOX__REQUEST__BODY_PAUSE, 0, handle_pause},
	{TRAPBOX__REQUEST__BODY_RESUME, 0, handle_resume},
	{TRAPBOX__REQUEST__BODY_ATTACH, 0, handle_attach},
	{TRAPBOX__REQUEST__BODY_LIST_COMMANDS, 0, handle_list_commands},
	{TRAPBOX__REQUEST__BODY_KILL, 0, handle_kill},
	{TRAPBOX__REQUEST__BODY_WATCH_FOLDER, SEES_FILES, handle_watch_folder},
	{TRAPBOX__REQUEST__BODY_COPY, 0, handle_copy},
	{TRAPBOX__REQUEST__BODY_READ_FILE, SEES_FILES | MAY_STALL, handle_read_file},
	{TRAPBOX__REQUEST__BODY_WRITE_FILE, NEEDS_RUNNING | SEES_FILES | MAY_STALL, handle_write_file},
	{TRAPBOX__REQUEST__BODY_LIST, SEES_FILES | MAY_STALL, handle_list},
	{TRAPBOX__REQUEST__BODY_STAT, SEES_FILES, handle_stat},
	{TRAPBOX__REQUEST__BODY_MAKE_FOLDER, NEEDS_RUNNING | SEES_FILES, handle_make_folder},
	{TRAPBOX__REQUEST__BODY_REMOVE, NEEDS_RUNNING | SEES_FILES | MAY_STALL, handle_remove},
	{TRAPBOX__REQUEST__BODY_RENAME, NEEDS_RUNNING | SEES_FILES | MAY_STALL, handle_rename},
	{TRAPBOX__REQUEST__BODY_MAKE_LINK, NEEDS_RUNNING | SEES_FILES, handle_make_link},
	{TRAPBOX__REQUEST__BODY_SET_ATTRIBUTES, NEEDS_RUNNING | SEES_FILES | MAY_STALL,
	 handle_set_attributes},
	{TRAPBOX__REQUEST__BODY_DIFF, SEES_FILES | REACHES_HOST | MAY_STALL, handle_diff},
	{TRAPBOX__REQUEST__BODY_APPLY, FREES_SPACE | REACHES_HOST | MAY_STALL, handle_apply},
	{TRAPBOX__REQUEST__BODY_HOLD, FREES_SPACE | REACHES_HOST | MAY_STALL, handle_hold},
	{TRAPBOX__REQUEST__BODY_REVERT, NEEDS_RUNNING | FREES_SPACE | REACHES_HOST | MAY_STALL,
	 handle_revert},
	{TRAPBOX__REQUEST__BODY_SNAPSHOT, REACHES_HOST | MAY_STALL, handle_snapshot},
	{TRAPBOX__REQUEST__BODY_RESTORE, NEEDS_RUNNING | FREES_SPACE | REACHES_HOST | MAY_STALL,
	 handle_restore},
	{TRAPBOX__REQUEST__BODY_LIST_SNAPSHOTS, REACHES_HOST | MAY_STALL, handle_list_snapshots},
	{TRAPBOX__REQUEST__BODY_REMOVE_SNAPSHOT, REACHES_HOST | MAY_STALL, handle_remove_snapshot},
	{TRAPBOX__REQUEST__BODY_RUN_CODE, NEEDS_RUNNING, handle_run_code},
	{TRAPBOX__REQUEST__BODY_OPEN_CONTEXT, NEEDS_RUNNING, handle_open_context},
	{TRAPBOX__REQUEST__BODY_RESET_CONTEXT, 0, handle_reset_context},
	{TRAPBOX__REQUEST__BODY_REMOVE_CONTEXT, 0, handle_remove_context},
	{TRAPBOX__REQUEST__BODY_LIST_CONTEXTS, 0, handle_list_contexts},
};

static const struct request_type *type_of(const Trapbox__Request *request)
{
	for (size_t i = 0; i < ARRAY_SIZE(request_types); i++)
		if (request_types[i].body == request->body_case)
			return &request_types[i];
	return NULL;
}

static bool is_for_open_call(const Trapbox__Request *request)
{
	return request->body_case >= TRAPBOX__REQUEST__BODY_INPUT &&
	       request->body_case <= TRAPBOX__REQUEST__BODY_LEAVE;
}

static void catch_up_with_host(struct sandbox *sandbox)
{
	vfs_tidy(&sandbox->vfs);
	CALL_HOOKS(request_begin, sandbox);
	vfs_catch_up(&sandbox->vfs);
}

static void pass_to_call(struct control_call *call, const Trapbox__Request *request)
{
	/* To a shell or an interpreter, input is the next command. */
	if (request->body_case == TRAPBOX__REQUEST__BODY_INPUT && call->server->commands)
		catch_up_with_host(call->server->sandbox);
	if (request->body_case == TRAPBOX__REQUEST__BODY_INPUT)
		call_add_input(call, request->input);
	else if (request->body_case == TRAPBOX__REQUEST__BODY_CREDIT)
		call_add_credit(call, request->credit->bytes);
	else if (request->body_case == TRAPBOX__REQUEST__BODY_CANCEL)
		call_cancel(call);
	else if (call->kind->on_request)
		call->kind->on_request(call, request);
}

static int handle(struct control_call *call, const struct request_type *type, const Trapbox__Request *request)
{
	if (!(type->traits & MAY_STALL))
		return type->handle(call, request);
	int err = stall_guard_begin(call->server->sandbox);
	if (err)
		return report_errno(err, "cannot make a timer");
	err = type->handle(call, request);
	stall_guard_end();
	return err;
}

static void run_handler(struct control_call *call, const struct request_type *type,
			const Trapbox__Request *request)
{
	struct vfs *vfs = &call->server->sandbox->vfs;
	AUTO_STRINGS struct strings reported = {0};
	MESSAGES_TO(&reported);
	idle_note_request(call->server->sandbox);
	current_request.caller = 0;
	if (type->traits & SEES_FILES)
		catch_up_with_host(call->server->sandbox);
	const struct state *state = call->server->state;
	if ((type->traits & FREES_SPACE) && state->lifetime == STATE_KEPT && !call->server->sandbox->parent)
		sandbox_folder_tend_reserve(state->sandbox_fd);
	int err = -ESTALE;
	for (int attempt = 0; err == -ESTALE && attempt < MAX_ATTEMPTS; attempt++) {
		strings_free(&reported);
		vfs_tidy(vfs);
		err = handle(call, type, request);
	}
	if (!err)
		return;
	AUTO_FREE char *message = lines_for_client(&reported);
	call_fail(call, call->error_kind, err, message);
}

/* Every body is a message, so any member of the union leads to it. */
static bool has_unknown_fields(const Trapbox__Request *request)
{
	return request->base.n_unknown_fields || ((const ProtobufCMessage *)request->hello)->n_unknown_fields;
}

/* A child's server has a store for snapshots, but the host's paths are not its client's. */
static bool can_serve(const struct connection *connection, const struct request_type *type)
{
	const struct control_server *server = connection->server;
	if (type->body == TRAPBOX__REQUEST__BODY_APPLY || type->body == TRAPBOX__REQUEST__BODY_HOLD ||
	    type->body == TRAPBOX__REQUEST__BODY_UPDATE || type->body == TRAPBOX__REQUEST__BODY_COPY)
		return connection->number_at_door != NO_CLIENT;
	if (type->body == TRAPBOX__REQUEST__BODY_DIFF)
		return server->state && !server->sandbox->parent;
	return !(type->traits & REACHES_HOST) || server->state;
}

static void open_call(struct connection *connection, const Trapbox__Request *request)
{
	const struct request_type *type = type_of(request);
	bool is_hello = request->body_case == TRAPBOX__REQUEST__BODY_HELLO;
	/* A field that is not known may be a limit, so it is not passed over. */
	if (!type || (!is_hello && has_unknown_fields(request)))
		connection_fail(connection, request->id, ERROR_KIND(UNSUPPORTED), -ENOSYS,
				"trapbox " TRAPBOX_VERSION " does not know this request, or a field of it");
	else if (is_hello == connection->is_greeted)
		connection_fail(connection, request->id, ERROR_KIND(BAD_REQUEST), -EINVAL, HELLO_COMES_FIRST);
	else if (HASH_COUNT(connection->calls) >= CONTROL_MAX_CALLS)
		connection_fail(connection, request->id, ERROR_KIND(FAILED), -EAGAIN,
				"too many calls are open on this connection");
	else if (!can_serve(connection, type))
		connection_fail(connection, request->id, ERROR_KIND(UNSUPPORTED), -ENOTSUP,
				"this request is not served for a sandbox inside another");
	else if ((type->traits & NEEDS_RUNNING) && connection->role < CONNECTION_BACKGROUND &&
		 sandbox_is_paused(connection->server->sandbox))
		connection_fail(connection, request->id, ERROR_KIND(FAILED), -EBUSY,
				"the sandbox is paused; resume it first");
	else
		run_handler(call_new(connection, request->id), type, request);
}

/* The door of a trapbox inside a sandbox is its own, and so is each copy. */
static bool is_about_copy(const struct connection *connection, const Trapbox__Request *request)
{
	struct control_call *call;
	HASH_FIND(hh, connection->calls, &request->id, sizeof(request->id), call);
	return request->body_case == TRAPBOX__REQUEST__BODY_COPY || (call && call->id);
}

void requests_take_frame(struct connection *connection, const uint8_t *bytes, size_t size)
{
	AUTO_MESSAGE Trapbox__Request *request = trapbox__request__unpack(NULL, size, bytes);
	if (!request) {
		connection_fail(connection, 0, ERROR_KIND(BAD_FRAME), -EBADMSG, FRAME_NOT_A_REQUEST);
		return;
	}
	const struct request_relay *relay = connection->server->relay;
	if (relay && connection->is_greeted && request->body_case != TRAPBOX__REQUEST__BODY_HELLO &&
	    request->body_case != TRAPBOX__REQUEST__BODY_STOP &&
	    request->body_case != TRAPBOX__REQUEST__BODY_UPDATE && !is_about_copy(connection, request))
		relay->take(connection, request);
	else
		requests_take(connection, request);
	/* Afterwards, since an apply can take longer than the idle timeout. */
	if (request->body_case != TRAPBOX__REQUEST__BODY_STATUS &&
	    !(request->body_case == TRAPBOX__REQUEST__BODY_HELLO && request->hello->is_brief))
		server_note_use(connection->server);
	if (is_for_door(request) && connection->number_at_door != NO_CLIENT)
		door_end_request(connection->server, connection->number_at_door);
}

void requests_take(struct connection *connection, const Trapbox__Request *request)
{
	struct control_call *call;
	HASH_FIND(hh, connection->calls, &request->id, sizeof(request->id), call);
	if (is_for_open_call(request)) {
		if (call)
			pass_to_call(call, request);
	} else if (call || !request->id) {
		connection_fail(connection, 0, ERROR_KIND(BAD_REQUEST), -EINVAL,
				"a new call needs an id that is not 0 and not in use");
	} else {
		open_call(connection, request);
	}
}
