/* Listing a sandbox's commands, and killing them or what they have left. */
#include "base/message.h"
#include "supervisor/control/command.h"
#include "supervisor/control/handlers.h"
#include "supervisor/control/processes/background.h"

/* It still is during the short wait for the output of what it has left. */
static bool is_running(const struct job *job)
{
	return job->owner && !CONTAINER_OF(job->owner, struct command_call, owner)->has_ended;
}

struct listed {
	uint64_t number;
	const struct job *job; /* NULL once it has no process */
};

static int by_number(const void *a, const void *b)
{
	const uint64_t first = ((const struct listed *)a)->number,
		       second = ((const struct listed *)b)->number;
	return (first > second) - (first < second);
}

static void tell_of(struct control_call *call, struct listed item)
{
	const struct background *background = background_numbered(call->server, item.number);
	const struct job *job = item.job;
	const struct strings *title = job ? &job->title : &background->title;
	AUTO_FREE ProtobufCBinaryData *arguments = bytes_of_strings(title->items, title->count);
	call_send(call, RESPONSE(COMMAND, command,
				 MESSAGE(CommandInfo, command_info, .command = item.number,
					 .pid = job ? job->pid : background->pid, .n_arguments = title->count,
					 .arguments = arguments, .running = job && !job->first_has_ended,
					 .background = background != NULL,
					 .processes = job ? job->process_count : 0)));
}

int handle_list_commands(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	AUTO_FREE struct listed *items = NULL;
	size_t count = 0;
	FOR_EACH_JOB(job, call->server->sandbox)
		if (job->process_count && !job->is_interpreter)
			APPEND(items, count) = (struct listed){job->number, job};
	const size_t with_processes = count;
	const struct background *background;
	DL_FOREACH(call->server->backgrounds, background) {
		const struct listed item = {.number = background->number};
		if (item.number &&
		    !(with_processes && bsearch(&item, items, with_processes, sizeof(item), by_number)))
			APPEND(items, count) = item;
	}
	if (count)
		qsort(items, count, sizeof(*items), by_number);
	for (size_t i = 0; i < count; i++)
		tell_of(call, items[i]);
	return call_done(call);
}

static bool all_have_gone(struct control_call *call)
{
	return !jobs_are_dying(call->server->sandbox);
}

static int finish_kill(struct control_call *call, const struct call_wait *wait)
{
	return call_finish(call, RESPONSE(KILLED, killed, MESSAGE(Killed, killed, .processes = wait->count)));
}

int handle_kill(struct control_call *call, const Trapbox__Request *request)
{
	const Trapbox__Kill *asked = request->kill;
	struct sandbox *sandbox = call->server->sandbox;
	if (asked->command > jobs_of(sandbox)->last_number) {
		report_error("there has been no command %lu", asked->command);
		return -ESRCH;
	}
	uint32_t count = 0;
	FOR_EACH_JOB(job, sandbox) {
		const bool is_meant =
			asked->command ? job->number == asked->command : asked->running || !is_running(job);
		if (is_meant && !job->is_interpreter && (job->process_count || !job->first_has_ended)) {
			count += job->process_count;
			job_kill(job, "cancelled");
		}
	}
	return call_wait_until(call, (struct call_wait){all_have_gone, finish_kill, .count = count});
}
