/*
 * What a part can hear of, and have a say in; see parts.h. Each is optional. Of those that give something,
 * the first part that does not give 0 or false decides. One that ends with "_instead" gives true if it has
 * done the work itself, and then leaves the result in its last argument.
 */
#pragma once

#include <sched.h>
#include <signal.h>

#include "emulation/core/arch/registers.h"
#include "vfs/core/vfs.h"

struct call;
struct elf_image;
struct guest_file;
struct job;
struct load_plan;
struct open_folder;
struct process;
struct sandbox;
struct task;
struct walk_outcome;

struct verdict {
	enum {
		VERDICT_RESULT,
		VERDICT_CONTINUE,
		VERDICT_PARKED
	} kind;
	long value; /* a result or a negative errno */
};

typedef struct verdict call_handler(struct call *call);

struct way_out {
	registers registers;
	int fd_to_close;         /* first, unless it is negative */
	uint64_t call_and_fault; /* the address of code to do that with */
};

struct cpu_time {
	uint64_t user_ms, system_ms;
};

/* In bytes. */
struct memory_view {
	uint64_t total, available;
	uint64_t private, shared;
};

struct hooks {
	/* Sandboxes. */
	void (*sandbox_init)(struct sandbox *sandbox);
	/* It has ended, or has got or lost a task. */
	void (*sandbox_changed)(struct sandbox *sandbox);
	/* It has gone quiet, so caches can go. */
	void (*sandbox_idle)(struct sandbox *sandbox);
	/* When no task is left. */
	void (*sandbox_destroy)(struct sandbox *sandbox);
	/* Before a guest's call, or a client's request that sees files. */
	void (*request_begin)(struct sandbox *sandbox);
	/* Puts in the VFS all that guests have written. Reports what fails. */
	int (*write_back)(struct sandbox *sandbox);
	/* Memory that a part holds for the guests, which counts as theirs. */
	uint64_t (*guest_memory)(const struct sandbox *sandbox);
	/* The same, but it counts only against the sandboxes around this one. */
	uint64_t (*upkeep_memory)(struct sandbox *sandbox);
	/* One part has these: the machine as guests are shown it, with CPUs under the host's numbers. */
	cpu_set_t (*cpus)(const struct sandbox *sandbox);
	struct cpu_time (*cpu_time)(const struct sandbox *sandbox);
	struct memory_view (*memory)(struct sandbox *sandbox);
	/* The same part: the most that they may use, or 0, and the end of a sandbox that has used more. */
	uint64_t (*most_memory)(const struct sandbox *sandbox);
	void (*out_of_memory)(struct sandbox *sandbox);

	/* Tasks. */
	/* Before a fork or clone. An error refuses it. */
	int (*task_may_fork)(const struct call *call);
	/* Before it first runs. `parent` is NULL for a sandbox's first. */
	void (*task_birth)(struct task *parent, struct task *task, uint64_t clone_flags);
	/* Its working folder or its root. */
	void (*task_moved)(struct task *task);
	/* The caller has lost its root's rights, or has changed its root. */
	void (*task_restricted)(const struct call *call);
	/* The caller is about to add a seccomp filter. */
	void (*task_adds_filter)(const struct call *call);
	/* While it waits: it is about to exit, to be killed or to run another program. */
	void (*task_leaving)(const struct task *task);
	/* At the exec event, whatever image the kernel has started. */
	void (*task_new_image)(struct task *task);
	/* That image is the loader, and the process has its plan. */
	void (*task_new_program)(struct task *task);
	void (*task_stopped)(struct task *task);
	void (*task_signalled)(const struct task *task, int signal);
	/* It has been reaped, and is about to end. */
	void (*task_exited)(struct task *task, int wait_status);
	/* Before it ends, or takes the id of its first thread. */
	void (*task_losing_id)(const struct task *task);
	void (*task_end)(struct task *task);
	/* Whether that memory is ours, and must stay as it is. */
	bool (*memory_is_sealed)(const struct task *task, uint64_t address, uint64_t size);
	/* That signal is about to be sent to it, with a sender that signal_present() will have to put right.
	 */
	void (*signal_coming)(const struct process *process, int signal);
	/* Before a setsid. */
	void (*process_new_session)(struct process *process);
	/* Takes out of `cpus` those that it may not have. */
	void (*process_restrict_cpus)(const struct process *process, cpu_set_t *cpus);
	/* It has ended, and is about to be reaped. */
	void (*process_reaping)(const struct process *process);
	/* Its last task has ended. */
	void (*process_end)(struct process *process);
	/* Its zombie has gone. */
	void (*process_forgotten)(const struct process *process);
	/* Just before and after it joins the list. */
	void (*job_start)(struct job *job);
	void (*job_listed)(struct job *job);
	/* One of its processes has been reaped. */
	void (*job_shrunk)(struct job *job, bool was_first);

