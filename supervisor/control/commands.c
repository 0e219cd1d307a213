/* The Exec request: from its checks to the end of its job. */
#include <signal.h>

#include "base/clock.h"
#include "base/message.h"
#include "emulation/limits/limits.h"
#include "emulation/limits/usage.h"
#include "supervisor/control/command.h"
#include "supervisor/control/guest_paths.h"
#include "supervisor/control/handlers.h"
#include "supervisor/control/processes/user.h"
#include "vfs/fs/overlay/overlay.h"

/* Each is compared with all the others. */
#define MAX_VARIABLES 4096
/* Short, since what is left goes on anyway, and a server that was started with & never ends. */
#define LEFTOVER_WAIT_MS 100

static void on_start(struct job_owner *owner)
{
	struct command_call *command = CONTAINER_OF(owner, struct command_call, owner);
	const struct job *job = command->job;
	call_send(command->call,
		  RESPONSE(STARTED, started,
			   MESSAGE(Started, started, .pid = job->pid, .command = job->number)));
	streams_pump(command);
}

static void note_time(struct command_call *command)
{
	if (command->has_ended)
		return;
	command->wall_ms = monotonic_ms() - command->started_ms;
	command->cpu_ms = job_cpu_ns(command->job) / 1000000;
}

void command_note_end(struct command_call *command)
{
	const struct job *job = command->job;
	struct sandbox *sandbox = job->sandbox;
	bool died_with_sandbox = sandbox->ended && (!job->first_has_ended || job->wait_status == SIGKILL);
	note_time(command);
	command->has_ended = true;
	command->end_reason = job->end_reason ?: died_with_sandbox ? sandbox->end_reason ?: "error" : NULL;
	timer_disarm(sandbox->reactor, &command->deadline);
	timer_disarm(sandbox->reactor, &command->leftovers.timer);
	streams_note_end(command);
	const struct state *state = command->call->server->state;
	if (state && !sandbox->ended)
		overlays_end_command(&sandbox->vfs, state->changes, true);
}

static void stop_waiting(struct leftover_wait *wait)
{
	struct command_call *command = CONTAINER_OF(wait, struct command_call, leftovers);
	command_note_end(command);
	streams_pump(command);
}

static void on_job_end(struct job_owner *owner)
{
	struct command_call *command = CONTAINER_OF(owner, struct command_call, owner);
	struct job *job = command->job;
	if (job->process_count && !job->sandbox->ended) {
		command->late_bytes = 0;
		command->leftovers = (struct leftover_wait){job->sandbox, job, command->input.pipe.id,
							    .over = stop_waiting};
		streams_name_outputs(command, &command->leftovers);
		leftover_wait_start(&command->leftovers, LEFTOVER_WAIT_MS, &command->deadline);
	} else {
		command_note_end(command);
	}
	streams_pump(command);
}

static void on_deadline(struct timer *timer)
{
	limit_end_job(CONTAINER_OF(timer, struct command_call, deadline)->job, LIMIT_TIMEOUT);
}

static void on_input(struct control_call *call)
{
	input_feed(&((struct command_call *)call->data)->input);
}

static void on_room(struct control_call *call)
{
	streams_pump(call->data);
}

static void send_signal(struct job *job, const Trapbox__Signal *signal)
{
	job->round_ends_with_first |= signal->leaves_nothing;
	if (signal->target == TRAPBOX__SIGNAL__TARGET__GROUP)
		leftovers_note_signal(job->sandbox, job->pid, (int)signal->number);
	if (signal->number < NSIG && (unsigned)signal->target <= JOB_LATEST_ROUND)
		job_signal(job, (int)signal->number, (enum job_target)signal->target);
}

static void on_request(struct control_call *call, const Trapbox__Request *request)
{
	struct command_call *command = call->data;
	if (request->body_case == TRAPBOX__REQUEST__BODY_RESIZE) {
		streams_resize(command, request->resize);
	} else if (request->body_case == TRAPBOX__REQUEST__BODY_SIGNAL) {
		send_signal(command->job, request->signal);
	} else if (request->body_case == TRAPBOX__REQUEST__BODY_FILE_ANSWER) {
		streams_take_answer(command, request->file_answer);
		streams_pump(command);
	} else if (request->body_case == TRAPBOX__REQUEST__BODY_CLOSE_OUTPUT) {
		streams_close_output(command,
				     request->close_output->stream == TRAPBOX__OUTPUT__STREAM__STDERR);
		streams_pump(command);
	} else if (request->body_case == TRAPBOX__REQUEST__BODY_PROGRESS) {
		note_time(command);
		command_send_progress(command);
		job_begin_round(command->job);
	}
}

static void cancel(struct control_call *call)
{
	struct command_call *command = call->data;
	job_kill(command->job, "cancelled");
	if (command->has_ended && !command->end_reason)
		command->end_reason = "cancelled";
	streams_drop_output(command);
	streams_pump(command);
}

