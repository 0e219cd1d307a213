#include "emulation/process/pause.h"

#include <signal.h>

#include "emulation/core/host_task.h"
#include "emulation/process/jobs.h"

/* They spare the tracer a search at each event. */
static bool has_ever_paused, may_have_stops_to_return;

void sandbox_pause(struct sandbox *sandbox)
{
	if (jobs_of(sandbox)->is_paused)
		return;
	jobs_of(sandbox)->is_paused = has_ever_paused = true;
	/* One in a traced call stops at its exit in any case. */
	FOR_EACH_IN_TREE(member, sandbox)
		FOR_EACH_TASK(task, member)
			task->is_held |= THE_HOOK(is_in_traced_call, task) || THE_HOOK(interrupt, task);
}

void sandbox_resume(struct sandbox *sandbox)
{
	jobs_of(sandbox)->is_paused = false;
	may_have_stops_to_return = true;
	(void)raise(SIGCHLD);
}

bool sandbox_is_paused(const struct sandbox *sandbox)
{
	bool is_paused = false;
	FOR_SELF_AND_ANCESTORS(each, sandbox)
		is_paused |= jobs_of(each) && jobs_of(each)->is_paused;
	return is_paused;
}

bool pause_is_under_way(const struct sandbox *sandbox)
{
	struct host_status status;
	FOR_EACH_IN_TREE(member, sandbox)
		FOR_EACH_TASK(task, member)
			if (!job_thread_of(task)->kept_stop && host_status_read(task->tid, &status) == 0 &&
			    status.state == 'R')
				return true;
	return false;
}

bool pause_keeps_stop(const struct sandbox *top, pid_t tid, int status)
{
	const struct task *task = has_ever_paused ? task_find_in_tree(top, tid) : NULL;
	if (!task)
		return false;
	/* After an exec by another thread, one that was kept under this id is of a task that has gone. */
	job_thread_of(task)->kept_stop = sandbox_is_paused(task->sandbox) ? status : 0;
	return job_thread_of(task)->kept_stop;
}

bool pause_returns_stop(const struct sandbox *top, pid_t *tid, int *status)
{
	if (!may_have_stops_to_return)
		return false;
	FOR_EACH_IN_TREE(member, top)
		FOR_EACH_TASK(task, member)
			if (job_thread_of(task)->kept_stop && !sandbox_is_paused(member)) {
				*tid = task->tid;
				*status = job_thread_of(task)->kept_stop;
				job_thread_of(task)->kept_stop = 0;
				return true;
			}
	may_have_stops_to_return = false;
	return false;
}
