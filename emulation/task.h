/*
 * The guest's threads and processes, and what is virtual about them: working folder, umask and ids.
 *
 * The tracer makes and ends them. While a task is in the table its id cannot be given to anyone else, because
 * only the tracer can reap it. Keep the id, not the pointer, across requests.
 */
#pragma once

#include <sys/resource.h>

#include "emulation/fast/foresight.h"
#include "emulation/fd_info.h"
#include "emulation/readers/state.h"
#include "emulation/rlimits.h"
#include "emulation/tracer_state.h"
#include "guest/protocol.h"
#include "vfs/vfs.h"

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
	struct shown_rlimits rlimits;
	bool may_swap_execs;    /* see exec/swaps.h */
	struct load_plan *plan; /* from exec until the loader has fetched it */
	uint64_t loader_path;   /* where the loader says that it keeps LOADER_PATH */
	uint64_t loader_entry;  /* where its last exec began; only with --stats */
	/* For a script, these strings stand in place of the first `replaced_length` bytes of the host's
	 * cmdline. */
	struct buffer script_arguments;
	size_t replaced_length;
	struct address_space *address_space; /* NULL for a zombie */
	pid_t session;                       /* of the last setsid that it or an ancestor asked for, or 0 */
	bool has_several_tables;             /* of descriptors, among its threads; or it may have */
	bool has_timed_sockets;              /* it or an ancestor has set a timeout on one */
	bool spares_a_cpu;                   /* see crowd.c */
	uint64_t job_round;                  /* see JOB_LATEST_ROUND */
	uint64_t handler_due_ms;             /* see leftover_wait.c */
	int64_t reopened_starts[REOPENED_FD_COUNT]; /* see stream_files.h */
	bool is_killed; /* by job_signal(), and so is a child that it was forking */
	enum {
		OUTPUT_WRITES_PASS,
		OUTPUT_WAS_CLOSED,
		OUTPUT_WRITES_TRAP
	} output_writes; /* see proxied/output.c */
	/* The fast path's. */
	bool awaits_libc;
	struct foresight foresight;
	struct process_reading reading;

	struct hatch *hatch; /* only with --trap ptrace; see hatch.h */
	int hatch_number;
	pid_t group_signal_sender; /* the guest for which we last signalled its group */
	uint64_t group_signals;    /* bit N - 1: signal N was sent to its group, and it has not asked yet */
	UT_hash_handle hh;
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
	struct parked *parked;
	/* The last call that was continued or parked, and so can really be interrupted; else -1. */
	int blocking_call;
	uint64_t continued_ns; /* when its last call that trapped was continued; 0 if it was answered */
	bool is_held;          /* it has been asked to stop for a measurement */
	bool wakes_elsewhere;  /* at its next answer, since the supervisor has work for this core */
	bool is_forking;       /* it has been promised room for one more task */
	uint64_t mapping_size; /* of the shared anonymous memory that it is mapping, or 0 */
	uint64_t job_round;    /* in which a thread of a job's first process, or its ancestor, was started */
	struct task_reading reading;

	/* The tracer's. */
	bool wants_stop;     /* once its traced call has returned */
	bool takes_terminal; /* the one that its open is about to return */
	struct borrowed_task *borrowed;
	struct diversion *diversion;
	enum {
		RETRACE_NONE,
		RETRACE_WANTED,
		RETRACE_RUNNING
	} retrace; /* see reply_retrace() */
	struct traced_call *traced;
	struct load_plan *pending_exec;
	struct {
		unsigned number; /* of the child sandbox whose loader it is about to run, or 0 */
		int loader_fd;
	} entering;
	call_epilogue *epilogue;
	void *epilogue_data;
	uint64_t stack_pointer;
	struct following following;
	struct {
		struct given_reply last, lost;
	} replies;
	struct task *previous_thread, *next_thread;
	UT_hash_handle hh;
};

#define FOR_EACH_TASK(each, sandbox) for (struct task *each = (sandbox)->tasks; each; each = each->hh.next)
/* Call processes_prune() first, unless zombies are skipped. */
#define FOR_EACH_PROCESS(process, sandbox) \
	for (struct process *process = (sandbox)->processes; process; process = process->hh.next)

struct task *task_new_first(struct sandbox *sandbox, pid_t pid, struct vfs_node *cwd, mode_t umask);
struct task *task_clone(struct task *parent, pid_t tid, uint64_t clone_flags);
/* After an exec by another thread than the first. */
void task_take_id(struct task *task, pid_t tid);
/* It has begun another program. */
void process_renew_memory(struct process *process);
void task_end(struct task *task);
/* For the only thread of a process that goes on in another sandbox. */
void task_move_out(struct task *task);
void zombies_hand_over(struct sandbox *from, struct sandbox *to);

/* These know only this sandbox. */
struct task *task_find(const struct sandbox *sandbox, pid_t tid);
/* Also finds a zombie, whose pid its parent may free at any moment. */
struct process *process_find(struct sandbox *sandbox, pid_t pid);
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