/* There will be no more credit, so what has found no room is lost, and the Exit has to say so. */
static void on_sandbox_end(struct control_call *call)
{
	struct command_call *command = call->data;
	if (!command->has_ended)
		command_note_end(command);
	if (!command->end_reason && streams_have_unsent_output(command))
		command->end_reason = call->server->end_reason;
	streams_drop_output(command);
	command_send_exit(command);
}

static void release(struct control_call *call)
{
	AUTO_FREE struct command_call *command = call->data;
	if (command->job && !command->has_ended)
		job_kill(command->job, "cancelled");
	if (command->job)
		job_let_go(command->job);
	timer_disarm(call->server->sandbox->reactor, &command->deadline);
	timer_disarm(call->server->sandbox->reactor, &command->leftovers.timer);
	streams_close(command);
	denials_free(&command->denials);
	free(command->program);
	DL_DELETE(call->server->commands, command);
}

static int add_variables(const Trapbox__Exec *exec, struct strings *environment)
{
	if (exec->n_environment > MAX_VARIABLES)
		return report_error("a command takes at most %d variables", MAX_VARIABLES);
	for (size_t i = 0; i < exec->n_environment; i++) {
		AUTO_FREE char *assignment = text_of_bytes(exec->environment[i]);
		if (!assignment || *assignment == '=' || !strchr(assignment, '='))
			return report_error("a variable is NAME=VALUE, with no NUL in it");
		environment_assign(environment, TAKE(assignment));
	}
	return 0;
}

static int find_folder(struct control_server *server, ProtobufCBinaryData given, struct job_order *order)
{
	struct guest_path path;
	struct vfs_node *node;
	int err = guest_path_begin(&path, server, given.len ? given : bytes_of_text(server->view->start));
	if (err)
		return err;
	const struct job_user *user = &order->user;
	if (user->is_given)
		path.user = (struct vfs_user){user->uid, user->gid, user->groups, user->group_count,
					      .privileged = !user->uid};
	err = vfs_walk(&path.walk, path.text, true, &node);
	err = err ?: vfs_is_dir(node) ? vfs_permission(node, &path.user, X_OK) : -ENOTDIR;
	order->folder = xstrdup(path.text);
	return err ? report_errno(err, "cannot start in %s", path.text) : 0;
}

static int make_order(struct control_server *server, const Trapbox__Exec *exec, struct job_order *order)
{
	if (!exec->n_arguments)
		return report_error("no command to run");
	if (strings_of_bytes(&order->arguments, exec->arguments, exec->n_arguments))
		return report_error("an argument has a NUL in it");
	for (size_t i = 0; i < server->view->environment.count; i++)
		strings_add(&order->environment, server->view->environment.items[i]);
	order->cpu_limit_ms = exec->cpu_time_ms;
	order->memory_limit = exec->memory_bytes;
	order->leaves_nothing = exec->leaves_nothing;
	const int err = exec->user && *exec->user ? order_take_user(order, server, exec->user) : 0;
	return err ?: add_variables(exec, &order->environment) ?: find_folder(server, exec->workdir, order);
}

/* A client with no rights on the host cannot lift the policy's limit either. */
static uint64_t output_limit(const struct control_server *server, uint64_t asked)
{
	uint64_t by_policy = limits_of(server->sandbox)->values[LIMIT_OUTPUT] ?: UINT64_MAX;
	return !asked ? by_policy : server->state ? asked : MIN(asked, by_policy);
}

int handle_exec(struct control_call *call, const Trapbox__Request *request)
{
	static const struct call_kind kind = {on_input, on_room, on_request, cancel, on_sandbox_end, release};
	const Trapbox__Exec *exec = request->exec;
	struct control_server *server = call->server;
	if (exec->background)
		return handle_background(call, request);
	CLEANUP(job_order_free) struct job_order order = {.fds = {-1, -1, -1}};
	int err = make_order(server, exec, &order);
	if (err)
		return err;
	struct command_call *command = call->data = NEW(struct command_call);
	*command = (struct command_call){
		.call = call,
		.owner = {on_start, on_job_end},
		.program = xstrndup(order.arguments.items[0], PATH_MAX),
		.deadline.fire = on_deadline,
		.started_ms = monotonic_ms(),
		.timeout_ms = MIN(exec->timeout_ms, INT64_MAX),
		.max_output = output_limit(server, exec->max_output),
	};
	DL_APPEND(server->commands, command);
	call->kind = &kind;
	call->takes_input = exec->stdin || exec->terminal;
	call_set_window(call, exec->window);
	err = streams_open(command, exec, &order);
	if (err)
		return report_errno(err, "cannot give the command its %s", exec->terminal ? "pty" : "pipes");
	command->job = job_start(server->sandbox, &order, &command->owner);
	command->job->is_interpreter = call->connection->role == CONNECTION_INTERPRETER;
	if (command->timeout_ms)
		timer_arm(server->sandbox->reactor, &command->deadline, command->timeout_ms);
	return 0;
}

void commands_hear(struct control_server *server, const struct event *event, const struct job *job)
{
	struct command_call *command;
	DL_SEARCH_SCALAR(server->commands, command, job, job);
	if (command)
		denials_add(&command->denials, event);
}
