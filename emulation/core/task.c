#include "emulation/core/task.h"

#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

#include "emulation/core/host_task.h"
#include "emulation/core/sandbox.h"

#define MIN_ZOMBIES_BEFORE_PRUNING 256
#define ALL_CAPABILITIES ((1ULL << (CAP_LAST_CAP + 1)) - 1)

static struct fs_state *fs_new(struct vfs_node *root, struct vfs_node *cwd, mode_t umask)
{
	struct fs_state *fs = NEW(struct fs_state);
	*fs = (struct fs_state){1, root, cwd, umask};
	vfs_hold(root);
	vfs_hold(cwd);
	return fs;
}

static void fs_drop(struct fs_state *fs)
{
	if (--fs->references)
		return;
	vfs_release(fs->root);
	vfs_release(fs->cwd);
	free(fs);
}

void task_unshare_fs(struct task *task)
{
	struct fs_state *shared = task->fs;
	task->fs = fs_new(shared->root, shared->cwd, shared->umask);
	fs_drop(shared);
}

static void credentials_drop(struct credentials *credentials)
{
	if (--credentials->references)
		return;
	free(credentials->groups);
	free(credentials);
}

struct credentials *task_own_credentials(struct task *task)
{
	struct credentials *shared = task->credentials;
	if (shared->references == 1)
		return shared;
	struct credentials *own = NEW(struct credentials);
	*own = *shared;
	own->references = 1;
	own->groups = xresize(NULL, shared->group_count + 1, sizeof(gid_t));
	for (size_t i = 0; i < shared->group_count; i++)
		own->groups[i] = shared->groups[i];
	shared->references--;
	return task->credentials = own;
}

static struct process *process_entry(const struct sandbox *sandbox, pid_t pid)
{
	struct process *process;
	HASH_FIND_INT(sandbox->processes, &pid, process);
	return process;
}

static void forget_zombie(struct process *process)
{
	CALL_HOOKS(process_forgotten, process);
	process->sandbox->zombie_count--;
	HASH_DEL(process->sandbox->processes, process);
	free(process);
}

static struct process *process_new(struct sandbox *sandbox, pid_t pid)
{
	struct process *process = xalloc(sizeof(*process) + wiring.sizes.process);
	process->pid = pid;
	process->sandbox = sandbox;
	HASH_ADD_INT(sandbox->processes, pid, process);
	return process;
}

static struct task *task_new(struct process *process, pid_t tid)
{
	struct task *task = xalloc(sizeof(*task) + wiring.sizes.task);
	task->tid = tid;
	task->process = process;
	task->sandbox = process->sandbox;
	task->fd_folder = task->blocking_call = task->ended_call = -1;
	process->thread_count++;
	DL_APPEND2(process->threads, task, previous_thread, next_thread);
	HASH_ADD_INT(task->sandbox->tasks, tid, task);
	return task;
}

static uint64_t new_memory_id(void)
{
	static _Atomic uint64_t last;
	return ++last;
}

struct task *task_new_first(struct sandbox *sandbox, pid_t pid, struct vfs_node *cwd, mode_t umask)
{
	struct task *task = task_new(process_new(sandbox, pid), pid);
	task->process->memory_id = new_memory_id();
	task->process->dumpable = 1;
	task->process->rlimits = FIRST_SHOWN_RLIMITS;
	task->fs = fs_new(sandbox->vfs.root, cwd, umask);
	uid_t uid = sandbox->uid;
	gid_t gid = sandbox->gid;
	uint64_t capabilities = uid == 0 ? ALL_CAPABILITIES : 0;
	task->credentials = NEW(struct credentials);
	*task->credentials = (struct credentials){
		.references = 1,
		.uid = {uid, uid, uid, uid},
		.gid = {gid, gid, gid, gid},
		.effective_caps = capabilities,
		.permitted_caps = capabilities,
		.bounding_caps = ALL_CAPABILITIES,
	};
	for (size_t i = 0; i < sandbox->group_count; i++)
		APPEND(task->credentials->groups, task->credentials->group_count) = sandbox->groups[i];
	CALL_HOOKS(task_birth, NULL, task, 0);
	return task;
}

static struct process *process_fork(const struct process *parent, pid_t pid)
{
	struct process *process = process_new(parent->sandbox, pid);
	process->program = parent->program;
	if (process->program)
		vfs_hold(process->program);
	process->dumpable = parent->dumpable;
	process->is_command = parent->pid == parent->sandbox->init_pid;
	process->has_timed_sockets = parent->has_timed_sockets;
	process->rlimits = parent->rlimits;
	process->replaced_length = parent->replaced_length;
	if (parent->script_arguments.length)
		buffer_add(&process->script_arguments, parent->script_arguments.data,
			   parent->script_arguments.length);
	return process;
}

void task_note_new_image(struct task *task)
{
	task->process->memory_id = new_memory_id();
	task->epilogue = NULL;
	CALL_HOOKS(task_new_image, task);
}

struct task *task_clone(struct task *parent, pid_t tid, uint64_t clone_flags)
{
	struct process *reaped = process_entry(parent->sandbox, tid);
	if (reaped)
		forget_zombie(reaped);
	struct process *process =
		clone_flags & CLONE_THREAD ? parent->process : process_fork(parent->process, tid);
	struct task *task = task_new(process, tid);
	if (process != parent->process)
		process->memory_id = clone_flags & CLONE_VM ? parent->process->memory_id : new_memory_id();
	if ((clone_flags & (CLONE_THREAD | CLONE_FILES)) == CLONE_THREAD)
		process->has_several_tables = true;
	parent->vfork_child = clone_flags & CLONE_VFORK ? tid : 0;
	task->chose_batch_policy = parent->chose_batch_policy;
	task->credentials = parent->credentials;
	task->credentials->references++;
	task->fs = parent->fs;
	task->fs->references++;
	if (!(clone_flags & CLONE_FS))
		task_unshare_fs(task);
	CALL_HOOKS(task_birth, parent, task, clone_flags);
	CALL_HOOKS(sandbox_changed, task->sandbox);
	return task;
}

