/* Where the limits meet the rest. */
#include <sched.h>
#include <sys/prctl.h>

#include "emulation/core/host_task.h"
#include "emulation/limits/meters.h"
#include "emulation/limits/usage.h"

static void init(struct sandbox *sandbox)
{
	limits_of(sandbox)->sandbox = sandbox;
}

static uint64_t most_memory(const struct sandbox *sandbox)
{
	return limits_of(sandbox)->values[LIMIT_MEMORY];
}

static void end_for_memory(struct sandbox *sandbox)
{
	limit_end_sandbox(sandbox, LIMIT_MEMORY);
}

static int admit_task(const struct call *call)
{
	return limits_admit_task(call->task);
}

/* The commands that init starts are measured apart. */
static struct address_space *memory_for_child(const struct task *parent, uint64_t clone_flags)
{
	struct address_space *space = limited_process(parent->process)->address_space;
	if (clone_flags & CLONE_VM)
		return address_space_share(space);
	return address_space_new(parent->tid == parent->sandbox->init_pid ? NULL : space);
}

static void note_birth(struct task *parent, struct task *task, uint64_t clone_flags)
{
	struct limited_process *process = limited_process(task->process);
	if (!parent) {
		*process = (struct limited_process){.address_space = address_space_new(NULL)};
		return;
	}
	if (task->process != parent->process)
		*process = (struct limited_process){memory_for_child(parent, clone_flags),
						    limited_process(parent->process)->session,
						    limited_process(parent->process)->spares_a_cpu};
	limited_task(parent)->is_forking = false;
	limits_note_birth(task);
}

static void drop_memory(struct process *process)
{
	address_space_drop(TAKE(limited_process(process)->address_space));
}

static void renew_memory(struct task *task)
{
	drop_memory(task->process);
	limited_process(task->process)->address_space = address_space_new(NULL);
}

static void restrict_cpus(const struct process *process, cpu_set_t *cpus)
{
	const cpu_set_t allowed = sandbox_cpus(process->sandbox);
	CPU_AND(cpus, cpus, &allowed);
	limits_spare_cpu(process, cpus);
}

static bool keep_huge_pages_off(struct call *call, struct verdict *verdict)
{
	*verdict = reply_error(-EPERM);
	return call->number == SYS_prctl && arg_int(call, 0) == PR_SET_THP_DISABLE &&
	       limits_forbid_huge_pages(sandbox_of(call)) && (!call->args[1] || call->args[2]);
}

static void start_job(struct job *job)
{
	job->usage = NEW(struct job_usage);
	disk_meter_note_start(job->sandbox);
}

static void note_listed_job(struct job *job)
{
	memory_meter_note_start(job->sandbox);
	if (job->order.cpu_limit_ms)
		cpu_meter_check_jobs(job->sandbox);
}

static void note_shrunk_job(struct job *job, bool was_first)
{
	/* So that a verdict does not depend on when the last measurement happened to be. */
	if (was_first && job->order.cpu_limit_ms)
		cpu_meter_check_jobs(job->sandbox);
	if (was_first && job_is_over_own_memory(job))
		limit_end_job(job, LIMIT_MEMORY);
	if (was_first || !job->process_count)
		disk_meter_note_end(job);
	if (!job->process_count && job->end_reason)
		memory_meter_check(job->sandbox);
}

uint64_t job_cpu_ns(const struct job *job)
{
	uint64_t total = usage_of(job)->ended_cpu_ns;
	FOR_EACH_IN_TREE(member, job->sandbox)
		FOR_EACH_PROCESS(process, member)
			if (job_answering_for(process, job->sandbox) == job)
				total += process_cpu_ns(process->pid);
	return total;
}

uint64_t job_peak_memory(const struct job *job)
{
	if (job->process_count && !job->first_has_ended)
		memory_meter_check(job->sandbox);
	return usage_of(job)->memory.peak;
}

bool job_is_over_own_memory(const struct job *job)
{
	return job->order.memory_limit && usage_of(job)->memory.peak > job->order.memory_limit;
}

struct part limits_part = {
	.sandbox_bytes = sizeof(struct limits),
	.process_bytes = sizeof(struct limited_process),
	.task_bytes = sizeof(struct limited_task),
	.hooks.sandbox_init = init,
	.hooks.sandbox_idle = shared_mappings_prune,
	.hooks.cpus = sandbox_cpus,
	.hooks.cpu_time = sandbox_cpu_time,
	.hooks.memory = sandbox_memory,
	.hooks.most_memory = most_memory,
	.hooks.out_of_memory = end_for_memory,
	.hooks.task_may_fork = admit_task,
	.hooks.task_birth = note_birth,
	.hooks.task_leaving = limits_note_leaving,
	.hooks.task_new_image = renew_memory,
	.hooks.task_stopped = limits_note_stop,
	.hooks.task_signalled = limits_note_signal,
	.hooks.process_new_session = limits_note_new_session,
	.hooks.process_restrict_cpus = restrict_cpus,
	.hooks.process_reaping = limits_note_process_end,
	.hooks.process_end = drop_memory,
	.hooks.job_start = start_job,
	.hooks.job_listed = note_listed_job,
	.hooks.job_shrunk = note_shrunk_job,
	.hooks.serve_instead = keep_huge_pages_off,
};
