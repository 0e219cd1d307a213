/*
 * The scheduler shares the CPUs out by task, so a crowd of busy guests would leave the supervisor too little
 * time to measure them, just when they grow fastest.
 */

#include "base/broker.h"
#include "base/sort.h"
#include "emulation/core/host_task.h"
#include "emulation/limits/meters.h"

#define CROWD_PER_CPU 8
#define SESSIONS_PER_CPU 2
#define BUSY_PER_CPU 2
#define LOWEST_PRIORITY 19
/* Each busy task delays the supervisor by a time slice. The further off a limit, the more of that it can
 * bear. */
#define MEMORY_PER_TASK (64 << 20)
#define CPU_MS_PER_TASK 100

static uint64_t bearable_count(const struct limits *limits, uint64_t least_per_cpu)
{
	uint64_t by_memory = (limits->values[LIMIT_MEMORY] ?: UINT64_MAX) / MEMORY_PER_TASK;
	uint64_t by_time = (limits->values[LIMIT_CPU_TIME] ?: UINT64_MAX) / CPU_MS_PER_TASK;
	return MAX(MIN(by_memory, by_time), least_per_cpu * CPU_COUNT(&limits->cpus));
}

static void lower_priority_in_crowd(const struct sandbox *sandbox, const struct task *task)
{
	const struct limits *limits = limits_of(sandbox);
	uint64_t count = tasks_in_tree(sandbox), bearable = bearable_count(limits, CROWD_PER_CPU);
	if (count <= bearable || limits->leaves_a_cpu_free)
		return;
	/* Each step takes a fifth off the weight, so all the tasks beyond weigh less than those before. */
	int nice = (int)MIN((count - bearable) * 8 / bearable, LOWEST_PRIORITY);
	if (getpriority(PRIO_PROCESS, task->tid) < nice)
		broker_tune(task->tid, BROKER_NICE, nice);
}

void limits_note_birth(const struct task *task)
{
	FOR_SELF_AND_ANCESTORS(sandbox, task->sandbox)
		lower_priority_in_crowd(sandbox, task);
}

static bool host_schedules_by_session(void)
{
	AUTO_BUFFER struct buffer text = {0};
	int err = read_file_at(AT_FDCWD, "/proc/sys/kernel/sched_autogroup_enabled", &text, 16);
	return err ? err != -ENOENT : *buffer_text(&text) != '0';
}

/* Of those that may run on any of the sandbox's CPUs. */
static size_t count_sessions(const struct sandbox *sandbox)
{
	AUTO_FREE pid_t *sessions = NULL;
	size_t count = 0, distinct = 0;
	FOR_EACH_IN_TREE(member, sandbox)
		FOR_EACH_PROCESS(process, member)
			if (process->thread_count && !limited_process(process)->spares_a_cpu)
				APPEND(sessions, count) = limited_process(process)->session;
	if (count)
		qsort(sessions, count, sizeof(pid_t), compare_ints);
	for (size_t i = 0; i < count; i++)
		distinct += i == 0 || sessions[i] != sessions[i - 1];
	return distinct;
}

static bool has_too_many_sessions(const struct sandbox *sandbox)
{
	const uint64_t bearable = bearable_count(limits_of(sandbox), SESSIONS_PER_CPU);
	return !limits_of(sandbox)->leaves_a_cpu_free && tasks_in_tree(sandbox) > bearable &&
	       count_sessions(sandbox) > bearable;
}

static int reserved_cpu(struct sandbox *sandbox)
{
	int cpu = 0;
	while (cpu < CPU_SETSIZE - 1 && !CPU_ISSET(cpu, &limits_of(sandbox_outermost(sandbox))->cpus))
		cpu++;
	return cpu;
}

static void move_to_reserved_cpu(struct sandbox *top)
{
	cpu_set_t reserved = {0};
	CPU_SET(reserved_cpu(top), &reserved);
	if (!limits_of(top)->stays_on_reserved_cpu)
		limits_of(top)->stays_on_reserved_cpu =
			sched_setaffinity(0, sizeof(reserved), &reserved) == 0;
}

void limits_spare_cpu(const struct process *process, cpu_set_t *cpus)
{
	if (!limited_process(process)->spares_a_cpu || !CPU_ISSET(reserved_cpu(process->sandbox), cpus))
		return;
	if (CPU_COUNT(cpus) == 1)
		*cpus = limits_of(process->sandbox)->cpus;
	if (CPU_COUNT(cpus) > 1)
		CPU_CLR(reserved_cpu(process->sandbox), cpus);
}

/*
 * With sched_autogroup each session weighs as much as the supervisor's, whatever its tasks' nice values. So
 * the sessions beyond what the limits can bear are kept off one CPU, and the supervisor stays on that.
 */
void limits_note_new_session(struct process *process)
{
	struct sandbox *top = sandbox_outermost(process->sandbox);
	bool is_one_too_many = false;
	limited_process(process)->session = process->pid;
	FOR_SELF_AND_ANCESTORS(sandbox, process->sandbox)
		is_one_too_many |= has_too_many_sessions(sandbox);
	if (!is_one_too_many || CPU_COUNT(&limits_of(top)->cpus) < 2 || !host_schedules_by_session())
		return;
	move_to_reserved_cpu(top);
	limited_process(process)->spares_a_cpu = true;
	for (const struct task *task = process->threads; task; task = task->next_thread) {
		cpu_set_t cpus = limits_of(process->sandbox)->cpus;
		sched_getaffinity(task->tid, sizeof(cpus), &cpus);
		limits_spare_cpu(process, &cpus);
		broker_set_affinity(task->tid, &cpus);
	}
}

void crowd_note_process_end(struct sandbox *sandbox)
{
	struct sandbox *top = sandbox_outermost(sandbox);
	struct limits *limits = limits_of(top);
	if (limits->stays_on_reserved_cpu &&
	    tasks_in_tree(top) <= (size_t)SESSIONS_PER_CPU * CPU_COUNT(&limits->cpus))
		limits->stays_on_reserved_cpu =
			sched_setaffinity(0, sizeof(limits->cpus), &limits->cpus) != 0;
}

void crowd_hold(struct sandbox *sandbox)
{
	const struct limits *limits = limits_of(sandbox);
	const size_t left_running = (size_t)BUSY_PER_CPU * CPU_COUNT(&limits->cpus);
	if (limits->leaves_a_cpu_free || tasks_in_tree(sandbox) <= left_running)
		return;
	size_t busy = 0;
	FOR_EACH_IN_TREE(member, sandbox)
		FOR_EACH_TASK(task, member) {
			struct host_status status;
			if (host_status_read(task->tid, &status) == 0 && status.state == 'R' &&
			    ++busy > left_running)
				task->is_held = THE_HOOK(interrupt, task);
		}
}
