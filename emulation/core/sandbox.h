/*
 * One sandbox: everything that its tasks share. Nothing about a guest lives in a global.
 *
 * Sandboxes form a tree under one supervisor, one tracer and one filter. Each has its own table of tasks, so
 * a call that names a process never finds one of another sandbox.
 */
#pragma once

#include "base/reactor.h"
#include "emulation/core/task.h"

#define SANDBOX_HOST_NAME "trapbox"

struct sandbox {
	struct vfs vfs;
	struct reactor *reactor;
	uid_t uid; /* the guest user */
	gid_t gid;
	const gid_t *groups; /* its supplementary ones; borrowed */
	size_t group_count;
	struct timespec started; /* on CLOCK_BOOTTIME */

	struct sandbox *parent, *children, *prev, *next;
	unsigned number;          /* in its tree; 0 for the outermost */
	pid_t owner;              /* the process of `parent` that answers for it */
	struct strings *messages; /* takes what would be printed about it; NULL for the outermost */

	struct task *tasks;
	struct process *processes;
	size_t zombie_count, zombie_threshold;
	pid_t init_pid;
	pid_t command_pid;
	const char *command_name;

	/* How its calls come. All are set before the launch. */
	struct loader_file {
		struct file_id id;
		uint64_t address;          /* 0 unless that is the same in every process */
		size_t bytes, extra_bytes; /* its code, and what else is mapped with it */
		int shared_fd;             /* memory that it maps shared in every process, or -1 */
	} loader;
	const struct syscall_entry *replaced_calls; /* NULL, or lines that take the place of the table's */
	bool is_strict;                             /* they include those of strict.def */
	bool may_have_sent_fds;                     /* kept for the whole nest in the outermost */
	bool traps_by_ptrace;                       /* else by a listener */
	bool relays_files; /* no descriptor of a host file is handed over, not even on stdin */

	bool ended;
	int exit_status;        /* trapbox's own, once `ended` */
	const char *end_reason; /* as the report names it; NULL if the command ended it */
	int end_status;         /* that came with the reason */
	bool command_has_ended;
	int end_signal;        /* that ended the command, or 0 */
	struct timer deadline; /* may be armed by whoever sets a time for the command */

	struct observer *observer; /* may be NULL; see events.h */
	void *states[MAX_PARTS];
};

/* Guests know each other by the host's numbers, but init is process 1 too. */
static inline pid_t pid_on_host(const struct sandbox *sandbox, pid_t named)
{
	return named == 1 ? sandbox->init_pid : named;
}

static inline pid_t pid_as_shown(const struct sandbox *sandbox, pid_t pid)
{
	return pid == sandbox->init_pid ? 1 : pid;
}

/* Parents come before their children. */
#define FOR_EACH_IN_TREE(each, top) \
	for (struct sandbox *each = (struct sandbox *)(top); each; each = sandbox_next_in_tree(top, each))
#define FOR_SELF_AND_ANCESTORS(each, start) \
	for (struct sandbox *each = (struct sandbox *)(start); each; each = each->parent)

/*
 * The parts must have been installed. `run_fd` is a private host folder that lasts as long as the sandbox.
 * The caller then sets up the mounts.
 */
static inline struct vfs_user sandbox_user(const struct sandbox *sandbox)
{
	return (struct vfs_user){sandbox->uid, sandbox->gid, sandbox->groups, sandbox->group_count,
				 .privileged = !sandbox->uid};
}

void sandbox_init(struct sandbox *sandbox, struct reactor *reactor, int run_fd, uid_t uid, gid_t gid);
/* Before proxied I/O is started. */
void sandbox_make_strict(struct sandbox *sandbox);
/* Call when no guest is left. */
void sandbox_destroy(struct sandbox *sandbox);
/* Has the supervisor kill every guest and stop, in its children too. The first status given stands. */
void sandbox_end(struct sandbox *sandbox, int exit_status);
/* The same with a reason, which must be a constant. The first one stands. */
void sandbox_end_for(struct sandbox *sandbox, const char *reason, int exit_status);
uint64_t sandbox_uptime_ms(const struct sandbox *sandbox);

struct sandbox *sandbox_next_in_tree(const struct sandbox *top, const struct sandbox *current);
struct sandbox *sandbox_outermost(const struct sandbox *sandbox);
/* For the transports, which serve every sandbox of the tree. */
struct task *task_find_in_tree(const struct sandbox *top, pid_t tid);
size_t tasks_in_tree(const struct sandbox *top);
