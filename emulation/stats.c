#include "emulation/stats.h"

#include "base/clock.h"
#include "emulation/fast/courier.h"
#include "emulation/fast/fast_path.h"
#include "emulation/sandbox.h"

void stats_start(struct sandbox *sandbox)
{
	sandbox->stats = NEW(struct stats);
}

void stats_destroy(struct sandbox *sandbox)
{
	struct stats *stats = sandbox->stats;
	if (!stats)
		return;
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		histogram_free(&stats->by_number[number].service_ns);
	histogram_free(&stats->unknown.service_ns);
	histogram_free(&stats->own.service_ns);
	free(TAKE(sandbox->stats));
}

static bool comes_from_loader(const struct call *call)
{
	const struct sandbox *sandbox = sandbox_of(call);
	const struct process *process = call->task->process;
	/* Init, and the command until its first exec, run nothing else. */
	if (!process->loader_entry &&
	    (process->pid == sandbox->init_pid || process->pid == sandbox->command_pid))
		return true;
	/* The fast path has one address in the whole sandbox, and a forked process can reach nothing else. */
	const struct fast_path *fast = sandbox->fast_path;
	return call->address - (fast ? fast->loader_address : process->loader_entry) <
	       sandbox->stats->loader_bytes;
}

static bool is_own(const struct call *call)
{
	/* The fast path makes opens on the program's behalf. */
	return call->address && call->number != SYS_openat && call->number != SYS_open &&
	       comes_from_loader(call);
}

static struct call_stats *row_of_number(struct stats *stats, int number)
{
	return syscall_entry(number)->name ? &stats->by_number[number] : &stats->unknown;
}

static struct call_stats *row_of(const struct call *call)
{
	struct stats *stats = sandbox_of(call)->stats;
	return is_own(call) ? &stats->own : row_of_number(stats, call->number);
}

void stats_note_pass(const struct call *call, bool trapped)
{
	if (call->number == SYS_gettid && call->args[0] == GETTID_TELLS_OF_HIT)
		row_of_number(sandbox_of(call)->stats, arg_int(call, 1))->cached++;
	else if (trapped)
		row_of(call)->trapped++;
	else
		row_of(call)->passed++;
}

struct verdict stats_serve(struct call *call, call_handler *serve)
{
	/* A handler may change the call. */
	struct call_stats *row = row_of(call);
	bool asks_for_courier = call_asks_for_courier(call);
	uint64_t start = monotonic_ns();
	struct verdict verdict = serve(call);
	uint64_t elapsed = monotonic_ns() - start;
	/* In these two cases the same call comes again, and counts then. */
	if (call->task->retrace == RETRACE_WANTED ||
	    (asks_for_courier && verdict.kind == VERDICT_RESULT && verdict.value == COURIER_DECLINED))
		row = &sandbox_of(call)->stats->own;
	row->trapped++;
	histogram_add(&row->service_ns, elapsed);
	return verdict;
}
