/*
 * Signals between guests. The supervisor sends them, because only it knows that a pid is still a guest's at
 * the moment of sending. When one is delivered, the tracer has the real sender put back.
 */
#pragma once

#include <signal.h>

#include "emulation/core/task.h"

/* Only a queued signal can name its sender. Its value then holds the code, and for SIGCHLD the status. */
siginfo_t info_standing_for(int signal, int code, pid_t pid, uid_t uid, int status);
/* The same, from a process of the sandbox, or with 0 from the world outside. */
siginfo_t queued_info(const struct sandbox *sandbox, int signal, pid_t sender, int code);
/* Like pid 1, init takes no signals. A thread of 0 means the whole process. */
int queue_signal(struct process *process, pid_t thread, const siginfo_t *info);
void note_group_signal(struct process *process, int signal, pid_t sender);

/* As kill(2) by `sender`, which is 0 for the world outside. `process` must not be a zombie. */
int signal_process(struct process *process, int signal, pid_t sender);
/* From the world outside, to a process group of the sandbox, if there is one with that id. */
void signal_group(struct sandbox *sandbox, pid_t group, int signal);
/* For a trapbox inside: 1 if that signal has been sent to its group since it last asked. */
int signal_take_group_mark(struct process *process, uint64_t signal);
/* Returns whether it changed `info`. */
bool signal_present(const struct task *receiver, siginfo_t *info);
