/*
 * The memory limit. What counts is private pages, in memory or in swap, with their page tables, and the
 * objects that processes share. Pages of mapped files do not: the kernel can drop them.
 *
 * The kernel's counters give a sum quickly, but count a page again in each child of a fork. Only when that
 * sum matters are the page tables walked for the exact figure.
 */
#include "base/clock.h"
#include "emulation/host_task.h"
#include "emulation/ipc/ipc.h"
#include "emulation/jobs.h"
#include "emulation/limits/meters.h"
#include "emulation/limits/usage.h"
#include "vfs/quota.h"

/* With huge pages, one CPU can fault in about this much. */
#define FASTEST_GROWTH_PER_MS (8 << 20)
#define MIN_INTERVAL_MS 2
#define MAX_INTERVAL_MS 1000
#define PEAK_INTERVAL_MS 20
#define REST_SLACK_DIVISOR 16
#define WALK_LIFETIME_IN_COSTS 30
#define MAX_PROC_FILE_BYTES (1 << 20)

struct census {
	uint64_t private, shared;
	uint64_t largest; /* private pages of one address space */
	size_t spaces;
	int error; /* with which some of it could not be read */
};

struct space {
	uint64_t id;
	UT_hash_handle hh;
};

static uint64_t limit_of(const struct sandbox *sandbox)
{
	return sandbox->limits.values[LIMIT_MEMORY] ?: UINT64_MAX;
}

static uint64_t field(const struct buffer *text, const char *title)
{
	return number_after(buffer_text(text), title, 10, 0) * 1024;
}

/* A guest can make us use up our descriptors, which must not stop us from measuring it. */
static int read_with_spare(struct sandbox *sandbox, const char *path, struct buffer *text)
{
	struct limits *limits = &sandbox_outermost(sandbox)->limits;
	int err = read_file_at(AT_FDCWD, path, text, MAX_PROC_FILE_BYTES);
	if (err != -EMFILE || limits->spare_fd <= 0)
		return err;
	close(limits->spare_fd);
	err = read_file_at(AT_FDCWD, path, text, MAX_PROC_FILE_BYTES);
	limits->spare_fd = fcntl(sandbox->vfs.run_fd, F_DUPFD_CLOEXEC, 0);
	return err;
}

static int read_of_task(const struct task *task, const char *name, struct buffer *text)
{
	buffer_set_length(text, 0);
	return read_with_spare(task->sandbox, short_printf("/proc/%d/%s", task->tid, name).text, text);
}

static int read_for_census(const struct task *task, const char *name, struct buffer *text,
			   struct census *census)
{
	int err = read_of_task(task, name, text);
	if (err && !means_task_is_leaving(err))
		census->error = err;
	return err;
}

/* False for a thread that has exited, and so shows no memory though its process may have some. */
static bool add_task(struct task *task, bool exactly, struct buffer *text, struct census *census)
{
	if (read_for_census(task, "status", text, census) || !strstr(buffer_text(text), "\nVmRSS:"))
		return false;
	struct limits *limits = &task->sandbox->limits;
	uint64_t pages = field(text, "\nRssAnon:") + field(text, "\nVmSwap:");
	/* gVisor has only this sum, which includes mapped files and counts a shared page in each process. */
	if (!strstr(buffer_text(text), "\nRssAnon:")) {
		pages = field(text, "\nVmRSS:");
		exactly = false;
	}
	uint64_t tables = field(text, "\nVmPTE:") + field(text, "\nHugetlbPages:");
	uint64_t file_pages = field(text, "\nRssFile:") + field(text, "\nRssShmem:");
	limits->most_file_pages = MAX(limits->most_file_pages, file_pages);
	census->largest = MAX(census->largest, pages);
	if (exactly)
		pages = read_for_census(task, "smaps_rollup", text, census)
				? 0
				: field(text, "\nPss_Anon:") + field(text, "\nSwapPss:");
	census->private += pages + tables;
	return true;
}

static void add_sandbox(struct sandbox *sandbox, bool exactly, struct census *census)
{
	AUTO_BUFFER struct buffer text = {0};
	buffer_reserve(&text, 0);
	struct space *seen = NULL, *space;
	FOR_EACH_TASK(task, sandbox) {
		HASH_FIND(hh, seen, &task->process->address_space, sizeof(uint64_t), space);
		if (space || task->tid == sandbox->init_pid || !add_task(task, exactly, &text, census))
			continue;
		space = NEW(struct space);
		space->id = task->process->address_space;
		HASH_ADD(hh, seen, id, sizeof(uint64_t), space);
		census->spaces++;
	}
	HASH_FREE_ALL(seen, free);
	census->shared += quota_measure_memory(&sandbox->vfs) + ipc_memory_bytes(sandbox) +
			  shared_mappings_bytes(sandbox);
}

static struct census take_census(struct sandbox *sandbox, bool exactly)
{
	struct census census = {.shared = sandbox->limits.buffer_bytes};
	FOR_EACH_IN_TREE(member, sandbox) {
		add_sandbox(member, exactly, &census);
		if (member != sandbox && member->family.held_bytes)
			census.shared += member->family.held_bytes(member);
	}
	return census;
}

