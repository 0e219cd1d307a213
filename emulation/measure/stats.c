#include "emulation/measure/stats.h"

#include "base/clock.h"
#include "base/files.h"
#include "emulation/core/events.h"
#include "emulation/core/sandbox.h"
#include "guest/name_cache.h"

struct process_stats {
	uint64_t loader_entry; /* where its last exec began */
};

struct task_stats {
	struct call_stats *row; /* of its call, which a handler may change */
	uint64_t start_ns;
	char *path; /* the first that its call has walked, or NULL */
};

PROCESS_STATE(process_stats, process_stats, stats_part)
TASK_STATE(task_stats, task_stats, stats_part)

void stats_note_entry(struct process *process, uint64_t address)
{
	process_stats(process)->loader_entry = address;
}

static char *program_of(const struct process *process)
{
	if (!process->program)
		return xstrdup("trapbox");
	AUTO_BUFFER struct buffer path = {0};
	vfs_path(process->program, &path);
	return xstrndup(buffer_text(&path), MAX_COST_NAME);
}

void stats_note_unserved(const struct process *process, const char *reason)
{
	struct stats *stats = stats_of(process->sandbox);
	if (!stats || stats->unserved_count == MAX_UNSERVED)
		return;
	AUTO_FREE char *program = program_of(process);
	for (size_t i = 0; i < stats->unserved_count; i++)
		if (streq(stats->unserved[i].program, program) && streq(stats->unserved[i].reason, reason))
			return;
	stats->unserved[stats->unserved_count++] = (struct unserved){TAKE(program), reason};
}

void stats_start(struct sandbox *sandbox)
{
	STATE_SLOT(sandbox, stats_part) = NEW(struct stats);
}

static void destroy(struct sandbox *sandbox)
{
	AUTO_FREE struct stats *stats = TAKE(STATE_SLOT(sandbox, stats_part));
	if (!stats)
		return;
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		histogram_free(&stats->by_number[number].service_ns);
	histogram_free(&stats->unknown.service_ns);
	histogram_free(&stats->own.service_ns);
	costs_free(&stats->paths);
	costs_free(&stats->programs);
	for (size_t i = 0; i < stats->unserved_count; i++)
		free(stats->unserved[i].program);
}

static bool comes_from_loader(const struct call *call)
{
	const struct sandbox *sandbox = sandbox_of(call);
	const struct process *process = call->task->process;
	/* Init, and the command until its first exec, run nothing else. */
	if (!process_stats(process)->loader_entry &&
	    (process->pid == sandbox->init_pid || process->pid == sandbox->command_pid))
		return true;
	return call->address - (sandbox->loader.address ?: process_stats(process)->loader_entry) <
	       sandbox->loader.bytes;
}

static bool is_own(const struct call *call)
{
	/* Opens from there are made on the program's behalf. */
	return call->address && call->number != SYS_openat && call->number != SYS_open &&
	       comes_from_loader(call);
}

static struct call_stats *row_of_number(struct stats *stats, int number)
{
	return syscall_entry(number)->name ? &stats->by_number[number] : &stats->unknown;
}

static struct call_stats *row_of(const struct call *call)
{
	struct stats *stats = stats_of(sandbox_of(call));
	return is_own(call) ? &stats->own : row_of_number(stats, call->number);
}

void stats_note_pass(const struct call *call, bool trapped)
{
	if (call->number == SYS_gettid && call->args[0] == GETTID_TELLS_OF_HIT)
		row_of_number(stats_of(sandbox_of(call)), arg_int(call, 1))->cached++;
	else if (trapped)
		row_of(call)->trapped++;
	else
		row_of(call)->passed++;
}

static void begin_call(const struct call *call)
{
	if (stats_of(sandbox_of(call)) && !call->is_repeated)
		*task_stats(call->task) =
			(struct task_stats){.row = row_of(call), .start_ns = monotonic_ns()};
}

/* With no file at its end, it is taken as it is spelled. */
static char *path_of(const struct walk_outcome *outcome)
{
	AUTO_BUFFER struct buffer path = {0};
	if (outcome->node) {
		vfs_path(outcome->node, &path);
		return buffer_take(&path);
	}
	vfs_path(*outcome->path == '/' ? outcome->walk->root : outcome->walk->start, &path);
	buffer_printf(&path, "/%s", outcome->path);
	return path_normalize(path.data);
}

static int note_walk(struct task *task, const struct walk_outcome *outcome)
{
	struct task_stats *current = task_stats(task);
	if (!current->row || current->path)
		return 0;
	uint64_t before_ns = monotonic_ns();
	current->path = path_of(outcome);
	current->start_ns += monotonic_ns() - before_ns; /* the handler is not to blame for this */
	return 0;
}

static void end_call(const struct call *call, struct verdict verdict)
{
	struct call_stats *row = TAKE(task_stats(call->task)->row);
	if (!row)
		return;
	uint64_t ns = monotonic_ns() - task_stats(call->task)->start_ns;
	AUTO_FREE char *path = TAKE(task_stats(call->task)->path);
	struct stats *stats = stats_of(sandbox_of(call));
	/* In these two cases the guest makes the same call again, and it counts then. */
	if (call->task->retrace == RETRACE_WANTED || (call->comes_again && verdict.kind == VERDICT_RESULT))
		row = &stats->own;
	row->trapped++;
	row->total_ns += ns;
	histogram_add(&row->service_ns, ns);
	if (row == &stats->own)
		return;
	AUTO_FREE char *program = program_of(call->task->process);
	costs_add(&stats->programs, program, ns);
	if (path)
		costs_add(&stats->paths, path, ns);
}

struct part stats_part = {
	.process_bytes = sizeof(struct process_stats),
	.task_bytes = sizeof(struct task_stats),
	.hooks.sandbox_destroy = destroy,
	.hooks.call_begin = begin_call,
	.hooks.path_walked = note_walk,
	.hooks.call_end = end_call,
};
