/*
 * Goes ahead of a process that walks a tree depth first in the order of its listings, as find, grep -r, du
 * and tar do. It lists the folders, looks up their entries, and opens what the process has been opening. It
 * works between other requests, so with a core to spare the two run side by side.
 */
#include "emulation/core/fd/folders.h"
#include "emulation/core/sandbox.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/name_cache.h"
#include "emulation/fast/open_ahead.h"

#define OPENS_BEFORE_PREDICTING 6U
#define MAX_WRONG_WALKS 10U
/* A guess that lasted for fewer opens was not worth making. */
#define OPENS_OF_GOOD_GUESS 8
#define MAX_DEPTH 48
#define MAX_LISTING_BYTES ((size_t)1 << 20)
/* Entries that it may pass for each trap of the process, and those of them that the process waits for. */
#define ENTRIES_PER_TRAP 4096
#define HEAD_START 96
#define SHORT_HEAD_START 4

struct level {
	struct vfs_node *dir; /* referenced */
	struct vfs_listing listing;
	size_t offset;
};

struct walk_predictor {
	struct task *task; /* the open queue is dropped when it ends */
	struct open_queue *queue;
	struct level levels[MAX_DEPTH];
	unsigned depth;
	unsigned entries_left;
	struct io_op turn;
};

static void leave_folder(struct walk_predictor *predictor)
{
	struct level *level = &predictor->levels[--predictor->depth];
	buffer_free(&level->listing.entries);
	vfs_unref(level->dir);
}

void predictor_free(struct walk_predictor *predictor)
{
	reactor_cancel(predictor->task->sandbox->reactor, &predictor->turn);
	while (predictor->depth)
		leave_folder(predictor);
	free(predictor);
}

static bool enter_folder(struct walk_predictor *predictor, struct vfs_node *dir)
{
	struct vfs_user user = task_user(predictor->task);
	if (predictor->depth == MAX_DEPTH || !open_ahead_covers(dir, 0) ||
	    vfs_permission(dir, &user, R_OK | X_OK))
		return false;
	struct level *level = &predictor->levels[predictor->depth++];
	*level = (struct level){.dir = vfs_ref(dir)};
	dir->cached.listed_by = predictor->task->process->pid;
	if (listing_from_cache(dir, &level->listing) == 0 &&
	    level->listing.entries.length <= MAX_LISTING_BYTES)
		return true;
	leave_folder(predictor);
	return false;
}

static const struct dirent64 *next_entry(struct level *level)
{
	if (level->offset == level->listing.entries.length)
		return NULL;
	const struct dirent64 *entry = (const struct dirent64 *)(level->listing.entries.data + level->offset);
	level->offset += entry->d_reclen;
	return entry;
}

static bool find_name(struct level *level, const char *name)
{
	for (const struct dirent64 *entry; (entry = next_entry(level));)
		if (streq(entry->d_name, name))
			return true;
	return false;
}

/* To just after `node` in its folder's listing. */
static bool move_past(struct walk_predictor *predictor, struct vfs_node *node)
{
	while (predictor->depth && predictor->levels[predictor->depth - 1].dir != node->parent)
		leave_folder(predictor);
	if (!predictor->depth && !enter_folder(predictor, node->parent))
		return false;
	struct level *level = &predictor->levels[predictor->depth - 1];
	if (find_name(level, node->name))
		return true;
	level->offset = 0;
	return find_name(level, node->name);
}

static bool is_in_walk(const struct task *task, const struct vfs_node *node)
{
	return node->parent && node->parent->cached.listed_by == task->process->pid;
}

/* It may have joined the walk far down, so the folders above are listed only when it comes back to them. */
static void finish_folder(struct walk_predictor *predictor)
{
	struct vfs_node *dir = predictor->levels[predictor->depth - 1].dir;
	leave_folder(predictor);
	if (!predictor->depth && is_in_walk(predictor->task, dir))
		move_past(predictor, dir);
}

static void visit(struct walk_predictor *predictor, struct vfs_node *dir, const struct dirent64 *entry)
{
	const struct fast_process *learned = fast_process(predictor->task->process);
	bool is_opened = entry->d_type == DT_DIR || (entry->d_type == DT_REG && learned->walk_opens_files);
	struct vfs_node *node;
	if (is_dot_or_dot_dot(entry->d_name) || !(is_opened || learned->stats_what_it_lists) ||
	    vfs_lookup(dir, entry->d_name, &node))
		return;
	if (!is_opened) {
		name_cache_settle(node);
		return;
	}
	if (!vfs_is_dir(node))
		open_ahead_open(predictor->task, predictor->queue, node, learned->file_flags, false);
	else if (enter_folder(predictor, node))
		open_ahead_open(predictor->task, predictor->queue, node, learned->folder_flags, false);
}

