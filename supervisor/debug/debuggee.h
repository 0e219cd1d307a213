/*
 * ptrace for guests. The supervisor stays every task's real tracer, and passes on to a guest, the *debugger*,
 * the stops that Linux would have shown it. To show one is to keep the task, the *debuggee*, at a real stop.
 *
 * A debugger can change registers only where the filter has yet to judge the call, or where the call is over.
 * It names tasks through its own sandbox's table, and writes no memory that is sealed.
 */
#pragma once

#include <sys/ptrace.h>

#include "emulation/core/call.h"
#include "supervisor/trap/tracee.h"

#define CALL_STOP_BIT 0x80
#define EVENT_CODE(event) (SIGTRAP | (event) << 8)

/* A stop or a death that no wait has taken yet. */
struct report {
	pid_t tid, group;
	pid_t tracer; /* the thread */
	uid_t uid;
	int status;
	struct report *prev, *next;
};

/* What a debugger is told of a stop. */
struct shown_stop {
	int code;       /* the signal, with the event above it */
	siginfo_t info; /* with no signal, there is none */
	unsigned long message;
	int call_phase; /* PTRACE_SYSCALL_INFO_* */
};

enum kept_at {
	KEPT_ELSEWHERE,
	KEPT_AT_ENTRY,
	KEPT_AT_SIGNAL,
};

/* All zeros unless a guest traces the task. */
struct debuggee {
	struct task *task, *tracer;
	struct debuggee *prev, *next;
	unsigned options;
	bool is_seized, is_reaped;
	enum run_until until;

	bool is_kept;
	enum kept_at kept_at;
	struct shown_stop shown;
	struct report *report; /* of that stop; the debugger's list owns it */

	/* The call as the debugger knows it, which may really be made several times over. */
	struct {
		bool is_under_way;
		int number;
		uint64_t end; /* of its instruction */
		bool has_borrowed_number;
		pid_t vfork_child;
		int given_signal; /* at its entry; see debuggee_note_served() */
	} call;

	/* Stops that are due. */
	int event;
	unsigned long event_message;
	bool owes_signal_stop; /* for `signal` */
	siginfo_t signal;      /* at KEPT_AT_SIGNAL, what it will get */
	bool wants_interrupt, owes_sigstop, has_shown_exit;
	struct timer next_try; /* for those two, while it runs code of ours */

	enum {
		GROUP_RUNS,
		GROUP_STOP_SHOWN, /* so it runs on, though its process is stopped */
		GROUP_STOP_LISTENS,
	} group;

	/* From an exec until the loader starts the program. */
	struct {
		bool is_under_way;
		uint64_t held_until_ms; /* see loading_hold_back() */
		pid_t former_tid;
		uint64_t own_mask;
		uint64_t entry, stack;
	} loading;
};

struct debug_task {
	struct debuggee debuggee;
	pid_t forked_by;
	bool is_waiting, waits_for_debuggees_only; /* see waits.c */
};

enum wait_filter {
	FILTER_IS_LACKING,
	FILTER_IS_ADDED,
	FILTER_IS_RULED_OUT,
};

struct debug_process {
	/* As a debugger. */
	struct debuggee *debuggees;
	struct report *reports;
	size_t report_count;
	enum wait_filter wait_filter;
	struct written_memory *written; /* see memory.c */
	size_t written_count;

	/* As a debuggee. */
	uint64_t loader_code[2]; /* its start and end, or zeros */
	bool parent_is_debugger; /* noted at its end */
};

TASK_STATE(debug_task, debug_task, debug_part)
PROCESS_STATE(debug_process, debug_process, debug_part)

static inline struct debuggee *debuggee_of(const struct task *task)
{
	return &debug_task(task)->debuggee;
}

static inline bool has_debuggees(const struct process *process)
{
	return debug_process(process)->debuggees || debug_process(process)->reports;
}

/* attachment.c */
/* Whether `task` may trace `target`, or look at its memory. Both are of one sandbox. */
bool may_inspect(const struct task *task, const struct task *target);
int debuggee_attach(struct task *tracer, struct task *task, bool seizes, unsigned options);
int debuggee_offer_self(struct task *task);
void debuggee_detach(struct task *task, int signal);
void debuggee_note_birth(struct task *parent, struct task *task, uint64_t clone_flags);
void debuggee_note_reaping(const struct process *process);
void debuggee_note_exit(struct task *task, int wait_status);
void debug_end_task(struct task *task);

/* stops.c */
void debuggee_go_on(struct task *task, enum run_until until, int signal);
int debuggee_listen(struct task *task);
void debuggee_interrupt(struct task *task);
/* Lets a task go on whose debugger has let go of it. `was` is its state until then. */
void debuggee_release(struct task *task, const struct debuggee *was, int signal);
void debuggee_note_served(const struct call *call, struct verdict verdict);
bool debuggee_keep_at_entry(struct task *task);
bool debuggee_keep_at_signal(struct task *task, const siginfo_t *info);
bool debuggee_keep_stopped(struct task *task);
bool debuggee_is_watched(const struct task *task);
bool debuggee_steps(struct task *task, int signal);

/* loader.c */
bool loading_hold_back(struct call *call, struct verdict *verdict);
void loading_note_former_id(const struct task *task);
void loading_begin(struct task *task);
void loading_note_plan(struct task *task);
void loading_at_entry(struct task *task, const registers *values);
/* At a stop. True if the task now stands at its program's first instruction. */
bool loading_finish(struct task *task);
/* Whether it is in the loader or the fast path. */
bool runs_our_code(const struct task *task, const registers *values);

/* waits.c */
/* Tells its debugger. */
void report_add(struct task *task, int wait_status);
void report_remove(struct process *debugger, struct report *report);
/* Has each of its threads stop, so that their calls are watched from then on. */
void debugger_begin_watching(const struct process *debugger);
/* Has its waits look again. */
void debugger_wake(const struct process *debugger);
/* Whether so many deaths wait for it that it may have no more debuggees. */
bool debugger_is_full(const struct process *debugger);
call_handler serve_debuggers_wait;

/* wait_filter.c */
/* For wait4 or waitid, at its entry or at a filter's stop. May be NULL. */
call_handler *handler_of_wait(const struct task *task, int number);
void wait_filter_note_other(const struct call *call);

/* memory.c */
/* These also reach what the task itself may not write or read. They give the count of bytes. */
size_t debuggee_write(const struct task *task, uint64_t address, const void *bytes, size_t size);
size_t debuggee_read(const struct task *task, uint64_t address, void *bytes, size_t size);
int memory_file_open(struct task *target, int flags);
bool is_memory_file(struct task *task, int fd);
call_handler serve_memory_write;
void memory_files_inherit(const struct process *parent, const struct process *child);
void memory_files_forget(const struct process *process);
