/*
 * The memory limit and the peak: when memory is measured, and what follows from the figure.
 *
 * A timer finds what goes on growing. A peak ends only when memory is given up, so there is a measurement
 * before an exit, an exec, a deadly signal and a large unmapping too. The guest waits for those, which is why
 * a verdict does not depend on how busy the machine is.
 */
#include <signal.h>

#include "emulation/ipc/ipc.h"
#include "emulation/limits/memory_sum.h"
#include "emulation/limits/meters.h"
#include "emulation/limits/usage.h"
#include "emulation/process/jobs.h"
#include "vfs/core/quota.h"

/* With huge pages, one CPU can fault in about this much. */
#define FASTEST_GROWTH_PER_MS (8 << 20)
#define MIN_INTERVAL_MS 2
#define MAX_INTERVAL_MS 1000
#define PEAK_INTERVAL_MS 20
#define DOZE_AFTER_MS 1000
#define REST_SLACK_DIVISOR 16
/* A guest that stays at the very limit is not walked again for less growth than this part of it. */
#define RELEASE_SLACK_DIVISOR 100
/* Measuring that no limit calls for may take this part of the time, and this much of it at a stretch. */
#define SPARE_TIME_DIVISOR 16
#define MAX_SPARE_TIME_US 200000

static uint64_t limit_of(const struct sandbox *sandbox)
{
	return limits_of(sandbox)->values[LIMIT_MEMORY] ?: UINT64_MAX / 2;
}

uint64_t memory_ceiling(const struct sandbox *sandbox)
{
	return limit_of(sandbox) + limits_of(sandbox)->memory.forgiven;
}

static uint64_t least_limit(const struct sandbox *sandbox)
{
	uint64_t least = limit_of(sandbox);
	FOR_EACH_JOB(job, sandbox)
		least = MIN(least, job->order.memory_limit ?: least);
	return least;
}

static uint64_t room_left(const struct sandbox *sandbox)
{
	uint64_t room = excess_of(memory_ceiling(sandbox), limits_of(sandbox)->memory.estimate);
	FOR_EACH_JOB(job, sandbox)
		if (job->order.memory_limit && !job->end_reason)
			room = MIN(room,
				   excess_of(job->order.memory_limit, usage_of(job)->memory.bytes.most));
	return room;
}

static uint64_t available_on_host(struct sandbox *sandbox)
{
	AUTO_BUFFER struct buffer text = {0};
	meter_read_file(sandbox, "/proc/meminfo", &text);
	return kilobytes_after(&text, "\nMemAvailable:") ?: UINT64_MAX;
}

static bool wants_peak(const struct sandbox *sandbox)
{
	bool wants = limits_of(sandbox)->measures_peak;
	FOR_EACH_JOB(job, sandbox)
		wants |= job->owner != NULL;
	return wants;
}

static bool has_spare_time(const struct memory_meter *meter)
{
	return meter->busy_until_us < monotonic_us() + (uint64_t)MAX_SPARE_TIME_US * SPARE_TIME_DIVISOR;
}

static void spend_time(struct memory_meter *meter, uint64_t cost_us)
{
	if (has_spare_time(meter))
		meter->busy_until_us =
			MAX(meter->busy_until_us, monotonic_us()) + cost_us * SPARE_TIME_DIVISOR;
}

static struct memory_sum measure(struct sandbox *sandbox, struct memory_question question)
{
	struct limits *limits = limits_of(sandbox);
	struct memory_meter *meter = &limits->memory;
	const uint64_t began = own_time_us();
	question.follows_peaks = has_spare_time(meter);
	if (question.follows_peaks && limits->measures_peak)
		question.threshold = MIN(question.threshold, well_above(limits->peak_memory));
	meter->measured_us = monotonic_us();
	const struct memory_sum sum = memory_add_up(sandbox, &question);
	meter->estimate = sum.bytes.most;
	limits->peak_memory = MAX(limits->peak_memory, MAX(sum.bytes.least, sum.peak_of_one));
	FOR_EACH_JOB(job, sandbox)
		usage_of(job)->memory.peak =
			MAX(usage_of(job)->memory.peak,
			    MAX(usage_of(job)->memory.bytes.least, usage_of(job)->memory.peak_of_one));
	spend_time(meter, own_time_us() - began);
	return sum;
}

