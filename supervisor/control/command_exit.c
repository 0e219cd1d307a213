/* The last word on a command: its status as `run` would give it, why, what it used and what it was denied. */
#include <sys/wait.h>

#include "base/message.h"
#include "emulation/limits/limits.h"
#include "emulation/limits/usage.h"
#include "supervisor/audit/audit.h"
#include "supervisor/audit/event_json.h"
#include "supervisor/control/command.h"
#include "supervisor/policy/limit_options.h"

/* Together with the rest, well within a frame. */
#define MAX_DENIAL_BYTES (256 << 10)

struct exit_builder {
	Trapbox__Exit exit;
	Trapbox__Usage usage;
	struct strings texts; /* that the message points to */
	Trapbox__Denial denials[MAX_DENIALS], *denial_list[MAX_DENIALS];
};

static char *keep(struct exit_builder *builder, char *text)
{
	strings_add_owned(&builder->texts, text);
	return text;
}

static void add_denials(struct exit_builder *builder, const struct denials *denials)
{
	Trapbox__Exit *exit = &builder->exit;
	exit->denials = builder->denial_list;
	size_t bytes = 0;
	for (const struct denial *denial = denials->certain;
	     denial && exit->n_denials < MAX_DENIALS && bytes < MAX_DENIAL_BYTES; denial = denial->hh.next) {
		Trapbox__Denial *item = &builder->denials[exit->n_denials];
		*item = *MESSAGE(Denial, denial, .event = (char *)event_name(denial->kind),
				 .target = bytes_of_text(denial->target), .count = denial->count,
				 .why = keep(builder, text_for_client(denial->why)),
				 .allow_with = keep(builder, text_for_client(denial->flags)));
		bytes += protobuf_c_message_get_packed_size(&item->base);
		exit->denials[exit->n_denials++] = item;
	}
}

static int exit_code_of(const struct command_call *command)
{
	const struct job *job = command->job;
	if (command->end_reason)
		return streq(command->end_reason, "timeout") ? EXIT_TIMEOUT
		       : streq(command->end_reason, "error") ? EXIT_TRAPBOX_ERROR
							     : EXIT_LIMIT;
	if (job->start_error)
		return job->start_error == -ENOENT || job->start_error == -ENOTDIR ? 127 : 126;
	return WIFSIGNALED(job->wait_status) ? 128 + WTERMSIG(job->wait_status)
					     : WEXITSTATUS(job->wait_status);
}

static void report_cause(const struct command_call *command)
{
	const struct job *job = command->job;
	const struct limits *limits = limits_of(job->sandbox);
	const char *reason = command->end_reason;
	if (!reason && job->start_error == -ENOENT && !strchr(command->program, '/'))
		report_error("%s: command not found", command->program);
	else if (!reason && job->start_error)
		report_errno(job->start_error, "cannot run %s", command->program);
	else if (reason && reason != job->end_reason && !streq(reason, "cancelled"))
		notice("the sandbox has ended (%s)", reason);
	else if (reason && streq(reason, "timeout"))
		limit_explain_ending("the command", LIMIT_TIMEOUT, command->timeout_ms);
	else if (reason && streq(reason, "output"))
		limit_explain_ending("the command", LIMIT_OUTPUT, command->max_output);
	else if (reason && streq(reason, "cpu-time"))
		limit_explain_ending("the command", LIMIT_CPU_TIME, job->order.cpu_limit_ms);
	else if (reason && streq(reason, "memory") && job_is_over_own_memory(job))
		limit_explain_ending("the command", LIMIT_MEMORY, job->order.memory_limit);
	else if (reason && streq(reason, "memory"))
		limit_explain_ending("the command", LIMIT_MEMORY, limits->values[LIMIT_MEMORY]);
	else if (reason && streq(reason, "disk"))
		limit_explain_ending("the command", LIMIT_DISK, limits->values[LIMIT_DISK]);
}

static void add_hints(struct exit_builder *builder, const struct command_call *command)
{
	AUTO_STRINGS struct strings hints = {0};
	MESSAGES_TO(&hints);
	if (!command->call->server->view->policy->quiet)
		denials_print_hints(&command->denials);
	builder->exit.hints = keep(builder, lines_for_client(&hints));
}

static void add_words(struct exit_builder *builder, const struct command_call *command)
{
	AUTO_STRINGS struct strings cause = {0};
	MESSAGES_TO(&cause);
	report_cause(command);
	builder->exit.message = keep(builder, lines_for_client(&cause));
	if (status_calls_for_hints(builder->exit.exit_code))
		add_hints(builder, command);
}

static void begin_exit(struct exit_builder *builder, struct command_call *command)
{
	const struct control_server *server = command->call->server;
	builder->texts = (struct strings){0};
	builder->usage = *MESSAGE(Usage, usage, .wall_ms = command->wall_ms, .cpu_ms = command->cpu_ms,
				  .peak_memory_bytes = job_peak_memory(command->job),
				  .output_bytes = command->output_bytes);
	builder->exit = *MESSAGE(Exit, exit, .usage = &builder->usage);
	/* Explaining looks at the host. */
	if (server->state)
		denials_explain(&command->denials, server->view);
	add_denials(builder, &command->denials);
}

void command_send_progress(struct command_call *command)
{
	struct exit_builder builder;
	begin_exit(&builder, command);
	add_hints(&builder, command);
	call_send(command->call, RESPONSE(PROGRESS, progress, &builder.exit));
	strings_free(&builder.texts);
	denials_free(&command->denials);
}

static void fail_to_start(struct control_call *call, int err)
{
	if (err == -EAGAIN)
		call_fail(call, ERROR_KIND(FAILED), err,
			  "the sandbox has no room for another process (--pids)");
	else if (err)
		call_fail(call, ERROR_KIND(FAILED), err, NULL);
	else
		call_fail(call, ERROR_KIND(ENDED), -ESHUTDOWN, "the sandbox has ended");
}

void command_send_exit(struct command_call *command)
{
	const struct job *job = command->job;
	if (!job->pid) {
		fail_to_start(command->call, job->start_error);
		return;
	}
	bool signaled = !command->end_reason && WIFSIGNALED(job->wait_status);
	struct exit_builder builder;
	begin_exit(&builder, command);
	builder.exit.exit_code = exit_code_of(command);
	builder.exit.signal = signaled ? WTERMSIG(job->wait_status) : 0;
	builder.exit.reason = (char *)(command->end_reason ?: signaled ? "signaled" : "exited");
	builder.exit.input_read = command->input.written;
	builder.exit.drops_output = command->drops_output && !command->end_reason;
	add_words(&builder, command);
	call_finish(command->call, RESPONSE(EXIT, exit, &builder.exit));
	strings_free(&builder.texts);
}
