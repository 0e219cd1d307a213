/*
 * The guest's threads and processes, and what is virtual about them: working folder, umask and ids.
 *
 * The tracer makes and ends them. While a task is in the table its id cannot be given to anyone else, because
 * only the tracer can reap it. Keep the id, not the pointer, across requests.
 */
#pragma once

#include <sys/resource.h>

#include "emulation/core/fd/fd_info.h"
#include "emulation/core/parts.h"
#include "emulation/core/rlimits.h"
#include "vfs/core/vfs.h"

#define MAX_GROUPS 1024

struct call;
typedef void call_epilogue(struct call *call, long *result, void *data);

/* Shared between tasks as CLONE_FS says. The nodes are held. */
struct fs_state {
	unsigned references;
	struct vfs_node *root, *cwd;
	mode_t umask;
};

struct id_set {
	uint32_t real, effective, saved, fs;
};

/* Shared until one task changes them. */
struct credentials {
	unsigned references;
	struct id_set uid, gid;
	gid_t *groups;
	size_t group_count;
	uint64_t effective_caps, permitted_caps, inheritable_caps, bounding_caps;
	bool keeps_caps;
};

struct process {
	pid_t pid;
	struct sandbox *sandbox;
	unsigned thread_count; /* 0 for a zombie */
	struct task *threads;
	struct job *job;          /* NULL for a zombie, and unless the sandbox is long-lived */
	struct vfs_node *program; /* held; NULL for init and for a zombie */
	uid_t zombie_uid;
	gid_t zombie_gid;
	int dumpable;
	bool is_command; /* init has started it */
	struct shown_rlimits rlimits;
	uint64_t memory_id; /* the same for processes that share their memory */
	/* For a script, these strings stand in place of the first `replaced_length` bytes of the host's
	 * cmdline. */
	struct buffer script_arguments;
	size_t replaced_length;
	bool has_several_tables;   /* of descriptors, among its threads; or it may have */
	bool has_timed_sockets;    /* it or an ancestor has set a timeout on one */
	uint64_t handler_due_ms;   /* see leftovers_note_signal() */
	pid_t group_signal_sender; /* the guest for which we last signalled its group */
	uint64_t group_signals;    /* bit N - 1: signal N was sent to its group, and it has not asked yet */
	UT_hash_handle hh;
	_Alignas(max_align_t) char states[];
};

struct task {
	pid_t tid;
	struct process *process;
	struct sandbox *sandbox;
	struct fs_state *fs;
	struct credentials *credentials;
	int fd_folder; /* the host's /proc/TID/fd, or -1 */
	struct kept_fd_info fd_infos[KEPT_FD_INFOS];
	bool chose_batch_policy; /* else it has SCHED_BATCH only because the launch gave it that */
	pid_t vfork_child;       /* of its last fork, if that was a vfork */

	/* What the handlers and the transports tell each other of its call. */
	struct parked *parked;
	int ended_call;    /* the last, if it was answered with ERESTARTNOHAND; else -1 */
	int blocking_call; /* the last that was continued or parked, and so can really be interrupted; else -1
			    */
	uint64_t continued_ns; /* when its last call that trapped was continued; 0 if it was answered */
	bool is_held;          /* it has been asked to stop, and any stop will do */
	bool takes_terminal;   /* the one that its open is about to return */
	enum {
		RETRACE_NONE,
		RETRACE_WANTED,
		RETRACE_RUNNING
	} retrace; /* see reply_retrace() */
	enum {
		RESTART_NONE,
		RESTART_DUE,
		RESTART_AWAITED
	} restart; /* see restarts.h */
	call_epilogue *epilogue;
	void *epilogue_data;
	uint64_t stack_pointer;

	struct task *previous_thread, *next_thread;
	UT_hash_handle hh;
	_Alignas(max_align_t) char states[];
};

#define FOR_EACH_TASK(each, sandbox) for (struct task *each = (sandbox)->tasks; each; each = each->hh.next)
/* Call processes_prune() first, unless zombies are skipped. */
#define FOR_EACH_PROCESS(process, sandbox) \
	for (struct process *process = (sandbox)->processes; process; process = process->hh.next)

struct task *task_new_first(struct sandbox *sandbox, pid_t pid, struct vfs_node *cwd, mode_t umask);
struct task *task_clone(struct task *parent, pid_t tid, uint64_t clone_flags);
/* After an exec by another thread than the first. */
void task_take_id(struct task *task, pid_t tid);
/* At the exec event. */
void task_note_new_image(struct task *task);
void task_end(struct task *task);
/* For the only thread of a process that goes on in another sandbox. */
void task_move_out(struct task *task);
void zombies_hand_over(struct sandbox *from, struct sandbox *to);

/* These know only this sandbox. */
struct task *task_find(const struct sandbox *sandbox, pid_t tid);
/* Also finds a zombie, whose pid its parent may free at any moment. */
struct process *process_find(struct sandbox *sandbox, pid_t pid);
/* The real user of the guest that has that id, or had it a moment ago; else that of `asker`. */
uid_t guest_uid(const struct task *asker, pid_t id);
/* What a process is told of its parent, which is `parent` on the host. */
pid_t parent_as_shown(const struct process *process, pid_t parent);
/* Whether it waits in vfork for a child that has the same memory. */
bool task_is_in_vfork(const struct task *task);
/* NULL for a zombie. */
struct task *process_any_task(const struct process *process);
void processes_kill(const struct sandbox *sandbox);
/* Forgets the zombies that have been reaped. */
void processes_prune(struct sandbox *sandbox);

struct vfs_user task_user(struct task *task);
bool task_has_capability(const struct task *task, int capability);
/* The task's own copy, to change. */
struct credentials *task_own_credentials(struct task *task);
void task_unshare_fs(struct task *task);
