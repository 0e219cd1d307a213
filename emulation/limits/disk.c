/*
 * The disk limit. A measurement takes a stat of every file, so it is made only when the limit may have been
 * passed: when the host's free space has fallen by what was left, or enough time has gone by to write that
 * much.
 */
#include "emulation/core/fd/descriptors.h"
#include "emulation/limits/meters.h"
#include "emulation/process/jobs.h"
#include "vfs/core/quota.h"
#include "vfs/fs/overlay/overlay.h"

#define FASTEST_WRITING_PER_MS (4 << 20)
#define MIN_INTERVAL_MS 4
#define MAX_INTERVAL_MS 1000
/* How many times its own cost must pass before the next measurement: with a sign of growth, and without. */
#define URGENT_PAUSE 2
#define ROUTINE_PAUSE 100
/* And at the end of a command that may have passed the limit. */
#define PAUSE_AFTER_COMMAND 10

static uint64_t room_left(const struct sandbox *sandbox)
{
	return excess_of(disk_ceiling(sandbox), sandbox->vfs.quota->disk_used);
}

static void measure(struct sandbox *sandbox)
{
	struct vfs *vfs = &sandbox->vfs;
	uint64_t began = own_time_us(), free_space = quota_free_space(vfs);
	if (quota_measure_disk(vfs) > vfs->quota->disk_limit) {
		/* Files that the guest has closed may be waiting for our own records of them to expire. */
		FOR_EACH_IN_TREE(member, sandbox) {
			guest_files_collect_all(member);
			quota_prune(&member->vfs);
			vfs_tidy(&member->vfs);
		}
		quota_measure_disk(vfs);
	}
	disk_judge(sandbox);
	meter_has_failed(sandbox, LIMIT_DISK, vfs->quota->lacked_descriptors ? -EMFILE : 0);
	limits_of(sandbox)->disk.last =
		(struct disk_measurement){monotonic_ms(), own_time_us() - began, free_space, true};
}

static bool is_measurement_due(struct sandbox *sandbox, uint64_t fallen, unsigned pause)
{
	const struct disk_measurement *last = &limits_of(sandbox)->disk.last;
	uint64_t elapsed_ms = monotonic_ms() - last->time_ms, room = room_left(sandbox);
	if (fallen >= room)
		return elapsed_ms * 1000 >= URGENT_PAUSE * last->cost_us;
	return elapsed_ms * 1000 >= pause * last->cost_us &&
	       elapsed_ms >= time_to_fill_ms(sandbox, room, FASTEST_WRITING_PER_MS);
}

static void schedule(struct sandbox *sandbox, uint64_t room)
{
	uint64_t wait_ms = time_to_fill_ms(sandbox, room, FASTEST_WRITING_PER_MS);
	timer_arm(sandbox->reactor, &limits_of(sandbox)->disk.tick,
		  MAX(MIN(wait_ms, MAX_INTERVAL_MS), MIN_INTERVAL_MS));
}

static uint64_t free_space_fallen(struct sandbox *sandbox)
{
	uint64_t before = limits_of(sandbox)->disk.last.free_space, now = quota_free_space(&sandbox->vfs);
	return before - MIN(now, before);
}

static void check(struct sandbox *sandbox, bool follows_writer)
{
	if (limits_of(sandbox)->values[LIMIT_DISK] && !sandbox->ended &&
	    (limits_of(sandbox)->disk.passings || free_space_fallen(sandbox) >= room_left(sandbox) ||
	     (follows_writer && is_measurement_due(sandbox, 0, PAUSE_AFTER_COMMAND))))
		measure(sandbox);
}

void disk_meter_note_start(struct sandbox *sandbox)
{
	check(sandbox, false);
	if (limits_of(sandbox)->values[LIMIT_DISK] && !sandbox->ended)
		schedule(sandbox, room_left(sandbox));
}

void disk_meter_note_end(const struct job *job)
{
	check(job->sandbox, usage_of(job)->disk.has_written);
}

static void on_tick(struct timer *timer)
{
	struct sandbox *sandbox = CONTAINER_OF(timer, struct limits, disk.tick)->sandbox;
	uint64_t fallen = free_space_fallen(sandbox);
	bool waits_to_be_cleared = limits_of(sandbox)->disk.passings && is_vacant(sandbox);
	if (!waits_to_be_cleared && is_measurement_due(sandbox, fallen, ROUTINE_PAUSE)) {
		measure(sandbox);
		fallen = 0;
	} else if (!limits_of(sandbox)->memory.tick.armed) {
		quota_prune(&sandbox->vfs);
	}
	if (!is_vacant(sandbox))
		schedule(sandbox, room_left(sandbox) - MIN(fallen, room_left(sandbox)));
}

static void on_refusal(struct vfs *vfs, bool for_memory)
{
	limit_note_refusal(CONTAINER_OF(vfs, struct sandbox, vfs), for_memory ? LIMIT_MEMORY : LIMIT_DISK);
}

static struct vfs_mount *shared_memory_mount(struct vfs *vfs)
{
	struct vfs_mount *mount;
	DL_FOREACH(vfs->mounts, mount)
		if (mount->path && streq(mount->path, "/dev/shm") && mount->store && !mount->host)
			break;
	return mount;
}

void disk_meter_start(struct sandbox *sandbox)
{
	struct limits *limits = limits_of(sandbox);
	struct vfs *vfs = &sandbox->vfs;
	if (!limits->values[LIMIT_DISK] && !limits->values[LIMIT_MEMORY] && !limits->measures_peak &&
	    !jobs_of(sandbox))
		return;
	vfs->quota = NEW(struct quota);
	*vfs->quota = (struct quota){.disk_limit = limits->values[LIMIT_DISK],
				     .memory_mount = shared_memory_mount(vfs),
				     .on_refusal = on_refusal,
				     .find_writer = writer_find};
	limits->disk.tick.fire = on_tick;
	if (!limits->values[LIMIT_DISK])
		return;
	/* What a kept sandbox holds already is found by the first measurement. */
	limits->disk.last =
		(struct disk_measurement){.time_ms = monotonic_ms(), .free_space = quota_free_space(vfs)};
	schedule(sandbox, room_left(sandbox));
}

void disk_meter_change(struct sandbox *sandbox)
{
	struct limits *limits = limits_of(sandbox);
	struct quota *quota = sandbox->vfs.quota;
	timer_disarm(sandbox->reactor, &limits->disk.tick);
	limits->disk = (struct disk_meter){.tick.fire = on_tick};
	quota->disk_limit = limits->values[LIMIT_DISK];
	quota->refuses_new_files = quota->refuses_writers = false;
	if (!quota->disk_limit)
		return;
	measure(sandbox);
	schedule(sandbox, room_left(sandbox));
}

void disk_meter_finish(struct sandbox *sandbox)
{
	struct limits *limits = limits_of(sandbox);
	timer_disarm(sandbox->reactor, &limits->disk.tick);
	if (!limits->values[LIMIT_DISK] || sandbox->end_reason || jobs_of(sandbox))
		return;
	uint64_t elapsed_ms = monotonic_ms() - limits->disk.last.time_ms + MIN_INTERVAL_MS;
	if (elapsed_ms >= time_to_fill_ms(sandbox, room_left(sandbox), FASTEST_WRITING_PER_MS))
		measure(sandbox);
}
