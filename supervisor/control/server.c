/* The server's life, and the requests that are about the sandbox as a whole. */
#include "base/clock.h"
#include "base/message.h"
#include "emulation/limits/usage.h"
#include "emulation/process/jobs.h"
#include "emulation/process/pause.h"
#include "supervisor/cells/cells.h"
#include "supervisor/control/handlers.h"
#include "supervisor/control/leftovers.h"
#include "supervisor/update/ports.h"
#include "vfs/core/quota.h"

struct control_server *control_open(struct sandbox *sandbox, struct view *view, struct state *state)
{
	struct control_server *server = NEW(struct control_server);
	server->sandbox = sandbox;
	server->view = view;
	server->state = state;
	server->door_wait.fd = -1;
	jobs_enable(sandbox);
	control_set_idle_timeout(server, view->policy);
	return server;
}

static int welcome(struct control_call *call, const struct strings *notices, bool gives_variables)
{
	const struct view *view = call->server->view;
	const struct state *state = call->server->state;
	AUTO_STRINGS struct strings lines = {0};
	for (size_t i = 0; i < notices->count; i++)
		strings_add_owned(&lines, text_for_client(notices->items[i]));
	AUTO_STRINGS struct strings written = {0};
	FOR_EACH_ENTRY(entry, view)
		if (entry->kind == VIEW_WRITE_THROUGH)
			strings_add(&written, entry->host);
	AUTO_FREE ProtobufCBinaryData *write_through = bytes_of_strings(written.items, written.count);
	AUTO_PORT_LIST struct port_list ports = port_list_of(call->server->sandbox);
	const Trapbox__Policy *policy = view->policy;
	AUTO_FREE ProtobufCBinaryData *variables = bytes_of_strings(policy->env, policy->n_env);
	AUTO_FREE char *socket = state && state->name ? xprintf("%s/sandboxes/%s/" CONTROL_SOCKET_NAME,
								state->directory.path, state->name)
						      : NULL;
	call->connection->is_greeted = true;
	return call_finish(
		call,
		RESPONSE(WELCOME, welcome,
			 MESSAGE(Welcome, welcome, .version = CONTROL_VERSION,
				 .trapbox_version = TRAPBOX_VERSION, .input_window = INPUT_WINDOW_BYTES,
				 .workdir = bytes_of_text(view->start),
				 .workspace = bytes_of_text(view->workspace),
				 .image = bytes_of_text(view->policy->image),
				 .home = bytes_of_text(view->home), .name = state ? state->name : NULL,
				 .n_notices = lines.count, .notices = lines.items,
				 .max_output = limits_of(call->server->sandbox)->values[LIMIT_OUTPUT],
				 .n_write_through = written.count, .write_through = write_through,
				 .n_published = ports.count, .published = ports.items,
				 .run = state ? state->run_name : NULL, .n_metadata = policy->n_metadata,
				 .metadata = policy->metadata, .socket = bytes_of_text(socket),
				 .n_variables = gives_variables ? policy->n_env : 0,
				 .variables = variables)));
}

void control_welcome(struct connection *connection, uint64_t id, const struct strings *notices)
{
	welcome(call_new(connection, id), notices, false);
}

int handle_hello(struct control_call *call, const Trapbox__Request *request)
{
	const Trapbox__Hello *hello = request->hello;
	call->error_kind = ERROR_KIND(UNSUPPORTED);
	int err = hello_check_version(hello);
	if (err)
		return err;
	call->error_kind = ERROR_KIND(BAD_POLICY);
	if (*hello->policy || *hello->defaults || hello->policy_file.len || hello->owner_pid ||
	    hello->detach || *hello->connect)
		return report_error("the sandbox is running already, and its policy cannot change");
	return welcome(call, &(struct strings){0}, hello->is_copy);
}

int handle_status(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	struct sandbox *sandbox = call->server->sandbox;
	const struct cpu_time cpu = sandbox_cpu_time(sandbox);
	const struct memory_view memory = sandbox_memory(sandbox);
	struct vfs *vfs = &sandbox->vfs;
	Trapbox__Status *status = MESSAGE(
		Status, status, .pid = sandbox->owner ?: getpid(), .uptime_ms = sandbox_uptime_ms(sandbox),
		.cpu_ms = cpu.user_ms + cpu.system_ms, .memory_bytes = memory.private + memory.shared,
		.disk_bytes = vfs->quota ? quota_measure_disk(vfs) : quota_measure_stores(vfs),
		.memory_limit = limits_of(sandbox)->values[LIMIT_MEMORY],
		.paused = sandbox_is_paused(sandbox));
	const struct job *job;
	DL_FOREACH(jobs_of(sandbox)->all, job) {
		status->commands += !job->first_has_ended;
		status->processes += job->process_count;
	}
	return call_finish(call, RESPONSE(STATUS, status, status));
}

/* It is answered by control_close(), when the sandbox's lock has been given up. */
static void stay_open(struct control_call *call UNUSED)
{
}

int handle_stop(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	static const struct call_kind kind = {.cancel = stay_open, .on_end = stay_open};
	call->kind = &kind;
	sandbox_end_for(call->server->sandbox, "stopped", 0);
	return 0;
}

void control_hear(struct control_server *server, const struct event *event)
{
	const struct sandbox *sandbox = server->sandbox;
	if (!sandbox)
		return;
	/* A limit that refuses something does so in the call at hand. */
	bool is_refusal = event->kind == EVENT_LIMIT && !event->pid && !sandbox->ended;
	const struct task *task = task_find(sandbox, is_refusal ? current_request.caller : event->pid);
	const struct job *job = task ? task->process->job : NULL;
	if (job && event->denied)
		commands_hear(server, event, job);
	watches_hear(server, event, job ? job->number : 0);
}

static void end_calls(struct connection *connection, const char *message)
{
	struct control_call *call, *next;
	HASH_ITER(hh, connection->calls, call, next) {
		if (call->kind->on_end)
			call->kind->on_end(call);
		else
			call_fail(call, ERROR_KIND(ENDED), -ESHUTDOWN, message);
	}
}

void control_end(struct control_server *server)
{
	server->end_reason = server->sandbox->end_reason ?: "error";
	reactor_cancel(server->sandbox->reactor, &server->door_wait);
	backgrounds_end(server);
	AUTO_FREE char *message = xprintf("the sandbox has ended (%s)", server->end_reason);
	contexts_end(server);
	struct connection *connection;
	DL_FOREACH(server->connections, connection) {
		end_calls(connection, message);
		connection_leave_reactor(connection);
	}
	leftovers_close(server);
	timer_disarm(server->sandbox->reactor, &server->idle_timer);
	server->sandbox = NULL;
}

void control_close(struct control_server *server, int exit_status, int patience_ms)
{
	const uint64_t deadline_ms = monotonic_ms() + patience_ms;
	while (server->connections) {
		struct connection *connection = server->connections;
		while (connection->calls)
			call_done(connection->calls);
		connection_send(connection,
				RESPONSE(ENDED, ended,
					 MESSAGE(Ended, ended, .reason = (char *)server->end_reason,
						 .exit_code = exit_status)));
		connection_finish(connection, deadline_ms);
	}
	free(server);
}