static int enforce(struct sandbox *sandbox, struct memory_question question)
{
	question.threshold += memory_ceiling(sandbox);
	const struct memory_sum sum = measure(sandbox, question);
	if (jobs_of(sandbox))
		memory_judge_jobs(sandbox, &sum);
	else if (MAX(sum.bytes.least, sum.peak_of_one) > limit_of(sandbox))
		limit_end_sandbox(sandbox, LIMIT_MEMORY);
	return sum.error;
}

static void schedule(struct sandbox *sandbox, uint64_t cost_us)
{
	struct memory_meter *meter = &limits_of(sandbox)->memory;
	const uint64_t room = room_left(sandbox), rest_ms = MIN(cost_us / 500, MAX_INTERVAL_MS);
	uint64_t wait_ms = MAX(time_to_fill_ms(sandbox, room, FASTEST_GROWTH_PER_MS), MIN_INTERVAL_MS);
	meter->rest = (struct memory_rest){0};
	if (rest_ms > wait_ms) {
		const uint64_t fall = room + least_limit(sandbox) / REST_SLACK_DIVISOR;
		meter->rest = (struct memory_rest){monotonic_ms() + rest_ms,
						   excess_of(available_on_host(sandbox), fall)};
	}
	if (is_vacant(sandbox))
		return;
	if (wants_peak(sandbox))
		wait_ms = MIN(wait_ms,
			      PEAK_INTERVAL_MS + cost_us / 20 + (monotonic_ms() - meter->changed_ms) / 4);
	timer_arm(sandbox->reactor, &meter->tick, MIN(wait_ms, MAX_INTERVAL_MS));
}

/* A costly measurement is followed by a rest. The host's one figure is cheap, and shows a runaway meanwhile.
 */
static bool may_rest(struct sandbox *sandbox)
{
	const struct memory_rest *rest = &limits_of(sandbox)->memory.rest;
	return monotonic_ms() < rest->ends_ms && available_on_host(sandbox) >= rest->least_available;
}

static void look(struct sandbox *sandbox, struct memory_question question)
{
	struct memory_meter *meter = &limits_of(sandbox)->memory;
	const uint64_t began = own_time_us(), before = meter->estimate;
	meter->buffer_bytes = buffers_bytes(
		sandbox, excess_of(least_limit(sandbox), excess_of(before, meter->buffer_bytes)));
	const int err = enforce(sandbox, question);
	if (meter->estimate != before)
		meter->changed_ms = monotonic_ms();
	if (sandbox->ended)
		return;
	if (meter_has_failed(sandbox, LIMIT_MEMORY, err))
		timer_arm(sandbox->reactor, &meter->tick, METER_RETRY_MS);
	else
		schedule(sandbox, own_time_us() - began);
}

static void on_tick(struct timer *timer)
{
	struct sandbox *sandbox = CONTAINER_OF(timer, struct limits, memory.tick)->sandbox;
	struct limits *limits = limits_of(sandbox);
	limits->doze.is_due =
		jobs_of(sandbox) &&
		monotonic_ms() >= MAX(limits->memory.changed_ms, limits->doze.tried_ms) + DOZE_AFTER_MS;
	if (may_rest(sandbox))
		timer_arm(sandbox->reactor, timer, MIN_INTERVAL_MS);
	else
		look(sandbox, (struct memory_question){.holds_crowd = true});
}

static bool may_be_over_limit(const struct sandbox *sandbox)
{
	const uint64_t elapsed_ms = (monotonic_us() - limits_of(sandbox)->memory.measured_us) / 1000;
	return elapsed_ms >= time_to_fill_ms(sandbox, room_left(sandbox), FASTEST_GROWTH_PER_MS);
}

static bool needs_a_look(const struct sandbox *sandbox)
{
	return sandbox->vfs.quota && !sandbox->ended && (wants_peak(sandbox) || may_be_over_limit(sandbox));
}

