/* What the host's /proc says of a task. It holds only for the moment at which it was read. */
#pragma once

#include "base/base.h"

/* Fields of the host's /proc/PID/stat. */
struct host_status {
	char state;
	pid_t parent, group, session;
	dev_t terminal;
};
int host_status_read(pid_t pid, struct host_status *status);

/* `count` fields of that file from the one that proc(5) numbers `first`, which is at least 4. */
int host_status_fields(pid_t pid, int first, size_t count, uint64_t *values);

#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))

/* `pending` has those of the thread and of its process. */
struct host_signals {
	bool is_known; /* gVisor does not tell, and then all are 0 */
	uint64_t pending, blocked, ignored, caught;
	uint64_t without_effect; /* those ignored by choice or by default */
};
int host_signals_read(pid_t tid, struct host_signals *signals);
bool host_signal_is_ignored(pid_t tid, int signal);

/* Its own time alone. */
uint64_t process_cpu_ns(pid_t pid);

/* The call in which it sleeps. -1 if it runs, or the host does not tell. */
int host_call_of(pid_t tid);

/* Without swap, private memory is as good as locked. With it, a lock is refused as under a limit of 0. */
bool host_can_swap(void);

/* The errors that /proc gives for a task that is on its way out. Any other means that we failed to look. */
static inline bool means_task_is_leaving(int err)
{
	return err == -ENOENT || err == -ESRCH || err == -EACCES;
}
