/*
 * Takes up again a call that Linux would not have interrupted. It drops an ignored signal when that is sent,
 * but wakes a traced task for it, and the supervisor's own pauses wake it too. The call then fails with
 * EINTR, comes back partly done, or starts its timeout again.
 *
 * So an interrupted call is followed, by stops at its entries and exits, until it is over. It is made again
 * for what is left, and an alarm ends it at its first deadline. A handler finds it as the kernel left it.
 *
 * All of these leave the task stopped. None is for a task that makes calls of ours.
 */
#pragma once

#include "emulation/core/task.h"
#include "supervisor/trap/tracee.h"

/* At a signal, or with 0 at a stop that none caused. Gives the signal to deliver. */
int resumption_at_stop(struct task *task, int signal);
void resumption_at_entry(struct task *task, const registers *values);
void resumption_at_exit(struct task *task, const registers *values);
void resumption_drop(struct task *task);
/* At a signal or an interrupt: leaves the call interrupted, as Linux does for a task that is traced. */
void resumption_give_up(struct task *task);
