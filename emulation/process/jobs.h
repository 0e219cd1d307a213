/*
 * The commands of a long-lived sandbox. A job is a process that init forks on request, and all that descends
 * from it. Membership is kept here and follows fork, so no guest can leave its job or speak for another: the
 * exit status is the kernel's, and init only ever learns what to run.
 *
 * A job lasts until its owner has let go and its last process has gone.
 */
#pragma once

#include <signal.h>

#include "emulation/core/call.h"

struct job_user {
	bool is_given; /* else it is the sandbox's */
	uid_t uid;
	gid_t gid;
	gid_t *groups; /* owned */
	size_t group_count;
};

struct job_order {
	struct strings arguments, environment;
	char *folder;
	char *device;     /* opened for each stream that has no descriptor: /dev/null, or a pty */
	bool is_terminal; /* `device` becomes the controlling terminal */
	bool traps_seeks_on_stdin;
	int fds[3]; /* owned; or -1 */
	struct job_user user;
	uint64_t cpu_limit_ms, memory_limit; /* 0 for none */
	bool leaves_nothing;                 /* the rest is killed when the first process ends */
};

struct job;

/* Called from within the tracer, so neither may do more than take note, send and let go. */
struct job_owner {
	void (*on_start)(struct job_owner *owner);
	/* The first process has ended, or could not be made. Of a job that was killed, or that leaves
	 * nothing, every process has. */
	void (*on_end)(struct job_owner *owner);
};

struct job {
	struct sandbox *sandbox;
	struct job_owner *owner; /* NULL once it has let go */
	uint64_t number;
	pid_t pid; /* of the first process; 0 until there is one */
	unsigned process_count;
	struct job_order order; /* what it owns goes when the first process has it */
	struct strings title;   /* the start of its arguments */
	bool is_interpreter;    /* of cells, and no command of a client's */

	bool puts_off_hangup; /* see job_puts_off() */
	pid_t hung_up_group;
	sigset_t early_signals; /* sent before there was a process */

	bool first_has_ended, end_is_told;
	int wait_status;
	int start_error;            /* why the program never ran; or 0 */
	const char *end_reason;     /* why it was killed; or NULL */
	void *usage;                /* owned; for the part that hears of `job_start` */
	uint64_t round;             /* see JOB_LATEST_ROUND */
	bool round_ends_with_first; /* until the next one begins */
	struct job *prev, *next;
};

struct jobs {
	struct job *all; /* oldest first */
	uint64_t last_number;
	struct parked init_wait;
	bool init_is_waiting;
	bool is_paused; /* see pause.h */
};

struct job_thread {
	uint64_t round;
	int kept_stop; /* a wait status, or 0; see pause.h */
};

SANDBOX_STATE(jobs_of, jobs, jobs_part)
TASK_STATE(job_thread_of, job_thread, jobs_part)

/* There are none unless the sandbox is long-lived. */
#define FOR_EACH_JOB(each, sandbox) \
	for (struct job *each = jobs_of(sandbox) ? jobs_of(sandbox)->all : NULL; each; each = each->next)

/* Before the launch. Init then runs no command of its own, and stays until the sandbox ends. */
void jobs_enable(struct sandbox *sandbox);

void job_order_free(struct job_order *order);
/* Takes over what is in `order`. */
struct job *job_start(struct sandbox *sandbox, struct job_order *order, struct job_owner *owner);
/* The owner hears no more. What is still running goes on. */
void job_let_go(struct job *job);
/* Kills the whole tree, and whatever it is forking. `reason` must be a constant; the first one stands. */
void job_kill(struct job *job, const char *reason);
/* Whether a job that was killed still has a process. */
bool jobs_are_dying(const struct sandbox *sandbox);

enum job_target {
	JOB_FIRST_PROCESS,
	JOB_FIRST_GROUP,
	JOB_WHOLE_TREE,
	JOB_LATEST_ROUND, /* all that descends from what the main thread has started since job_begin_round()
			   */
};

void job_begin_round(struct job *job);
void job_signal(struct job *job, int signal, enum job_target target);
/*
 * When the first process of a job on a pty ends, Linux sends SIGHUP to the foreground. Outside a sandbox the
 * user's shell would be leading that session. So the tracer drops the signal, and job_hang_up() sends it
 * after the wait for leftovers.
 */
bool job_puts_off(const struct process *receiver, const siginfo_t *info);
void job_hang_up(struct job *job);
/* The job of `sandbox` that the process is in, or that its own sandbox runs in. May be NULL. */
struct job *job_answering_for(const struct process *process, const struct sandbox *sandbox);

/* For the tracer: when a process has been reaped. `job` may be NULL. */
void job_note_process_end(struct job *job, pid_t pid, int wait_status);

/* The requests of init, and of its child before that runs the program. */
struct verdict jobs_await_order(struct call *call);
struct verdict jobs_fetch_order(struct call *call);
void jobs_note_failure(const struct task *task, int err);
