#include "emulation/exec/exec.h"

#include <signal.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/paths.h"
#include "emulation/core/sandbox.h"
#include "emulation/exec/arguments.h"
#include "emulation/exec/noexec.h"
#include "emulation/exec/plan.h"
#include "emulation/exec/swaps.h"
#include "emulation/process/credentials.h"

/* A successful exec never comes back here. */
static void after_failed_exec(struct call *call, long *result, void *data UNUSED)
{
	load_plan_free(TAKE(task_exec(call->task)->plan));
	task_exec(call->task)->completion = NULL;
	if (*result == -ERESTARTNOINTR)
		return;
	*result = -EPERM;
	exec_note_spoiled(call->task);
}

struct verdict exec_continue(struct call *call, uint64_t path, exec_completion *completion)
{
	if (call->number == SYS_execveat)
		memmove(call->args + 1, call->args + 2, 2 * sizeof(*call->args));
	call->number = SYS_execve;
	call->args[0] = path;
	task_exec(call->task)->completion = completion;
	return reply_continue_then(call, after_failed_exec, NULL);
}

static exec_completion start_program;

static int plan_exec(const struct call *call, int dir_fd, uint64_t path_address, int flags,
		     struct load_plan **plan)
{
	char path[PATH_MAX];
	struct vfs_node *node;
	int err = flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) ? -EINVAL
								 : read_path(call, path_address, path);
	err = err ?: resolve_copied(call->task, dir_fd, path, flags, &node);
	if (err)
		return err;
	bool by_descriptor = dir_fd != AT_FDCWD && *path != '/';
	AUTO_FREE char *name =
		by_descriptor ? xprintf("/dev/fd/%d%s%s", dir_fd, *path ? "/" : "", path) : xstrdup(path);
	bool name_is_lost = by_descriptor && (descriptor_flags(call->task, dir_fd) & O_CLOEXEC);
	err = load_plan_make(call->task, node, name, name_is_lost, plan);
	if (!err) {
		const char *task_name = path_last_name(*path ? path : node->name);
		memcpy((*plan)->task_name, task_name, MIN(strlen(task_name), sizeof((*plan)->task_name) - 1));
	}
	return err;
}

/* The path is argument `first`, and the two lists follow it. */
static struct verdict exec_at(struct call *call, int dir_fd, int first, int flags)
{
	struct load_plan *plan = NULL;
	struct vfs *vfs = &call->task->sandbox->vfs;
	if (vfs->has_idled)
		vfs_catch_up(vfs);
	int err = plan_exec(call, dir_fd, call->args[first], flags, &plan);
	if (err)
		return reply_error(err);
	size_t added_bytes =
		MAX(sizeof(LOADER_PATH), plan->file_name.length + 1) + plan->new_arguments.length;
	uint64_t loader_path = process_exec(call->task->process)->loader_path;
	err = check_exec_arguments(call, call->args[first + 1], call->args[first + 2], added_bytes,
				   &plan->replaced_length)
		      ?: ASK_HOOKS(program_may_run, call, plan) ?: exec_place_path(call, LOADER_PATH, &loader_path);
	if (err) {
		load_plan_free(plan);
		return reply_error(err);
	}
	load_plan_free(task_exec(call->task)->plan);
	task_exec(call->task)->plan = plan;
	CALL_HOOKS(task_leaving, call->task);
	return exec_continue(call, loader_path, start_program);
}

static struct verdict try_exec(struct call *call)
{
	struct verdict verdict = call->number == SYS_execve
					 ? exec_at(call, AT_FDCWD, 0, 0)
					 : exec_at(call, arg_int(call, 0), 1, arg_int(call, 4));
	bool is_being_asked = verdict.kind == VERDICT_RESULT && verdict.value == -EINPROGRESS;
	return is_being_asked ? (struct verdict){.kind = VERDICT_PARKED} : verdict;
}

