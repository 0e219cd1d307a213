/*
 * Which command of a long-lived sandbox is ended for the memory limit: the one whose growth has filled it,
 * which need not be the largest. The sandbox itself never is.
 */
#include "emulation/limits/memory_sum.h"
#include "emulation/limits/meters.h"
#include "emulation/limits/usage.h"
#include "emulation/process/jobs.h"
#include "vfs/core/quota.h"

/* What a command needs in order to remove the shared memory that another has left. */
#define MAX_HEADROOM (32 << 20)
#define MAX_FORGIVEN_OF_SMALL_LIMIT (256 << 20)
/* How much more than it has grown since the latest command began can be held against a job. */
#define RECENT_GROWTH_FACTOR 16

/*
 * Growth since the sandbox last had an eighth of its memory free. A server that has taken nearly all by
 * itself has some too, but has since stood still.
 */
static uint64_t growth_of(const struct job_memory *memory)
{
	return MIN(excess_of(memory->bytes.most, memory->with_room),
		   RECENT_GROWTH_FACTOR * excess_of(memory->bytes.most, memory->at_latest_start));
}

static bool is_worse(const struct job_memory *one, const struct job_memory *other)
{
	return growth_of(one) != growth_of(other) ? growth_of(one) > growth_of(other)
						  : one->bytes.most >= other->bytes.most;
}

static struct job *worst_job(const struct sandbox *sandbox)
{
	struct job *worst = NULL;
	FOR_EACH_JOB(job, sandbox)
		if (job->process_count && !job->end_reason &&
		    (!worst || is_worse(&usage_of(job)->memory, &usage_of(worst)->memory)))
			worst = job;
	return worst;
}

/* Shared objects outlast their makers. So that they can be removed, some are not counted until they are. */
static void forgive_leftovers(struct sandbox *sandbox, const struct memory_sum *sum)
{
	const uint64_t limit = limits_of(sandbox)->values[LIMIT_MEMORY];
	const uint64_t lacking = excess_of(sum->bytes.least + MIN(limit / 2, MAX_HEADROOM), limit);
	limits_of(sandbox)->memory.forgiven =
		MIN(MIN(lacking, sum->shared), MAX(limit, MAX_FORGIVEN_OF_SMALL_LIMIT));
	limits_of(sandbox)->memory.expects_leftovers = false;
}

static uint64_t bytes_that_stay(const struct sandbox *sandbox, const struct memory_sum *sum)
{
	uint64_t total = excess_of(sum->bytes.least, sum->jobless);
	FOR_EACH_JOB(job, sandbox)
		if (job->end_reason && job->process_count)
			total = excess_of(total, usage_of(job)->memory.bytes.least);
	return total;
}

static void end_worst_job(struct sandbox *sandbox, const struct memory_sum *sum)
{
	struct job *job = worst_job(sandbox);
	if ((!job || !growth_of(&usage_of(job)->memory)) && !jobs_are_dying(sandbox))
		forgive_leftovers(sandbox, sum);
	if (!job || bytes_that_stay(sandbox, sum) <= memory_ceiling(sandbox))
		return;
	limits_of(sandbox)->memory.expects_leftovers |=
		usage_of(job)->memory.shared > growth_of(&usage_of(job)->memory) / 2;
	limit_end_job(job, LIMIT_MEMORY);
}

void memory_judge_jobs(struct sandbox *sandbox, const struct memory_sum *sum)
{
	struct memory_meter *meter = &limits_of(sandbox)->memory;
	const uint64_t limit = limits_of(sandbox)->values[LIMIT_MEMORY];
	FOR_EACH_JOB(job, sandbox)
		if (job->process_count && job_is_over_own_memory(job))
			limit_end_job(job, LIMIT_MEMORY);
	if (!limit)
		return;
	meter->forgiven = excess_of(meter->forgiven, excess_of(meter->shared, sum->shared));
	meter->shared = sum->shared;
	if (meter->expects_leftovers && !jobs_are_dying(sandbox))
		forgive_leftovers(sandbox, sum);
	FOR_EACH_JOB(job, sandbox) {
		if (usage_of(job)->memory.peak_of_one > limit && job->process_count)
			limit_end_job(job, LIMIT_MEMORY);
		if (sum->bytes.most <= limit - limit / 8)
			usage_of(job)->memory.with_room = usage_of(job)->memory.bytes.most;
	}
	if (bytes_that_stay(sandbox, sum) > memory_ceiling(sandbox) && !meter->expects_leftovers)
		end_worst_job(sandbox, sum);
	sandbox->vfs.quota->memory_is_full = meter->forgiven;
}

void memory_meter_note_start(struct sandbox *sandbox)
{
	/* The next measurement may have to come sooner, for the job's own limit. */
	timer_disarm(sandbox->reactor, &limits_of(sandbox)->memory.tick);
	memory_meter_check(sandbox);
	FOR_EACH_JOB(job, sandbox)
		usage_of(job)->memory.at_latest_start = usage_of(job)->memory.bytes.most;
}
