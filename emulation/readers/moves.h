/* The insides of readers.h. There is one `struct moves` for the tree of sandboxes. */
#pragma once

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/sandbox.h"
#include "emulation/readers/readers.h"

/* From one real file to another. It lasts while a holder has it. */
struct reader_move {
	struct vfs_node *node; /* referenced */
	struct file_id old_id, new_id;
	int old_fd, new_fd; /* the first may be -1 */
	struct reader *readers;
	unsigned references;
	uint64_t busy_in; /* the last round in which one of its holders was still at work */
};

/* A process that has to stay stopped. */
struct holder {
	struct process *process;
	struct held_move {
		struct reader_move *move;
		struct vfs_node *node; /* referenced: the file as the holder's own sandbox has it */
	} * moves;                     /* oldest first */
	size_t move_count, surveyed;   /* its descriptors are listed for that many moves */
	unsigned ticks;                /* for which it has kept others waiting */
	struct holder *prev, *next;
};

/* One descriptor that is to be replaced. */
struct reader {
	struct holder *holder;
	pid_t table; /* a thread that has it, or 0 if all have */
	int fd;
	uint64_t position;
	struct description *description; /* NULL until it is known which others share it */
	struct reader *prev, *next;
};

struct moves {
	struct sandbox *top;
	struct holder *holders;
	size_t reader_count;
	uint64_t round;
	struct io_op turn;
	struct timer tick;
};

struct sandbox_reading {
	struct moves *moves;     /* the outermost's; NULL until somebody has had to move */
	bool has_outdated_files; /* see readers_may_be_in_flight() */
};

SANDBOX_STATE(sandbox_reading, sandbox_reading, readers_part)

static inline struct moves *moves_of(struct sandbox *sandbox)
{
	return sandbox_reading(sandbox_outermost(sandbox))->moves;
}

/* follow.c: the VFS's on_new_contents. */
void readers_follow(struct vfs_node *node, struct file_id old);

/* given.c */
void readers_note_given(struct task *task, struct vfs_node *node, struct vfs_opened opened, int flags);
enum presence {
	ABSENT,
	ONLY_ELSEWHERE, /* it was opened through other mounts */
	MAY_BE_PRESENT,
};
enum presence given_find(const struct process *process, struct file_id id, const struct vfs_mount *mount);
/* Looks through its tables, and forgets what it has closed. True if it has `id` open. */
bool given_scan(struct process *process, struct file_id id);
void given_add(struct process *process, const struct vfs_node *node, struct file_id id);
void given_inherit(struct process *parent, struct process *child, bool shares_table);

/* holders.c */
/* Has the process stop, and stay so until it has made that move. */
void holder_add_move(struct process *process, struct reader_move *move, struct vfs_node *node);
/* The last of its moves that leads to `id`, or NULL. */
const struct held_move *holder_move_to(const struct holder *holder, struct file_id id);
void holder_free(struct holder *holder);
void reader_move_drop(struct reader_move *move);
void task_ask_to_stop(struct task *task);
void task_stop_anew(struct task *task);

/* rounds.c */
struct moves *moves_get(struct sandbox *sandbox);
void moves_go_on(struct moves *moves);
void readers_destroy(struct sandbox *sandbox);

/* survey.c */
void holder_survey(struct holder *holder);
/* Lists the descriptor for the first of the holder's moves, from `first` on, that starts from its file. */
void reader_add(struct task *task, int fd, size_t first);
void reader_free(struct reader_move *move, struct reader *reader);
/* NULL if it has ended. */
struct task *reader_task(const struct reader *reader);
bool reader_is_of(const struct reader *reader, const struct task *task);
/* A reader is left on the old file, or has lost a lock. */
void reader_move_report(const struct reader_move *move, const struct process *process, int err);

/* descriptions.c: what the kernel keeps for an open, and dup and fork share. */
struct held_lock {
	enum {
		LOCK_BY_FLOCK,
		LOCK_OF_DESCRIPTION,
		LOCK_OF_PROCESS
	} kind;
	struct flock range;
};

struct description {
	uint64_t position;
	int flags;
	struct held_lock *locks;
	size_t lock_count;
	int fd; /* its like on the new file, once that is needed */
	unsigned references;
};

/* Appends those that were taken through the descriptor. */
int locks_read(const struct task *task, int fd, struct held_lock **locks, size_t *count);
int description_read(struct task *task, int fd, struct description **description);
/* Gives a descriptor that stays the description's. */
int description_open(struct description *description, const struct reader_move *move,
		     const struct process *process);
void description_drop(struct description *description, const struct reader_move *move);

/* move_plan.c */
void move_plan_begin(struct task *task, size_t move_index);
void move_plan_free(struct task *task);
/* For those of its calls that trap. */
struct verdict move_plan_serve(struct call *call);