void task_take_id(struct task *task, pid_t tid)
{
	struct task *leader = task_find(task->sandbox, tid);
	if (leader)
		task_end(leader);
	CALL_HOOKS(task_losing_id, task);
	HASH_DEL(task->sandbox->tasks, task);
	task->tid = tid;
	HASH_ADD_INT(task->sandbox->tasks, tid, task);
	close_fd(&task->fd_folder);
	fd_infos_close(task);
}

static void become_zombie(struct process *process, const struct credentials *credentials)
{
	struct sandbox *sandbox = process->sandbox;
	process->zombie_uid = credentials->uid.real;
	process->zombie_gid = credentials->gid.real;
	process->job = NULL;
	vfs_release(TAKE(process->program));
	buffer_free(&process->script_arguments);
	CALL_HOOKS(process_end, process);
	CALL_HOOKS(sandbox_changed, sandbox);
	if (++sandbox->zombie_count > MAX(sandbox->zombie_threshold, MIN_ZOMBIES_BEFORE_PRUNING))
		processes_prune(sandbox);
}

void task_end(struct task *task)
{
	struct process *process = task->process;
	CALL_HOOKS(task_end, task);
	CALL_HOOKS(task_losing_id, task);
	HASH_DEL(task->sandbox->tasks, task);
	DL_DELETE2(process->threads, task, previous_thread, next_thread);
	if (!--process->thread_count)
		become_zombie(process, task->credentials);
	close_fd(&task->fd_folder);
	fd_infos_close(task);
	fs_drop(task->fs);
	credentials_drop(task->credentials);
	free(task->epilogue_data);
	free(task);
}

void task_move_out(struct task *task)
{
	struct sandbox *sandbox = task->sandbox;
	const pid_t pid = task->tid;
	task_end(task);
	struct process *left = process_entry(sandbox, pid);
	if (left)
		forget_zombie(left);
}

void zombies_hand_over(struct sandbox *from, struct sandbox *to)
{
	processes_prune(from);
	while (from->processes) {
		struct process *zombie = from->processes;
		if (process_entry(to, zombie->pid)) {
			forget_zombie(zombie);
			continue;
		}
		HASH_DEL(from->processes, zombie);
		zombie->sandbox = to;
		HASH_ADD_INT(to->processes, pid, zombie);
		to->zombie_count++;
	}
}

struct task *task_find(const struct sandbox *sandbox, pid_t tid)
{
	struct task *task;
	HASH_FIND_INT(sandbox->tasks, &tid, task);
	return task;
}

/* Once reaped, its pid may be anyone's. A zombie whose parent is a guest is ours whatever its past. */
static bool is_still_our_zombie(const struct process *process)
{
	struct host_status status;
	if (host_status_read(process->pid, &status) || status.state != 'Z')
		return false;
	/* When a child sandbox ends, its orphans go to a process of the parent, which may never reap them. */
	FOR_SELF_AND_ANCESTORS(sandbox, process->sandbox)
		if (task_find(sandbox, status.parent))
			return true;
	return false;
}

struct process *process_find(struct sandbox *sandbox, pid_t pid)
{
	struct process *process = process_entry(sandbox, pid);
	return process && (process->thread_count || is_still_our_zombie(process)) ? process : NULL;
}

uid_t guest_uid(const struct task *asker, pid_t id)
{
	const struct task *task = task_find(asker->sandbox, id);
	const struct process *zombie = task ? NULL : process_entry(asker->sandbox, id);
	return zombie && !zombie->thread_count ? zombie->zombie_uid : (task ?: asker)->credentials->uid.real;
}

/* Programs take a parent of 1 to mean that theirs has died, so a command gets init's other number. */
pid_t parent_as_shown(const struct process *process, pid_t parent)
{
	if (process->pid == process->sandbox->init_pid)
		return 0;
	return process->is_command ? parent : pid_as_shown(process->sandbox, parent);
}

void processes_kill(const struct sandbox *sandbox)
{
	FOR_EACH_PROCESS(process, sandbox)
		if (process->thread_count)
			kill(process->pid, SIGKILL);
}

void processes_prune(struct sandbox *sandbox)
{
	struct process *process, *next;
	HASH_ITER(hh, sandbox->processes, process, next)
		if (!process->thread_count && !is_still_our_zombie(process))
			forget_zombie(process);
	sandbox->zombie_threshold = 2 * sandbox->zombie_count;
}

bool task_is_in_vfork(const struct task *task)
{
	const struct task *child = task_find(task->sandbox, task->vfork_child);
	return child && child->process->memory_id == task->process->memory_id;
}

struct task *process_any_task(const struct process *process)
{
	/* The first thread stays in the table after it has exited, with no descriptors and no memory. */
	struct task *first = process->threads;
	return first && first->next_thread ? first->next_thread : first;
}

bool task_has_capability(const struct task *task, int capability)
{
	return task->credentials->effective_caps >> capability & 1;
}

struct vfs_user task_user(struct task *task)
{
	const struct credentials *credentials = task->credentials;
	return (struct vfs_user){
		.uid = credentials->uid.fs,
		.gid = credentials->gid.fs,
		.groups = credentials->groups,
		.group_count = credentials->group_count,
		.privileged = task_has_capability(task, CAP_DAC_OVERRIDE),
		.caller = task,
	};
}
