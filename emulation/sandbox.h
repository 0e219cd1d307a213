/* One sandbox: everything that its tasks share. Nothing about a guest lives in a global. */
#pragma once

#include "base/reactor.h"
#include "emulation/command.h"
#include "emulation/family.h"
#include "emulation/flush.h"
#include "emulation/idle.h"
#include "emulation/limits/limits.h"
#include "emulation/output_meter.h"
#include "emulation/task.h"

#define SANDBOX_HOST_NAME "trapbox"

struct sandbox {
	struct vfs vfs;
	struct vfs_mount *procfs; /* may be NULL */
	struct reactor *reactor;
	uid_t uid; /* the guest user */
	gid_t gid;
	struct timespec started; /* on CLOCK_BOOTTIME */

	struct family family;

	struct task *tasks;
	struct process *processes;
	size_t zombie_count, zombie_threshold;
	bool peeks_at_messages; /* the outermost's, for the whole tree: see forecast_note_peek() */
	pid_t init_pid;
	pid_t command_pid;
	const char *command_name;
	struct file_id loader;
	bool wants_fast_path;
	bool traps_by_ptrace;    /* else by a listener */
	bool relays_files;       /* even a file on stdin is not handed over */
	bool has_outdated_files; /* see readers_may_be_in_flight() */
	bool ended;
	int exit_status; /* trapbox's own, once `ended` */
	bool command_has_ended;
	int end_signal; /* that ended the command, or 0 */
	struct leftovers leftovers;

	struct parked *parked;
	struct timer parked_tick;
	struct idleness idleness;
	struct flushes flushes;
	struct limits limits;
	struct output_meter output;
	struct stream_file *stream_files;
	struct observer *observer; /* may be NULL; see events.h */
	struct guest_stdio *stdio; /* the supervisor's, while it relays; else NULL */

	/* Each of these is NULL until its part makes it, and is freed by sandbox_destroy(). */
	struct file_table *files;
	struct moves *moves; /* the outermost's; see readers/readers.h */
	struct folder_pool *folders;
	struct fast_path *fast_path;
	struct jobs *jobs;   /* only in a long-lived sandbox */
	struct proxy *proxy; /* only with --io proxied */
	struct inotify_state *inotify;
	struct ipc *ipc;
	struct written_names *written_names;
	struct network *network;
	struct stats *stats; /* only with --stats */
	bool *extra_traps;   /* by call number; only with --trap-also */
};

/* `run_fd` is a private host folder that lasts as long as the sandbox. The caller then sets up the mounts. */
void sandbox_init(struct sandbox *sandbox, struct reactor *reactor, int run_fd, uid_t uid, gid_t gid);
/* Call when no guest is left. */
void sandbox_destroy(struct sandbox *sandbox);
/* Has the supervisor kill every guest and stop, in its children too. The first status given stands. */
void sandbox_end(struct sandbox *sandbox, int exit_status);
