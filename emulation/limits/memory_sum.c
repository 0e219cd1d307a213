#include "emulation/limits/memory_sum.h"

#include "emulation/core/host_task.h"
#include "emulation/ipc/ipc.h"
#include "emulation/limits/meters.h"
#include "emulation/limits/usage.h"
#include "emulation/process/jobs.h"
#include "vfs/core/quota.h"

#define CROWD_OF_PROCESSES 32

#define FOR_EACH_GROUP(group, groups) for (struct fork_group *group = groups; group; group = group->next)

uint64_t well_above(uint64_t peak)
{
	return peak + MAX(peak / 64, 1 << 20);
}

static struct job *job_of(const struct process *process, const struct sandbox *sandbox)
{
	return jobs_of(sandbox) ? job_answering_for(process, sandbox) : NULL;
}

static int read_process(const struct process *process, bool skips_sleeper, struct task **reader)
{
	struct address_space *space = limited_process(process)->address_space;
	const uint64_t cpu_ns = skips_sleeper && space->references == 1 ? process_cpu_ns(process->pid) : 0;
	*reader = process_any_task(process);
	if (cpu_ns && cpu_ns == space->cpu_ns)
		return 0;
	int err = -ESRCH;
	for (struct task *task = process->threads; task && err == -ESRCH; task = task->next_thread)
		err = address_space_read(*reader = task);
	space->cpu_ns = err ? 0 : cpu_ns;
	return err;
}

static void join(struct fork_group **groups, struct address_space *space, struct job *job)
{
	struct fork_group *group = space->group;
	if (!group->members)
		LL_PREPEND(*groups, group);
	LL_PREPEND2(group->members, space, next_member);
	group->job = job;
	if (job)
		usage_of(job)->memory.peak_of_one = MAX(usage_of(job)->memory.peak_of_one, space->peak);
}

/* Init is not the guest's. */
static struct fork_group *read_all(struct sandbox *sandbox, const struct memory_question *question,
				   struct memory_sum *sum)
{
	struct fork_group *groups = NULL;
	FOR_EACH_IN_TREE(member, sandbox)
		FOR_EACH_PROCESS(process, member) {
			struct address_space *space = limited_process(process)->address_space;
			if (!space || space->reader || process->pid == member->init_pid)
				continue;
			const bool skips_sleeper = question->skips_sleepers &&
						   HASH_COUNT(member->processes) > CROWD_OF_PROCESSES;
			struct task *reader = process->threads;
			int err = space == question->just_read && process->thread_count == 1
					  ? 0
					  : read_process(process, skips_sleeper, &reader);
			sum->error = err && err != -ESRCH ? err : sum->error;
			if (err)
				continue;
			space->reader = reader;
			sum->peak_of_one = MAX(sum->peak_of_one, space->peak);
			join(&groups, space, job_of(process, sandbox));
		}
	return groups;
}

static void part_groups(struct fork_group *groups)
{
	FOR_EACH_GROUP(group, groups)
	for (struct address_space *space = TAKE(group->members); space; space = space->next_member)
		space->reader = NULL;
}

static void add_to_job(struct job *job, uint64_t bytes)
{
	usage_of(job)->memory.shared += bytes;
}

/* The kernel does not say who has filled a pipe or a System V object. That goes to the newest command. */
static void share_out(struct sandbox *sandbox, uint64_t anyones)
{
	struct job *newest = NULL;
	FOR_EACH_JOB(job, sandbox) {
		usage_of(job)->memory.shared = 0;
		newest = job->process_count ? job : newest;
	}
	const uint64_t before = limits_of(sandbox)->memory.anyones;
	limits_of(sandbox)->memory.anyones = anyones;
	if (newest)
		usage_of(newest)->memory.taken += excess_of(anyones, before);
	FOR_EACH_JOB(job, sandbox) {
		usage_of(job)->memory.taken =
			excess_of(usage_of(job)->memory.taken, excess_of(before, anyones));
		add_to_job(job, usage_of(job)->memory.taken);
	}
	writers_charge(sandbox, LIMIT_MEMORY, add_to_job);
	shared_mappings_charge(sandbox, add_to_job);
}

