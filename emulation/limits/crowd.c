/*
 * The scheduler shares the CPUs out by task, so a crowd of busy guests would leave the supervisor too little
 * time to measure them, just when they grow fastest.
 */
#include <sys/ptrace.h>

#include "emulation/limits/meters.h"

#define CROWD_PER_CPU 8
#define BUSY_PER_CPU 2
#define LOWEST_PRIORITY 19
/* Each busy task delays the supervisor by a time slice. The further off a limit, the more of that it can
 * bear. */
#define MEMORY_PER_TASK (64 << 20)
#define CPU_MS_PER_TASK 100

static uint64_t bearable_tasks(const struct limits *limits)
{
	uint64_t by_memory = (limits->values[LIMIT_MEMORY] ?: UINT64_MAX) / MEMORY_PER_TASK;
	uint64_t by_time = (limits->values[LIMIT_CPU_TIME] ?: UINT64_MAX) / CPU_MS_PER_TASK;
	return MAX(MIN(by_memory, by_time), (uint64_t)CROWD_PER_CPU * CPU_COUNT(&limits->cpus));
}

static void lower_priority_in_crowd(const struct sandbox *sandbox, const struct task *task)
{
	const struct limits *limits = &sandbox->limits;
	uint64_t count = tasks_in_tree(sandbox), bearable = bearable_tasks(limits);
	if (count <= bearable || limits->leaves_a_cpu_free)
		return;
	/* Each step takes a fifth off the weight, so all the tasks beyond weigh less than those before. */
	int nice = (int)MIN((count - bearable) * 8 / bearable, LOWEST_PRIORITY);
	if (getpriority(PRIO_PROCESS, task->tid) < nice)
		setpriority(PRIO_PROCESS, task->tid, nice);
}

void limits_note_birth(const struct task *task)
{
	FOR_SELF_AND_ANCESTORS(sandbox, task->sandbox)
		lower_priority_in_crowd(sandbox, task);
}

void crowd_hold(struct sandbox *sandbox)
{
	const struct limits *limits = &sandbox->limits;
	const size_t left_running = (size_t)BUSY_PER_CPU * CPU_COUNT(&limits->cpus);
	if (limits->leaves_a_cpu_free || tasks_in_tree(sandbox) <= left_running)
		return;
	size_t busy = 0;
	FOR_EACH_IN_TREE(member, sandbox)
	FOR_EACH_TASK(task, member) {
		struct host_status status;
		if (host_status_read(task->tid, &status) == 0 && status.state == 'R' && ++busy > left_running)
			task->is_held = ptrace(PTRACE_INTERRUPT, task->tid, 0, 0) == 0;
	}
}
