#include "emulation/task.h"

#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

#include "emulation/call.h"
#include "emulation/exec/plan.h"
#include "emulation/fast/fast_path.h"
#include "emulation/hatch.h"
#include "emulation/host_task.h"
#include "emulation/limits/address_space.h"
#include "emulation/procfs/procfs.h"
#include "emulation/readers/readers.h"
#include "emulation/sandbox.h"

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
	procfs_forget_process(process->sandbox, process->pid);
	process->sandbox->zombie_count--;
	HASH_DEL(process->sandbox->processes, process);
	free(process);
}

static struct process *process_new(struct sandbox *sandbox, pid_t pid)
{
	struct process *process = NEW(struct process);
	process->pid = pid;
	process->sandbox = sandbox;
	HASH_ADD_INT(sandbox->processes, pid, process);
	return process;
}

static struct task *task_new(struct process *process, pid_t tid)
{
	struct task *task = NEW(struct task);
	task->tid = tid;
	task->process = process;
	task->sandbox = process->sandbox;
	task->fd_folder = task->blocking_call = -1;
	process->thread_count++;
	DL_APPEND2(process->threads, task, previous_thread, next_thread);
	HASH_ADD_INT(task->sandbox->tasks, tid, task);
	return task;
}

struct task *task_new_first(struct sandbox *sandbox, pid_t pid, struct vfs_node *cwd, mode_t umask)
{
	struct task *task = task_new(process_new(sandbox, pid), pid);
	process_renew_memory(task->process);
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
	return task;
}

static struct process *process_fork(const struct process *parent, pid_t pid)
{
	struct process *process = process_new(parent->sandbox, pid);
	process->program = parent->program;
	if (process->program)
		vfs_hold(process->program);
	process->dumpable = parent->dumpable;
	process->hatch = hatch_share(parent->hatch);
	process->hatch_number = parent->hatch_number;
	process->session = parent->session;
	process->has_timed_sockets = parent->has_timed_sockets;
	process->output_writes = parent->output_writes;
	memcpy(process->reopened_starts, parent->reopened_starts, sizeof(parent->reopened_starts));
	process->spares_a_cpu = parent->spares_a_cpu;
	process->rlimits = parent->rlimits;
	process->may_swap_execs = parent->may_swap_execs;
	process->loader_path = parent->loader_path;
	process->foresight.has_lanes = parent->foresight.has_lanes;
	process->foresight.uses_courier = parent->foresight.uses_courier;
	process->replaced_length = parent->replaced_length;
	if (parent->script_arguments.length)
		buffer_add(&process->script_arguments, parent->script_arguments.data,
			   parent->script_arguments.length);
	return process;
}

/* The commands that init starts are measured apart. */
static struct address_space *memory_for_child(const struct task *parent, uint64_t clone_flags)
{
	struct address_space *space = parent->process->address_space;
	if (clone_flags & CLONE_VM)
		return address_space_share(space);
	return address_space_new(parent->tid == parent->sandbox->init_pid ? NULL : space);
}

void process_renew_memory(struct process *process)
{
	address_space_drop(process->address_space);
	process->address_space = address_space_new(NULL);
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
		process->address_space = memory_for_child(parent, clone_flags);
	if ((clone_flags & (CLONE_THREAD | CLONE_FILES)) == CLONE_THREAD)
		process->has_several_tables = true;
	parent->is_forking = false;
	task->chose_batch_policy = parent->chose_batch_policy;
	task->credentials = parent->credentials;
	task->credentials->references++;
	task->fs = parent->fs;
	task->fs->references++;
	if (!(clone_flags & CLONE_FS))
		task_unshare_fs(task);
	readers_note_birth(parent, task, clone_flags);
	fast_path_note_task(task);
	family_note_change(task->sandbox);
	return task;
}

void task_take_id(struct task *task, pid_t tid)
{
	struct task *leader = task_find(task->sandbox, tid);
	if (leader)
		task_end(leader);
	fast_path_forget_task(task);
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
	address_space_drop(TAKE(process->address_space));
	vfs_release(TAKE(process->program));
	hatch_drop(TAKE(process->hatch));
	load_plan_free(TAKE(process->plan));
	buffer_free(&process->script_arguments);
	family_note_process_end(process);
	family_note_change(sandbox);
	if (++sandbox->zombie_count > MAX(sandbox->zombie_threshold, MIN_ZOMBIES_BEFORE_PRUNING))
		processes_prune(sandbox);
}

void task_end(struct task *task)
{
	if (task->parked)
		parked_abandon(task->parked);
	struct process *process = task->process;
	readers_note_end(task);
	fast_path_forget_task(task);
	HASH_DEL(task->sandbox->tasks, task);
	DL_DELETE2(process->threads, task, previous_thread, next_thread);
	if (!--process->thread_count)
		become_zombie(process, task->credentials);
	close_fd(&task->fd_folder);
	fd_infos_close(task);
	fs_drop(task->fs);
	credentials_drop(task->credentials);
	load_plan_free(task->pending_exec);
	free(task->epilogue_data);
	timer_disarm(task->sandbox->reactor, &task->following.deadline);
	timer_disarm(task->sandbox->reactor, &task->following.time_off);
	free(task->following.resumption);
	free(task->borrowed);
	free(task->diversion);
	free(task->traced);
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