static uint64_t add_up_shared(struct sandbox *sandbox)
{
	uint64_t owned = 0, anyones = limits_of(sandbox)->memory.buffer_bytes;
	FOR_EACH_IN_TREE(member, sandbox) {
		owned += quota_measure_memory(&member->vfs) + shared_mappings_bytes(member);
		anyones += ipc_memory_bytes(member);
		FOR_EACH_HOOK(hooks, guest_memory)
			anyones += hooks->guest_memory(member);
		if (member != sandbox)
			anyones += ASK_HOOKS(upkeep_memory, member);
	}
	if (jobs_of(sandbox))
		share_out(sandbox, anyones);
	return owned + anyones;
}

static void add_range(struct byte_range *total, struct byte_range part)
{
	total->least += part.least;
	total->most += part.most;
}

static void total_up(struct sandbox *sandbox, struct fork_group *groups, struct memory_sum *sum)
{
	sum->bytes = (struct byte_range){sum->shared, sum->shared};
	sum->jobless = 0;
	FOR_EACH_JOB(job, sandbox)
		usage_of(job)->memory.bytes =
			(struct byte_range){usage_of(job)->memory.shared, usage_of(job)->memory.shared};
	FOR_EACH_GROUP(group, groups)
	{
		add_range(&sum->bytes, group->bytes);
		if (group->job)
			add_range(&usage_of(group->job)->memory.bytes, group->bytes);
		else
			sum->jobless += group->bytes.least;
	}
}

static bool is_asked_about(const struct job *job, const struct memory_question *question)
{
	return question->follows_peaks && job && job->owner &&
	       usage_of(job)->memory.bytes.most > well_above(usage_of(job)->memory.peak);
}

static bool may_be_over_own_limit(const struct job *job)
{
	return job && job->order.memory_limit && usage_of(job)->memory.bytes.most > job->order.memory_limit;
}

static bool is_too_vague(const struct fork_group *group, const struct memory_question *question,
			 const struct memory_sum *sum)
{
	return group->members->next_member &&
	       (sum->bytes.most > question->threshold || is_asked_about(group->job, question) ||
		may_be_over_own_limit(group->job));
}

/* A shared mapping stays on record for a while after it has gone. */
static bool drops_old_mappings(struct sandbox *sandbox, const struct memory_question *question,
			       const struct memory_sum *sum)
{
	bool matters = sum->bytes.most > question->threshold, has_dropped = false;
	FOR_EACH_JOB(job, sandbox)
		matters |= may_be_over_own_limit(job) ||
			   (question->follows_peaks &&
			    usage_of(job)->memory.bytes.least > usage_of(job)->memory.peak);
	FOR_EACH_IN_TREE(member, sandbox) {
		const uint64_t before = shared_mappings_bytes(member);
		if (matters)
			shared_mappings_prune(member);
		has_dropped |= shared_mappings_bytes(member) != before;
	}
	return has_dropped;
}

struct memory_sum memory_add_up(struct sandbox *sandbox, const struct memory_question *question)
{
	struct memory_sum sum = {.shared = add_up_shared(sandbox)};
	struct fork_group *groups = read_all(sandbox, question, &sum);
	FOR_EACH_GROUP(group, groups)
	fork_group_add_up(group);
	total_up(sandbox, groups, &sum);
	if (drops_old_mappings(sandbox, question, &sum)) {
		sum.shared = add_up_shared(sandbox);
		total_up(sandbox, groups, &sum);
	}
	FOR_EACH_GROUP(group, groups)
	if (is_too_vague(group, question, &sum))
		fork_group_count_faults(group);
	total_up(sandbox, groups, &sum);
	if (question->holds_crowd && sum.bytes.least < sum.bytes.most &&
	    sum.bytes.most > memory_ceiling(sandbox))
		crowd_hold(sandbox);
	FOR_EACH_GROUP(group, groups)
	if (is_too_vague(group, question, &sum))
		sum.error = fork_group_walk(group) ?: sum.error;
	total_up(sandbox, groups, &sum);
	part_groups(groups);
	return sum;
}
