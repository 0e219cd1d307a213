/*
 * Signals between guests. The supervisor sends them, because only it knows that a pid is still a guest's at
 * the moment of sending. When one is delivered, the tracer has the real sender put back.
 */
#pragma once

#include <signal.h>

#include "emulation/task.h"

/* As kill(2) by `sender`, which is 0 for the world outside. `process` must not be a zombie. */
int signal_process(struct process *process, int signal, pid_t sender);
/* Returns whether it changed `info`. */
bool signal_present(const struct task *receiver, siginfo_t *info);