	/* Stops. The tracer has the first five. */
	/* Asks for a stop. Safe in a signal handler. */
	bool (*interrupt)(const struct task *task);
	/* For a stopped task: has it stop anew, with no instruction run on the way. */
	void (*stop_anew)(struct task *task);
	/* Whether it is in a call that came as a stop. Safe in a signal handler. */
	bool (*is_in_traced_call)(const struct task *task);
	/* Whether it is making calls of ours. */
	bool (*is_diverted)(const struct task *task);
	/* For a stopped task: writes even where it cannot. */
	bool (*write_code)(const struct task *task, uint64_t address, const void *bytes, size_t size);
	/* A signal has found it in code of ours. True if `out`, which has its registers, now takes it out. */
	bool (*leave_own_code)(struct task *task, struct way_out *out, uint64_t signal_mask);
	/* A stopped task is about to go on. True if it is to stop at the entry and the exit of its calls. */
	bool (*task_resuming)(struct task *task);
	/* Then, with the signal that it gets: true if it is to run only one instruction. */
	bool (*task_steps)(struct task *task, int signal);

	/* Guests that look into each other. One that keeps a task stopped has to let it go on later. */
	/* At the entry of a watched call, before the filter has seen it. */
	bool (*keep_at_call)(struct task *task);
	/* Then: what is to serve it, as for a TRACE line, in place of whatever its own line says. */
	call_handler *(*handler_at_entry)(struct task *task, const registers *values);
	bool (*keep_at_signal)(struct task *task, const siginfo_t *info);
	/* At any stop that the tracer has dealt with. */
	bool (*keep_stopped)(struct task *task);
	bool (*is_kept_stopped)(const struct task *task);
	/* The guest that traces it, or 0. */
	pid_t (*guest_tracer)(const struct task *task);
	/* It is stopped, and a guest is about to look at it. From now on its code has to be its own. */
	void (*task_inspected)(struct task *task);
	/* Gives a descriptor for /proc/PID/mem, to the caller of the current request. */
	int (*open_memory)(struct task *task, int flags);

	/* Calls, in this order. */
	/* True if it has answered or parked the call, which then goes no further. */
	bool (*call_intercept)(struct call *call);
	void (*call_begin)(const struct call *call);
	/* A call is attempted again after ESTALE. */
	void (*attempt_begin)(const struct call *call);
	bool (*serve_instead)(struct call *call, struct verdict *verdict);
	void (*attempt_end)(const struct call *call, struct verdict verdict);
	/* Before the answer. */
	void (*call_end)(const struct call *call, struct verdict verdict);

