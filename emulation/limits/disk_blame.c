/*
 * What happens over the disk limit. The files always stay, and commands may run to remove them.
 *
 * A long-lived sandbox loses the command that has written most since the mark, which is the last time that
 * all was well. Each such command gets a little further before it is stopped, so after the second, files can
 * no longer be made, and in the end no longer be opened for writing.
 */
#include "emulation/limits/meters.h"
#include "emulation/process/jobs.h"
#include "vfs/core/quota.h"

/* Enough for the small files that a shell or an interpreter makes on its way to removing a large one. */
#define GROWTH_WHILE_OVER (1 << 20)
/* A restore or a command that has just ended can explain one such growth, but not these in a row. */
#define MAX_UNEXPLAINED 3

static void add_written(struct job *job, uint64_t bytes)
{
	usage_of(job)->disk.written += bytes;
}

static uint64_t growth_of(const struct job *job)
{
	return excess_of(usage_of(job)->disk.written, usage_of(job)->disk.at_mark);
}

static void set_mark(struct sandbox *sandbox, uint64_t used)
{
	limits_of(sandbox)->disk.mark = used;
	FOR_EACH_JOB(job, sandbox)
		usage_of(job)->disk.at_mark = usage_of(job)->disk.written;
}

/* NULL if what the jobs have written does not explain `growth`. */
static struct job *find_writer(const struct sandbox *sandbox, uint64_t growth)
{
	struct job *most = NULL;
	FOR_EACH_JOB(job, sandbox)
		most = !most || growth_of(job) > growth_of(most) ? job : most;
	return most && growth_of(most) > MIN(growth / 2, GROWTH_WHILE_OVER) ? most : NULL;
}

/* A file is put down to the last to open it, but an older command may still have it open, or be sent it. */
static struct job *find_suspect(struct sandbox *sandbox)
{
	struct job *newest = NULL;
	FOR_EACH_JOB(job, sandbox)
		newest = job->process_count && !job->end_reason ? job : newest;
	return ++limits_of(sandbox)->disk.unexplained < MAX_UNEXPLAINED ? NULL : newest;
}

static void end_writer(struct sandbox *sandbox, uint64_t used)
{
	struct disk_meter *meter = &limits_of(sandbox)->disk;
	struct job *job = find_writer(sandbox, excess_of(used, meter->mark)) ?: find_suspect(sandbox);
	meter->passings += !job || !job->end_reason;
	if (meter->passings <= 1)
		meter->excess = used;
	if (job)
		limit_end_job(job, LIMIT_DISK);
	set_mark(sandbox, used);
}

void disk_judge(struct sandbox *sandbox)
{
	struct disk_meter *meter = &limits_of(sandbox)->disk;
	struct quota *quota = sandbox->vfs.quota;
	const uint64_t used = quota->disk_used, limit = quota->disk_limit;
	if (!meter->last.is_taken && used > limit) {
		meter->mark = meter->excess = quota_measure_unwritten(&sandbox->vfs);
		meter->passings = meter->mark > limit;
	}
	FOR_EACH_JOB(job, sandbox)
		usage_of(job)->disk.written = 0;
	if (jobs_of(sandbox))
		writers_charge(sandbox, LIMIT_DISK, add_written);
	if (used <= limit)
		meter->passings = meter->unexplained = 0;
	meter->excess = MIN(meter->excess, used);
	if (used <= limit || (meter->passings && used < meter->mark && jobs_of(sandbox)))
		set_mark(sandbox, used);
	else if (used > disk_ceiling(sandbox) && jobs_of(sandbox))
		end_writer(sandbox, used);
	else if (used > disk_ceiling(sandbox))
		limit_end_sandbox(sandbox, LIMIT_DISK);
	const uint64_t beyond = meter->passings ? excess_of(used, meter->excess + GROWTH_WHILE_OVER) : 0;
	quota->refuses_new_files = beyond;
	quota->refuses_writers = beyond > limit;
}

uint64_t disk_ceiling(const struct sandbox *sandbox)
{
	const struct disk_meter *meter = &limits_of(sandbox)->disk;
	return meter->mark > sandbox->vfs.quota->disk_limit ? meter->mark + GROWTH_WHILE_OVER
							    : sandbox->vfs.quota->disk_limit;
}
