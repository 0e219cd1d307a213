/* Which CPUs the sandbox has, and how much of their time it has used. */
#include <time.h>

#include "emulation/core/host_task.h"
#include "emulation/limits/meters.h"
#include "emulation/limits/usage.h"
#include "emulation/process/jobs.h"

#define NS_PER_MS 1000000
#define MAX_INTERVAL_MS 1000

/* The kernel's clocks of a process. The first two go by ticks, and only divide the third between user and
 * system. */
enum process_clock {
	CLOCK_TICKED_TOTAL,
	CLOCK_TICKED_USER,
	CLOCK_EXACT_TOTAL,
};

static cpu_set_t cpus_of_host(void)
{
	cpu_set_t cpus = {0};
	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		CPU_SET(0, &cpus);
	return cpus;
}

cpu_set_t sandbox_cpus(const struct sandbox *sandbox)
{
	return CPU_COUNT(&limits_of(sandbox)->cpus) ? limits_of(sandbox)->cpus : cpus_of_host();
}

/* From the one that the scheduler chose for us, so that sandboxes side by side do not all take the first. */
static cpu_set_t choose_cpus(cpu_set_t offered, uint64_t count)
{
	if (!count)
		return offered;
	cpu_set_t chosen = {0};
	int first = abs(sched_getcpu());
	for (int step = 0; count && step < CPU_SETSIZE; step++) {
		int cpu = (first + step) % CPU_SETSIZE;
		if (CPU_ISSET(cpu, &offered)) {
			CPU_SET(cpu, &chosen);
			count--;
		}
	}
	return chosen;
}

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec time;
	return clock_gettime(clock, &time) ? 0 : time.tv_sec * 1000000000ULL + time.tv_nsec;
}

uint64_t own_time_us(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) / 1000;
}

uint64_t time_to_fill_ms(const struct sandbox *sandbox, uint64_t room, uint64_t per_cpu_and_ms)
{
	return room / per_cpu_and_ms / MAX(CPU_COUNT(&limits_of(sandbox)->cpus), 1);
}

static uint64_t process_clock_ns(pid_t pid, enum process_clock clock)
{
	return clock_ns((clockid_t)(~(unsigned)pid << 3 | clock));
}

/* Its own time alone. What it has collected from its children is theirs, and SIG_IGN would lose it. */
static void add_time_of(pid_t pid, uint64_t *user_ns, uint64_t *system_ns)
{
	uint64_t total = process_clock_ns(pid, CLOCK_EXACT_TOTAL);
	uint64_t ticked_user = process_clock_ns(pid, CLOCK_TICKED_USER);
	uint64_t ticked = ticked_user || total > NS_PER_MS ? process_clock_ns(pid, CLOCK_TICKED_TOTAL) : 0;
	uint64_t system =
		ticked > ticked_user ? (unsigned __int128)total * (ticked - ticked_user) / ticked : 0;
	*user_ns += total - system;
	*system_ns += system;
}

void limits_note_process_end(const struct process *process)
{
	struct limits *limits = limits_of(process->sandbox);
	add_time_of(process->pid, &limits->ended_user_ns, &limits->ended_system_ns);
	FOR_SELF_AND_ANCESTORS(sandbox, process->sandbox) {
		const struct job *job = jobs_of(sandbox) ? job_answering_for(process, sandbox) : NULL;
		if (job)
			usage_of(job)->ended_cpu_ns += process_cpu_ns(process->pid);
	}
	crowd_note_process_end(process->sandbox);
}

struct cpu_time sandbox_cpu_time(const struct sandbox *sandbox)
{
	uint64_t user_ns = 0, system_ns = 0;
	FOR_EACH_IN_TREE(member, sandbox) {
		user_ns += limits_of(member)->ended_user_ns;
		system_ns += limits_of(member)->ended_system_ns;
		FOR_EACH_PROCESS(process, member)
			if (process->thread_count)
				add_time_of(process->pid, &user_ns, &system_ns);
	}
	return (struct cpu_time){user_ns / NS_PER_MS, system_ns / NS_PER_MS};
}

/* Gives the time that is left. */
static uint64_t check(struct sandbox *sandbox)
{
	const struct cpu_time time = sandbox_cpu_time(sandbox);
	uint64_t used = time.user_ms + time.system_ms, limit = limits_of(sandbox)->values[LIMIT_CPU_TIME];
	if (used >= limit)
		limit_end_sandbox(sandbox, LIMIT_CPU_TIME);
	return limit - MIN(used, limit);
}

/* Gives the least time that one of them has left, or 0 if none has a limit to reach. */
static uint64_t check_jobs(struct sandbox *sandbox)
{
	uint64_t least = 0;
	FOR_EACH_JOB(job, sandbox) {
		if (!job->order.cpu_limit_ms || job->end_reason || (job->end_is_told && !job->process_count))
			continue;
		const uint64_t left = excess_of(job->order.cpu_limit_ms, job_cpu_ns(job) / NS_PER_MS);
		if (left)
			least = MIN(least ?: left, left);
		else
			limit_end_job(job, LIMIT_CPU_TIME);
	}
	return least;
}

static void check_and_schedule(struct sandbox *sandbox, struct timer *timer,
			       uint64_t (*time_left)(struct sandbox *))
{
	uint64_t began = own_time_us(), left = time_left(sandbox), cost_ms = (own_time_us() - began) / 1000;
	if (left)
		timer_arm(sandbox->reactor, timer,
			  MAX(MIN(time_to_fill_ms(sandbox, left, 1), MAX_INTERVAL_MS), 2 + 4 * cost_ms));
}

static void on_tick(struct timer *timer)
{
	check_and_schedule(CONTAINER_OF(timer, struct limits, cpu_tick)->sandbox, timer, check);
}

static void on_jobs_tick(struct timer *timer)
{
	check_and_schedule(CONTAINER_OF(timer, struct limits, jobs_cpu_tick)->sandbox, timer, check_jobs);
}

void cpu_meter_check_jobs(struct sandbox *sandbox)
{
	struct timer *timer = &limits_of(sandbox)->jobs_cpu_tick;
	timer->fire = on_jobs_tick;
	timer_disarm(sandbox->reactor, timer);
	if (!sandbox->ended)
		on_jobs_tick(timer);
}

void cpu_meter_start(struct sandbox *sandbox)
{
	struct limits *limits = limits_of(sandbox);
	const struct sandbox *parent = sandbox->parent;
	const cpu_set_t offered = parent ? sandbox_cpus(parent) : cpus_of_host();
	limits->cpus = choose_cpus(offered, limits->values[LIMIT_CPUS]);
	limits->leaves_a_cpu_free =
		!CPU_EQUAL(&limits->cpus, &offered) || (parent && limits_of(parent)->leaves_a_cpu_free);
	limits->cpu_tick.fire = on_tick;
	if (limits->values[LIMIT_CPU_TIME])
		on_tick(&limits->cpu_tick);
}

void cpu_meter_finish(struct sandbox *sandbox)
{
	timer_disarm(sandbox->reactor, &limits_of(sandbox)->cpu_tick);
	timer_disarm(sandbox->reactor, &limits_of(sandbox)->jobs_cpu_tick);
	if (limits_of(sandbox)->values[LIMIT_CPU_TIME])
		check(sandbox);
}