struct verdict sys_execveat(struct call *call)
{
	return call_try_until_done(call, try_exec);
}

struct verdict sys_execve(struct call *call)
{
	return sys_execveat(call);
}

/* The new image has not run and has one thread, so its memory is as the kernel left it. */
int exec_check_loader(const struct task *task, struct file_id loader, struct short_text started_as)
{
	struct stat st;
	Elf64_auxv_t items[MAX_AUXILIARY_ITEMS] = {0};
	AUTO_CLOSE int fd = open(short_printf("/proc/%d/auxv", task->tid).text, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, items, sizeof(items) - sizeof(*items)) <= 0 ||
	    stat(short_printf("/proc/%d/exe", task->tid).text, &st))
		return -ESRCH;
	const Elf64_auxv_t *item = items;
	while (item->a_type != AT_EXECFN && item->a_type != AT_NULL)
		item++;
	struct short_text path;
	const size_t size = strlen(started_as.text) + 1;
	int err = task_read(task, item->a_un.a_val, path.text, size);
	if (err == -ESRCH)
		return err;
	bool is_loader =
		!err && memcmp(path.text, started_as.text, size) == 0 && same_file(file_id_of(&st), loader);
	return is_loader ? 0 : -EPERM;
}

/* It cannot be inspected if it has been killed meanwhile, which is no fault of its own. */
struct task *exec_stop_image(struct task *task, int err)
{
	process_exec(task->process)->is_spoiled = true;
	if (err == -ESRCH)
		kill(task->tid, SIGKILL);
	else
		exec_note_spoiled(task);
	return task;
}

static struct task *start_program(struct task *task)
{
	struct process *process = task->process;
	struct load_plan *plan = TAKE(task_exec(task)->plan);
	int err = exec_check_loader(task, task->sandbox->loader.id, (struct short_text){LOADER_PATH});
	if (err) {
		load_plan_free(plan);
		return exec_stop_image(task, err);
	}
	load_plan_free(process_exec(process)->plan);
	process_exec(process)->plan = plan;
	process_exec(process)->plan_address = 0;
	vfs_release(process->program);
	process->program = TAKE(plan->node);
	process->dumpable = 1;
	process->has_several_tables = false;
	buffer_free(&process->script_arguments);
	buffer_add(&process->script_arguments, buffer_text(&plan->new_arguments), plan->new_arguments.length);
	process->replaced_length = plan->new_argument_count ? plan->replaced_length : 0;
	credentials_after_exec(task);
	CALL_HOOKS(task_new_program, task);
	return task;
}

struct task *exec_completed(struct task *task)
{
	exec_completion *completion = TAKE(task_exec(task)->completion);
	return completion ? completion(task) : exec_stop_image(task, -EPERM);
}

static void inherit(struct task *parent, struct task *task, uint64_t clone_flags UNUSED)
{
	if (!parent || parent->process == task->process)
		return;
	*process_exec(task->process) = *process_exec(parent->process);
	process_exec(task->process)->plan = NULL;
}

static void drop_plan(struct process *process)
{
	load_plan_free(TAKE(process_exec(process)->plan));
}

static void drop_pending_plan(struct task *task)
{
	load_plan_free(task_exec(task)->plan);
}

/* Any other call shows that the loader has what it needs. It closes half a delivery before it asks again. */
static void drop_fetched_plan(const struct call *call)
{
	if (call->number != SYS_prctl && call->number != SYS_close)
		drop_plan(call->task->process);
}

struct part exec_part = {
	.process_bytes = sizeof(struct process_exec),
	.task_bytes = sizeof(struct task_exec),
	.hooks.task_birth = inherit,
	.hooks.task_end = drop_pending_plan,
	.hooks.process_end = drop_plan,
	.hooks.call_begin = drop_fetched_plan,
	.hooks.serve_instead = exec_serve_request,
	.hooks.file_given = noexec_note_open,
};
