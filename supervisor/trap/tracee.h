/*
 * The one module that calls ptrace, with its part in arch/, and the state of each task as its tracer knows
 * it:
 *
 *   RUNNING --wait--> AT_* --tracee_run()--> RUNNING
 *   AT_GROUP_STOP --tracee_listen()--> LISTENING --wait--> AT_INTERRUPT or AT_GROUP_STOP
 *
 * Whoever takes a stop from the kernel notes it here. Only a task at a stop can be resumed, so no stop is
 * lost unseen, and only one at a signal can be given one. A request fails only if the task has been killed.
 */
#pragma once

#include <signal.h>
#include <sys/uio.h>

#include "emulation/core/sandbox.h"
#include "supervisor/trap/arch/stops.h"

struct __ptrace_peeksiginfo_args;

enum tracee_state {
	TRACEE_RUNNING,
	TRACEE_LISTENING, /* its process is stopped, and it tells when that ends */
	TRACEE_AT_SIGNAL, /* which is about to be delivered */
	TRACEE_AT_GROUP_STOP,
	TRACEE_AT_INTERRUPT, /* also where a new task begins */
	TRACEE_AT_FILTER,    /* a seccomp filter has asked for the tracer */
	TRACEE_AT_CALL,      /* at its entry or its exit */
	TRACEE_AT_FORK,
	TRACEE_AT_EXEC,
};

enum run_until {
	UNTIL_EVENT,
	UNTIL_CALL, /* or the exit of the one that it is in */
	UNTIL_NEXT_INSTRUCTION,
};

/* See supervisor/trap/resume/following.h. */
struct following {
	struct resumption *resumption; /* owned */
	unsigned calls_left;
	bool knows_of_timeouts;
	uint64_t renewed_ms;
	uint64_t entered_ns; /* of the call that it is in, or 0 if that was not seen */
	struct timer deadline, time_off;
};

/* See supervisor/trap/lost_replies.h. */
struct given_reply {
	uint64_t address; /* of the call; 0 if there is none */
	int number;
	uint64_t args[6];
	long result;
	uint64_t gaps;
	bool is_suspect;
};

/* What the tracer is doing with a task. The task frees what is pointed to. */
struct tracee {
	enum tracee_state state;
	int stop_signal;
	struct stop_view view;
	struct owed_mask {
		bool is_owed;
		uint64_t mask;
	} owed_mask;                     /* to be put back when it next goes on */
	bool wants_stop;                 /* once its traced call has returned */
	bool is_watched;                 /* a part has asked for stops at its calls */
	struct traced_call *traced;      /* see stopped_call.h */
	struct diversion *diversion;     /* see diversion.h */
	struct held_signal *held_signal; /* see resume/own_code.c */
	struct following following;
	/* A new task whose fork ran as a clone has these put back in its registers. */
	bool lacks_arguments;
	uint64_t forked_with[6];
	struct {
		struct given_reply last, lost;
	} replies;
};

TASK_STATE(tracee_of, tracee, tracee_part)

struct task *task_of_following(struct following *following);

/* `code` is a stop's signal, with the event above it. */
enum tracee_state state_at_stop(int code);
enum tracee_state tracee_note_stop(struct task *task, int code);
int tracee_run(struct task *task, enum run_until until, int signal);
void tracee_listen(struct task *task);
/* Asks a running or listening one for a stop. Linux lets any other stop stand in for it. */
bool tracee_interrupt(const struct task *task);

/* These take an id, since they also serve processes that are no task yet. */
/* Starts tracing a child of ours, and all that it will start. They die with us. */
int tracee_seize(pid_t pid);
int untracked_run(pid_t pid, enum run_until until);
bool signal_mask_get(pid_t tid, uint64_t *mask);
bool signal_mask_set(pid_t tid, uint64_t mask);
bool signal_info_get(pid_t tid, siginfo_t *info);
bool signal_info_set(pid_t tid, const siginfo_t *info);
/* For a guest's debugger. These give an errno. */
int register_set_get(pid_t tid, unsigned type, struct iovec *bytes);
int register_set_set(pid_t tid, unsigned type, struct iovec *bytes);
int pending_signals_get(pid_t tid, const struct __ptrace_peeksiginfo_args *wanted, siginfo_t *infos);
/* It goes through any page's protection, so ask `memory_is_sealed` first. */
int code_word_set(pid_t tid, uint64_t address, uint64_t word);
/* The new task at a fork, the former id at an exec, or the filter's data. */
bool event_message_get(pid_t tid, unsigned long *message);
/* For a probe, which cannot be seized: the child calls the first and stops, and we call the second. */
int untracked_offer_self(void);
int untracked_take_offer(pid_t pid);