/* False if it has to wait for the process, or is at the end. */
static bool advance(struct walk_predictor *predictor)
{
	if (!predictor->depth || !predictor->entries_left || !open_ahead_is_possible(predictor->task) ||
	    open_queue_is_stale(predictor->queue, predictor->task) || !open_queue_has_room(predictor->queue))
		return false;
	predictor->entries_left--;
	struct level *level = &predictor->levels[predictor->depth - 1];
	const struct dirent64 *entry = next_entry(level);
	if (entry)
		visit(predictor, level->dir, entry);
	else
		finish_folder(predictor);
	return true;
}

static void on_turn(struct io_op *op, int result UNUSED)
{
	struct walk_predictor *predictor = CONTAINER_OF(op, struct walk_predictor, turn);
	struct sandbox *sandbox = predictor->task->sandbox;
	vfs_tidy(&sandbox->vfs);
	if (advance(predictor))
		reactor_post(sandbox->reactor, op);
	guest_files_tidy(sandbox);
}

static struct walk_predictor *predictor_of(const struct task *task)
{
	const struct open_queue *queue = open_queue_of(task);
	return queue ? queue->predictor : NULL;
}

static struct walk_predictor *predictor_new(const struct call *call)
{
	struct fast_process *learned = fast_process(call->task->process);
	learned->has_queues = learned->has_queues || open_queues_give(call);
	struct open_queue *queue = open_ahead_take_open_queue(call->task);
	if (!queue)
		return NULL;
	learned->history = NULL;
	struct walk_predictor *predictor = queue->predictor = NEW(struct walk_predictor);
	predictor->task = call->task;
	predictor->queue = queue;
	predictor->turn.done = on_turn;
	return predictor;
}

static void note_wrong_guess(struct fast_process *learned)
{
	learned->opens_in_walk = 0;
	learned->walk_opens_files = false;
	learned->wrong_walks = MIN(learned->wrong_walks + 1, MAX_WRONG_WALKS);
}

static void note_style(struct fast_process *learned, const struct vfs_node *node, int flags)
{
	learned->opens_in_walk++;
	learned->walk_opens_files |= !vfs_is_dir(node);
	*(vfs_is_dir(node) ? &learned->folder_flags : &learned->file_flags) = flags;
}

bool predictor_note_open(const struct call *call, struct vfs_node *node, int flags)
{
	struct task *task = call->task;
	struct fast_process *learned = fast_process(task->process);
	struct walk_predictor *predictor = predictor_of(task);
	if (!is_in_walk(task, node)) {
		if (!predictor)
			learned->opens_in_walk = 0;
		if (vfs_is_dir(node) && !learned->folder_flags)
			learned->folder_flags = flags;
		return predictor;
	}
	if (predictor) {
		struct open_queue *queue = predictor->queue;
		bool is_stale = open_queue_is_stale(queue, task);
		bool is_same_style =
			flags == (vfs_is_dir(node) ? learned->folder_flags : learned->file_flags);
		open_queue_recount(queue);
		if (!is_stale && is_same_style && open_queue_skip(queue, node))
			return true;
		if (!is_stale && queue->count && queue->taken < OPENS_OF_GOOD_GUESS)
			note_wrong_guess(learned);
		if (is_stale || queue->count) {
			open_ahead_drop_open_queue(task->sandbox, queue);
			predictor = NULL;
		}
	}
	note_style(learned, node, flags);
	if (!predictor && learned->opens_in_walk < OPENS_BEFORE_PREDICTING << learned->wrong_walks)
		return false;
	predictor = predictor ?: predictor_new(call);
	if (!predictor) {
		note_wrong_guess(learned);
		return false;
	}
	if (move_past(predictor, node) && vfs_is_dir(node))
		enter_folder(predictor, node);
	return true;
}

bool predictor_is_ahead_of(const struct task *task)
{
	const struct walk_predictor *predictor = predictor_of(task);
	return predictor && predictor->depth && !open_queue_is_stale(predictor->queue, task);
}

void predictor_go_on(struct task *task)
{
	struct walk_predictor *predictor = predictor_of(task);
	if (!predictor)
		return;
	/* If the process has caught up, it is the faster, and would only trap again at once. */
	bool was_working = predictor->turn.state != IO_IDLE;
	predictor->entries_left = ENTRIES_PER_TRAP;
	for (int i = 0; i < (was_working ? HEAD_START : SHORT_HEAD_START); i++)
		if (!advance(predictor))
			return;
	if (!was_working)
		reactor_post(task->sandbox->reactor, &predictor->turn);
	task->wakes_elsewhere = true;
}