static uint64_t available_on_host(void)
{
	AUTO_BUFFER struct buffer text = {0};
	read_file_at(AT_FDCWD, "/proc/meminfo", &text, MAX_PROC_FILE_BYTES);
	return field(&text, "\nMemAvailable:") ?: UINT64_MAX;
}

/*
 * A walk is slow, so the last one is carried forward for a while. Writing to a page that a fork left shared
 * takes memory without moving the process's counters, but the host's show it.
 */
static uint64_t carry_forward(const struct page_walk *walk, uint64_t counted)
{
	if (monotonic_ms() >= walk->expires_ms)
		return counted;
	uint64_t available = available_on_host();
	uint64_t fallen = walk->available - MIN(available, walk->available);
	uint64_t grown = counted - MIN(walk->counted, counted);
	return MIN(walk->exact + MAX(fallen, grown), counted);
}

static struct census walk_pages(struct sandbox *sandbox, uint64_t counted)
{
	const uint64_t began = own_time_us(), available = available_on_host();
	const struct census census = take_census(sandbox, true);
	sandbox->limits.page_walk = (struct page_walk){
		.expires_ms = monotonic_ms() + (own_time_us() - began) * WALK_LIFETIME_IN_COSTS / 1000,
		.exact = census.private,
		.counted = counted,
		.available = available,
	};
	return census;
}

/* Exact if it is above `threshold`, and otherwise on the high side. */
static struct census measure(struct sandbox *sandbox, uint64_t threshold)
{
	struct census census = take_census(sandbox, false);
	const uint64_t counted = census.private;
	FOR_EACH_IN_TREE(member, sandbox) {
		if (counted + census.shared <= threshold || !shared_mappings_bytes(member))
			continue;
		census.shared -= shared_mappings_bytes(member);
		shared_mappings_rescan(member);
		census.shared += shared_mappings_bytes(member);
	}
	if (counted + census.shared <= threshold || census.spaces <= 1)
		return census;
	census.private = carry_forward(&sandbox->limits.page_walk, counted);
	if (census.private + census.shared <= threshold)
		return census;
	if (census.private + census.shared > limit_of(sandbox))
		crowd_hold(sandbox);
	return walk_pages(sandbox, counted);
}

static void schedule(struct sandbox *sandbox, uint64_t cost_us)
{
	struct limits *limits = &sandbox->limits;
	uint64_t room = limit_of(sandbox) - MIN(limits->memory_estimate, limit_of(sandbox));
	uint64_t wait_ms = MAX(time_to_fill_ms(sandbox, room, FASTEST_GROWTH_PER_MS), MIN_INTERVAL_MS);
	const uint64_t rest_ms = MIN(cost_us / 500, MAX_INTERVAL_MS);
	limits->memory_rest = (struct memory_rest){0};
	if (rest_ms > wait_ms) {
		const uint64_t available = available_on_host();
		const uint64_t fall = room + limit_of(sandbox) / REST_SLACK_DIVISOR;
		limits->memory_rest =
			(struct memory_rest){monotonic_ms() + rest_ms, available - MIN(fall, available)};
	}
	if (limits->measures_peak)
		wait_ms = MIN(wait_ms, PEAK_INTERVAL_MS + cost_us / 20);
	timer_arm(sandbox->reactor, &limits->memory_tick, MIN(wait_ms, MAX_INTERVAL_MS));
}

/* A costly measurement is followed by a rest. The host's one figure is cheap, and shows a runaway meanwhile.
 */
static bool may_rest(const struct memory_rest *rest)
{
	return monotonic_ms() < rest->ends_ms && available_on_host() >= rest->least_available;
}

/* Shared memory that no process has mapped is put down to the newest command. */
static struct job *largest_job(struct sandbox *sandbox, uint64_t shared)
{
	AUTO_BUFFER struct buffer text = {0};
	FOR_EACH_IN_TREE(member, sandbox)
		FOR_EACH_PROCESS(process, member) {
			struct job *answerable = job_answering_for(process, sandbox);
			if (!answerable || read_of_task(process_any_task(process), "status", &text))
				continue;
			uint64_t mapped = field(&text, "\nRssShmem:");
			shared -= MIN(shared, mapped);
			answerable->weight += field(&text, "\nRssAnon:") + field(&text, "\nVmSwap:") + mapped;
		}
	struct job *job, *newest = NULL, *largest = NULL;
	DL_FOREACH(sandbox->jobs->all, job)
		newest = job->process_count ? job : newest;
	uint64_t most = 0;
	DL_FOREACH(sandbox->jobs->all, job) {
		uint64_t weight = job->weight + (job == newest ? shared : 0);
		job->weight = 0;
		if (job->process_count && weight >= most) {
			largest = job;
			most = weight;
		}
	}
	return largest;
}

