/*
 * Opens files before they are asked for, and leaves them in an open queue. There are two ways to guess: a
 * program opens what it opened when it last ran (open_history.c), and a walk of a tree goes on in order
 * (walk_predictor.c).
 *
 * Only a process's first thread is served, and only opens for reading. A wrong guess
 * costs at most an open queue's worth of opens, and is made ever more rarely.
 */
#pragma once

#include "emulation/fast/open_queues.h"

/* The process has forked, or its loader is about to start a program. */
void open_ahead_note_fork(const struct call *call);
void open_ahead_note_start(const struct call *call);
/* The open has trapped, and is about to be done. */
void open_ahead_note_open(const struct call *call, struct vfs_node *node, int flags);
/* Before a recvmsg with MSG_PEEK, which could copy a descriptor out of an open queue and leave no trace. */
void open_ahead_note_peek(struct sandbox *sandbox);
void open_ahead_forget_task(const struct task *task);
/* Empties the task's open queue if that file waits in it. True if it did, or was taken lately. */
bool open_ahead_withdraw(const struct task *task, struct file_id id);
void open_ahead_destroy(struct sandbox *sandbox);

/* For the two guessers. */
bool open_ahead_is_possible(const struct task *task);
bool open_ahead_covers(struct vfs_node *node, int flags);
/* A new lease, or NULL if all the open queues are in use. */
struct open_queue *open_ahead_take_open_queue(const struct task *task);
void open_ahead_drop_open_queue(struct sandbox *sandbox, struct open_queue *queue);
/* The caller has seen to it that the task can reach `node`. */
bool open_ahead_open(struct task *task, struct open_queue *queue, struct vfs_node *node, int flags,
		     bool is_libc);

/* open_history.c */
void history_begin(struct task *task);
void history_note_open(const struct call *call, struct vfs_node *node, int flags);
/* The last `count` files that were sent were not what it wanted. */
void history_note_unused(struct process *process, unsigned count);
void histories_destroy(struct sandbox *sandbox);

/* walk_predictor.c. False if the open is no part of a walk that is being followed. */
bool predictor_note_open(const struct call *call, struct vfs_node *node, int flags);
bool predictor_is_ahead_of(const struct task *task);
/* After each call of the task that trapped. */
void predictor_go_on(struct task *task);
void predictor_free(struct walk_predictor *predictor);
