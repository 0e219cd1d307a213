/*
 * Opens files before they are asked for, and leaves them in a lane. There are two ways to guess: a program
 * opens what it opened when it last ran (habits.c), and a walk of a tree goes on in order (scout.c).
 *
 * Only a process's first thread is served, and only opens for reading. A wrong guess
 * costs at most a lane's worth of opens, and is made ever more rarely.
 */
#pragma once

#include "emulation/fast/open_queues.h"

/* The process has forked, or its loader is about to start a program. */
void forecast_note_fork(const struct call *call);
void forecast_note_start(const struct call *call);
/* The open has trapped, and is about to be done. */
void forecast_note_open(const struct call *call, struct vfs_node *node, int flags);
/* Before a recvmsg with MSG_PEEK, which could copy a descriptor out of a lane and leave no trace. */
void forecast_note_peek(struct sandbox *sandbox);
void forecast_forget_task(const struct task *task);
/* Empties the task's lane if that file waits in it. True if it did, or was taken lately. */
bool forecast_withdraw(const struct task *task, struct file_id id);
void forecast_destroy(struct sandbox *sandbox);

/* For the two guessers. */
bool forecast_is_possible(const struct task *task);
bool forecast_covers(struct vfs_node *node, int flags);
/* A new lease, or NULL if all the lanes are in use. */
struct lane *forecast_take_lane(const struct task *task);
void forecast_drop_lane(struct sandbox *sandbox, struct lane *lane);
/* The caller has seen to it that the task can reach `node`. */
bool forecast_open(struct task *task, struct lane *lane, struct vfs_node *node, int flags, bool is_libc);

/* habits.c */
void habit_begin(struct task *task);
void habit_note_open(const struct call *call, struct vfs_node *node, int flags);
/* The last `count` files that were sent were not what it wanted. */
void habit_note_unused(struct process *process, unsigned count);
void habits_destroy(struct sandbox *sandbox);

/* scout.c. False if the open is no part of a walk that is being followed. */
bool scout_note_open(const struct call *call, struct vfs_node *node, int flags);
bool scout_is_ahead_of(const struct task *task);
/* After each call of the task that trapped. */
void scout_go_on(struct task *task);
void scout_free(struct scout *scout);