/* With no time to spare, the peak goes by this process alone. */
static void look_before_release(struct sandbox *sandbox, const struct task *task)
{
	const struct address_space *space = limited_process(task->process)->address_space;
	struct job *job = jobs_of(sandbox) ? job_answering_for(task->process, sandbox) : NULL;
	limits_of(sandbox)->peak_memory = MAX(limits_of(sandbox)->peak_memory, space->peak);
	if (job)
		usage_of(job)->memory.peak = MAX(usage_of(job)->memory.peak, space->peak);
	if (has_spare_time(&limits_of(sandbox)->memory) || may_be_over_limit(sandbox))
		enforce(sandbox,
			(struct memory_question){.threshold = limit_of(sandbox) / RELEASE_SLACK_DIVISOR,
						 .skips_sleepers = true,
						 .just_read = space});
}

void limits_note_unmapping(const struct task *task)
{
	if (!task->sandbox->vfs.quota || task->tid == task->sandbox->init_pid || address_space_read(task))
		return;
	FOR_SELF_AND_ANCESTORS(sandbox, task->sandbox)
		if (needs_a_look(sandbox))
			look_before_release(sandbox, task);
}

void limits_note_leaving(const struct task *task)
{
	/* The child of a vfork leaves its memory to its parent. */
	if (limited_process(task->process)->address_space->references > 1)
		return;
	bool matters = false;
	FOR_SELF_AND_ANCESTORS(sandbox, task->sandbox)
		matters |= needs_a_look(sandbox);
	if (matters)
		limits_note_unmapping(task);
}

void limits_note_signal(const struct task *task, int signal)
{
	/* Those that timers and runtimes send by the thousand are left out, with those that cannot kill. */
	if (signal && (signal <= SIGTERM || signal == SIGXCPU || signal == SIGXFSZ || signal == SIGSYS) &&
	    signal != SIGALRM)
		limits_note_leaving(task);
}

void memory_meter_check(struct sandbox *sandbox)
{
	if (!sandbox->vfs.quota || sandbox->ended)
		return;
	limits_of(sandbox)->memory.changed_ms = monotonic_ms();
	look(sandbox, (struct memory_question){.skips_sleepers = true});
}

bool memory_meter_admit(struct sandbox *sandbox, uint64_t bytes)
{
	struct memory_meter *meter = &limits_of(sandbox)->memory;
	if (bytes > limit_of(sandbox))
		return false;
	const uint64_t others = limit_of(sandbox) - bytes;
	if (meter->estimate > others)
		measure(sandbox, (struct memory_question){.threshold = others});
	if (meter->estimate > others || (sandbox->parent && !memory_meter_admit(sandbox->parent, bytes)))
		return false;
	meter->estimate += bytes;
	return true;
}

void memory_meter_start(struct sandbox *sandbox)
{
	struct memory_meter *meter = &limits_of(sandbox)->memory;
	meter->tick.fire = on_tick;
	meter->measured_us = monotonic_us();
	meter->changed_ms = monotonic_ms();
	if (sandbox->vfs.quota)
		schedule(sandbox, 0);
}

void memory_meter_finish(struct sandbox *sandbox)
{
	struct limits *limits = limits_of(sandbox);
	timer_disarm(sandbox->reactor, &limits->memory.tick);
	shared_mappings_destroy(sandbox);
	uint64_t left = quota_measure_memory(&sandbox->vfs) + ipc_memory_bytes(sandbox);
	limits->peak_memory = MAX(limits->peak_memory, left);
	if (left > limit_of(sandbox) && !jobs_of(sandbox))
		limit_end_sandbox(sandbox, LIMIT_MEMORY);
}

uint64_t sandbox_memory_total(struct sandbox *sandbox)
{
	struct limits *limits = limits_of(sandbox);
	limits->host_memory = limits->host_memory ?: host_memory_bytes();
	return MIN(limit_of(sandbox), limits->host_memory);
}

struct memory_view sandbox_memory(struct sandbox *sandbox)
{
	const uint64_t total = sandbox_memory_total(sandbox);
	const struct memory_sum sum = measure(
		sandbox, (struct memory_question){
				 .threshold = has_spare_time(&limits_of(sandbox)->memory) ? 0 : total / 2});
	const uint64_t left = excess_of(total, sum.bytes.most), on_host = available_on_host(sandbox);
	return (struct memory_view){total, MIN(left, on_host), sum.bytes.most - sum.shared, sum.shared};
}
