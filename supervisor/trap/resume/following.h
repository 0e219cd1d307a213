/*
 * Which tasks stop at the entry and the exit of every call. A resumed call does (resumption.h). So do the
 * next few calls of a task whose interruption could otherwise not be mended:
 *
 * - An ignored signal can wake one thread and be taken by another, and then the first never stops. So each
 *   such signal has all the threads of its process followed.
 * - Nothing tells when a read on a socket with a timeout began. So a process that sets one is followed, and
 *   a thread of it that makes many calls is let off for a few milliseconds at a time.
 */
#pragma once

#include <signal.h>

#include "emulation/core/task.h"
#include "supervisor/trap/tracee.h"

static inline bool is_followed(const struct task *task)
{
	return tracee_of(task)->following.calls_left || tracee_of(task)->following.resumption;
}

/* All of these leave the task stopped. */
void following_at_signal(struct task *task, const siginfo_t *info);
void following_at_stop(struct task *task);
void following_at_entry(struct task *task, const registers *values);
void following_at_exit(struct task *task);
/*
 * Children exit too often to have their parents followed. But their SIGCHLD is sent only when the tracer
 * reaps them, so just before, it interrupts the threads that the signal could harm. That is sure to bring a
 * stop.
 */
void following_before_reaping(const struct process *process);
