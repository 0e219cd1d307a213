/* Puts what files hold down to the commands that have written them. The quota knows a job by its number. */
#include "emulation/limits/meters.h"
#include "emulation/process/jobs.h"
#include "vfs/core/quota.h"

/* All of a child sandbox's files go to the job that it runs in. */
#define WRITER_IN_CHILD UINT64_MAX

uint64_t writer_of(const struct task *task)
{
	const struct sandbox *sandbox = task->sandbox;
	if (!jobs_of(sandbox))
		return sandbox->parent ? WRITER_IN_CHILD : 0;
	return task->process->job ? task->process->job->number : 0;
}

uint64_t writer_find(struct vfs *vfs)
{
	const struct sandbox *sandbox = CONTAINER_OF(vfs, struct sandbox, vfs);
	const struct task *task = task_find_in_tree(sandbox, current_request.caller);
	if (!task)
		return 0;
	FOR_SELF_AND_ANCESTORS(around, task->sandbox) {
		struct job *job = job_answering_for(task->process, around);
		if (job)
			usage_of(job)->disk.has_written = true;
	}
	if (!jobs_of(sandbox))
		return writer_of(task);
	const struct job *job = job_answering_for(task->process, sandbox);
	return job ? job->number : 0;
}

struct job *writer_job(const struct sandbox *sandbox, const struct sandbox *member, uint64_t writer)
{
	if (member != sandbox) {
		const struct task *init = task_find(member, member->init_pid);
		return init ? job_answering_for(init->process, sandbox) : NULL;
	}
	struct job *job;
	DL_SEARCH_SCALAR(jobs_of(sandbox)->all, job, number, writer);
	return job;
}

struct visit {
	struct quota_visitor visitor;
	const struct sandbox *sandbox, *member;
	job_charger *charge;
};

static void visit_file(struct quota_visitor *visitor, uint64_t writer, uint64_t bytes)
{
	const struct visit *visit = CONTAINER_OF(visitor, struct visit, visitor);
	struct job *job = writer_job(visit->sandbox, visit->member, writer);
	if (job)
		visit->charge(job, bytes);
}

void writers_charge(struct sandbox *sandbox, enum limit limit, job_charger *charge)
{
	FOR_EACH_IN_TREE(member, sandbox) {
		struct visit visit = {{visit_file}, sandbox, member, charge};
		(limit == LIMIT_MEMORY ? quota_visit_memory : quota_visit_disk)(&member->vfs, &visit.visitor);
	}
}
