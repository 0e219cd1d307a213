/*
 * Signals between guests. The supervisor sends them, because only it knows that a pid is still a guest's at
 * the moment of sending. When one is delivered, the tracer has the real sender put back.
 */
#pragma once

#include <signal.h>

#include "emulation/task.h"

/* As kill(2) by `sender`, which is 0 for the world outside. `process` must not be a zombie. */
int signal_process(struct process *process, int signal, pid_t sender);
/* From the world outside, to a process group of the sandbox, if there is one with that id. */
void signal_group(struct sandbox *sandbox, pid_t group, int signal);
/* For a trapbox inside: 1 if that signal has been sent to its group since it last asked. */
int signal_take_group_mark(struct process *process, uint64_t signal);
/* Returns whether it changed `info`. */
bool signal_present(const struct task *receiver, siginfo_t *info);