/* A long-lived sandbox gives up its commands one at a time, and ends only when none is left to blame. */
static bool sheds_a_job(struct sandbox *sandbox, uint64_t shared)
{
	if (!sandbox->jobs)
		return false;
	if (jobs_are_dying(sandbox))
		return true;
	struct job *job = largest_job(sandbox, shared);
	if (job)
		limit_end_job(job, LIMIT_MEMORY);
	return job;
}

static void on_tick(struct timer *timer)
{
	struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, limits.memory_tick);
	struct limits *limits = &sandbox->limits;
	if (may_rest(&limits->memory_rest)) {
		timer_arm(sandbox->reactor, timer, MIN_INTERVAL_MS);
		return;
	}
	const uint64_t began = own_time_us(), limit = limit_of(sandbox);
	const uint64_t threshold = limits->measures_peak ? MIN(limits->peak_memory, limit) : limit;
	const uint64_t others = limits->memory_estimate - MIN(limits->buffer_bytes, limits->memory_estimate);
	limits->buffer_bytes = buffers_bytes(sandbox, limit - MIN(others, limit));
	struct census census = measure(sandbox, threshold);
	/* Shares are read one process after another. If one exits in between, a page is counted more than
	 * once. */
	if (census.private + census.shared > limit && census.largest + census.shared <= limit &&
	    census.spaces > 1)
		census = take_census(sandbox, true);
	limits->memory_estimate = census.private + census.shared;
	if (limits->memory_estimate > threshold)
		limits->peak_memory = MAX(limits->peak_memory, limits->memory_estimate);
	if (limits->memory_estimate > limit && !sheds_a_job(sandbox, census.shared))
		limit_end_sandbox(sandbox, LIMIT_MEMORY);
	else if (meter_has_failed(sandbox, LIMIT_MEMORY, census.error))
		timer_arm(sandbox->reactor, timer, METER_RETRY_MS);
	else
		schedule(sandbox, own_time_us() - began);
}

bool memory_meter_admit(struct sandbox *sandbox, uint64_t bytes)
{
	struct limits *limits = &sandbox->limits;
	if (bytes > limit_of(sandbox))
		return false;
	const uint64_t others = limit_of(sandbox) - bytes;
	if (limits->memory_estimate > others) {
		const struct census census = measure(sandbox, others);
		limits->memory_estimate = census.private + census.shared;
	}
	if (limits->memory_estimate > others ||
	    (sandbox->family.parent && !memory_meter_admit(sandbox->family.parent, bytes)))
		return false;
	limits->memory_estimate += bytes;
	return true;
}

/*
 * The mark catches what came and went between two measurements. It includes mapped files, so take those off.
 */
void limits_note_peak(const struct process *process, const struct rusage *usage)
{
	struct sandbox *sandbox = process->sandbox;
	struct limits *limits = &sandbox->limits;
	uint64_t mark = (uint64_t)usage->ru_maxrss * 1024;
	if (process->job)
		process->job->peak_memory = MAX(process->job->peak_memory, mark);
	mark -= MIN(mark, limits->most_file_pages);
	limits->peak_memory = MAX(limits->peak_memory, mark);
	if (mark > limit_of(sandbox) && sandbox->jobs && process->job)
		limit_end_job(process->job, LIMIT_MEMORY);
	else if (mark > limit_of(sandbox))
		limit_end_sandbox(sandbox, LIMIT_MEMORY);
}

uint64_t process_peak_memory(const struct process *process)
{
	AUTO_BUFFER struct buffer text = {0};
	return read_of_task(process_any_task(process), "status", &text) ? 0 : field(&text, "\nVmHWM:");
}

void memory_meter_start(struct sandbox *sandbox)
{
	sandbox->limits.memory_tick.fire = on_tick;
	if (sandbox->vfs.quota && !sandbox->family.parent)
		sandbox->limits.spare_fd = fcntl(sandbox->vfs.run_fd, F_DUPFD_CLOEXEC, 0);
	if (sandbox->vfs.quota)
		schedule(sandbox, 0);
}

void memory_meter_finish(struct sandbox *sandbox)
{
	struct limits *limits = &sandbox->limits;
	timer_disarm(sandbox->reactor, &limits->memory_tick);
	if (limits->spare_fd > 0)
		close_fd(&limits->spare_fd);
	shared_mappings_destroy(sandbox);
	uint64_t left = quota_measure_memory(&sandbox->vfs) + ipc_memory_bytes(sandbox);
	limits->peak_memory = MAX(limits->peak_memory, left);
	if (left > limit_of(sandbox))
		limit_end_sandbox(sandbox, LIMIT_MEMORY);
}

uint64_t sandbox_memory_total(struct sandbox *sandbox)
{
	struct limits *limits = &sandbox->limits;
	limits->host_memory = limits->host_memory ?: host_memory_bytes();
	return MIN(limit_of(sandbox), limits->host_memory);
}

struct memory_view sandbox_memory(struct sandbox *sandbox)
{
	const uint64_t total = sandbox_memory_total(sandbox);
	const struct census census = measure(sandbox, total / 2);
	const uint64_t left = total - MIN(census.private + census.shared, total),
		       on_host = available_on_host();
	return (struct memory_view){total, MIN(left, on_host), census.private, census.shared};
}
