/* What exec keeps in each process and task. */
#pragma once

#include "emulation/core/task.h"

/* At the exec event. Gives the task, which may be a new one in its place. */
typedef struct task *exec_completion(struct task *task);

struct process_exec {
	struct load_plan *plan; /* from exec until the loader has fetched it */
	uint64_t loader_path;   /* where the loader says that it keeps LOADER_PATH */
	uint64_t plan_address;  /* where the loader keeps its plan; 0 until it has asked */
	bool is_spoiled;        /* it is being killed, and may hold an image that is not the loader */
	bool may_swap;          /* see swaps.h */
};

struct task_exec {
	exec_completion *completion; /* while the kernel runs its exec */
	struct load_plan *plan;
};

PROCESS_STATE(process_exec, process_exec, exec_part)
TASK_STATE(task_exec, task_exec, exec_part)

static inline bool is_in_exec(const struct task *task)
{
	return task_exec(task)->completion;
}