	/* Descriptors. */
	/* Whether that is one of ours, which the guest does not see. With no `st`, whether it can be. */
	bool (*fd_is_hidden)(const struct task *task, int fd, const struct stat *st);
	/* The number of a hidden one that can make way for the guest's. */
	int (*fd_to_give_up)(struct task *task);
	bool (*fd_reply_instead)(const struct call *call, int fd, bool close_on_exec,
				 struct verdict *verdict);
	/* It is about to go through a socket. */
	void (*fd_sent)(struct task *task, int fd, struct guest_file *file);
	bool (*fd_offset_instead)(struct task *task, int fd, off_t *offset);
	/* Some may have been closed with no call of close: by an exit. */
	void (*fds_closed)(struct sandbox *sandbox);
	/* Whether an open has been answered, and its descriptor is in no table yet. */
	bool (*fd_is_on_its_way)(const struct sandbox *sandbox);
	/* Takes back what is on its way to the task. */
	void (*fd_recall)(const struct task *task);
	/* A descriptor is of a regular file that has no record. A part may make one. */
	void (*record_missing)(struct sandbox *sandbox, struct file_id id);
	/* A record of a file is new, has changed, or has been asked about. */
	void (*record_changed)(struct sandbox *sandbox, const struct guest_file *file);
	void (*record_removed)(struct sandbox *sandbox, struct file_id id);
	/* Has the kernel's side send that to a netlink socket. With no bytes, it only checks that this is
	 * one. */
	int (*netlink_notice)(struct sandbox *sandbox, struct file_id socket, const void *bytes, size_t size);
	/* See stream_files.h. */
	void (*streams_changed)(struct sandbox *sandbox, bool has_any);
	bool (*is_output_pipe)(struct sandbox *sandbox, const struct stat *st);

	/* Files. */
	/* An error ends the call. */
	int (*path_walked)(struct task *task, const struct walk_outcome *outcome);
	void (*file_stat)(struct task *task, struct vfs_node *node);
	/* Before an existing file is checked and opened. Anything but 0 is the call's result. */
	int (*file_open)(const struct call *call, struct vfs_node *node, const char *path, int flags);
	/* Takes over `opened`, and gives the guest another descriptor or an error. */
	bool (*file_give_instead)(const struct call *call, struct vfs_node *node, struct vfs_opened opened,
				  int flags, int *fd);
	void (*file_given)(struct task *task, struct vfs_node *node, struct vfs_opened opened, int flags);
	/* Takes over `opened`, and gives the descriptor on which guests' locks on that file are. */
	bool (*file_locks_instead)(struct sandbox *sandbox, struct vfs_opened opened, int *fd);
	/* A node has got another real file in place of `old`, and the readers have to follow. */
	bool (*file_follow_instead)(struct sandbox *sandbox, struct vfs_node *node, struct file_id old);
	/* Before its times are set. */
	void (*file_set_times)(struct sandbox *sandbox, const struct vfs_node *node);
	/* One may have changed size by its path. */
	void (*file_truncated)(struct sandbox *sandbox);
	void (*folder_opened)(struct task *task, struct open_folder *folder, int flags);
	void (*folder_listed)(struct task *task, struct vfs_node *dir, const struct vfs_listing *listing);
	/* The process for which a folder stands, as one of /proc does. */
	pid_t (*folder_process)(const struct vfs_node *node);

	/* Programs. */
	/* Sets the image's descriptor, with no open of the file. */
	bool (*program_open_instead)(struct sandbox *sandbox, const struct vfs_node *node,
				     struct elf_image *image);
	bool (*program_has_writer_instead)(const struct sandbox *sandbox, struct file_id id,
					   bool *has_writer);
	/* Takes over `opened`, and sets the image's descriptor to another, or to an error. */
	bool (*program_map_instead)(struct sandbox *sandbox, struct vfs_node *node, struct vfs_opened opened,
				    struct elf_image *image);
	/* An error, which is EINPROGRESS while the user is being asked. */
	int (*program_may_run)(const struct call *call, const struct load_plan *plan);

	/* Chance and time. */
	/* For the caller of the current request. */
	bool (*random_instead)(struct sandbox *sandbox, void *bytes, size_t size);
	bool (*boot_id_instead)(const struct sandbox *sandbox, uint8_t bytes[16]);
	/* Between the host's wall clock and the guests'. */
	void (*time_to_guest)(const struct sandbox *sandbox, struct timespec *time);
	void (*time_to_host)(const struct sandbox *sandbox, struct timespec *time);
	/* The same for a file's times. `node` may be NULL. */
	void (*file_time_to_guest)(const struct sandbox *sandbox, const struct vfs_node *node,
				   struct timespec *time);
	void (*file_time_to_host)(const struct sandbox *sandbox, struct timespec *time);
};
