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

#define OPENS_BEFORE_SCOUTING 6U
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

struct scout {
	struct task *task; /* the lane is dropped when it ends */
	struct lane *lane;
	struct level levels[MAX_DEPTH];
	unsigned depth;
	unsigned entries_left;
	struct io_op turn;
};

static void leave_folder(struct scout *scout)
{
	struct level *level = &scout->levels[--scout->depth];
	buffer_free(&level->listing.entries);
	vfs_unref(level->dir);
}

void scout_free(struct scout *scout)
{
	reactor_cancel(scout->task->sandbox->reactor, &scout->turn);
	while (scout->depth)
		leave_folder(scout);
	free(scout);
}

static bool enter_folder(struct scout *scout, struct vfs_node *dir)
{
	struct vfs_user user = task_user(scout->task);
	if (scout->depth == MAX_DEPTH || !forecast_covers(dir, 0) || vfs_permission(dir, &user, R_OK | X_OK))
		return false;
	struct level *level = &scout->levels[scout->depth++];
	*level = (struct level){.dir = vfs_ref(dir)};
	dir->cached.listed_by = scout->task->process->pid;
	if (listing_from_cache(dir, &level->listing) == 0 &&
	    level->listing.entries.length <= MAX_LISTING_BYTES)
		return true;
	leave_folder(scout);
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
static bool move_past(struct scout *scout, struct vfs_node *node)
{
	while (scout->depth && scout->levels[scout->depth - 1].dir != node->parent)
		leave_folder(scout);
	if (!scout->depth && !enter_folder(scout, node->parent))
		return false;
	struct level *level = &scout->levels[scout->depth - 1];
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
static void finish_folder(struct scout *scout)
{
	struct vfs_node *dir = scout->levels[scout->depth - 1].dir;
	leave_folder(scout);
	if (!scout->depth && is_in_walk(scout->task, dir))
		move_past(scout, dir);
}

static void visit(struct scout *scout, struct vfs_node *dir, const struct dirent64 *entry)
{
	const struct foresight *foresight = foresight_of(scout->task->process);
	bool is_opened = entry->d_type == DT_DIR || (entry->d_type == DT_REG && foresight->walk_opens_files);
	struct vfs_node *node;
	if (is_dot_or_dot_dot(entry->d_name) || !(is_opened || foresight->stats_what_it_lists) ||
	    vfs_lookup(dir, entry->d_name, &node))
		return;
	if (!is_opened) {
		mirror_settle(node);
		return;
	}
	if (!vfs_is_dir(node))
		forecast_open(scout->task, scout->lane, node, foresight->file_flags, false);
	else if (enter_folder(scout, node))
		forecast_open(scout->task, scout->lane, node, foresight->folder_flags, false);
}

/* False if it has to wait for the process, or is at the end. */
static bool advance(struct scout *scout)
{
	if (!scout->depth || !scout->entries_left || !forecast_is_possible(scout->task) ||
	    lane_is_stale(scout->lane, scout->task) || !lane_has_room(scout->lane))
		return false;
	scout->entries_left--;
	struct level *level = &scout->levels[scout->depth - 1];
	const struct dirent64 *entry = next_entry(level);
	if (entry)
		visit(scout, level->dir, entry);
	else
		finish_folder(scout);
	return true;
}

static void on_turn(struct io_op *op, int result UNUSED)
{
	struct scout *scout = CONTAINER_OF(op, struct scout, turn);
	struct sandbox *sandbox = scout->task->sandbox;
	vfs_tidy(&sandbox->vfs);
	if (advance(scout))
		reactor_post(sandbox->reactor, op);
	guest_files_tidy(sandbox);
}

static struct scout *scout_of(const struct task *task)
{
	const struct lane *lane = lane_of(task);
	return lane ? lane->scout : NULL;
}

static struct scout *scout_new(const struct call *call)
{
	struct foresight *foresight = foresight_of(call->task->process);
	foresight->has_lanes = foresight->has_lanes || lanes_give(call);
	struct lane *lane = forecast_take_lane(call->task);
	if (!lane)
		return NULL;
	foresight->habit = NULL;
	struct scout *scout = lane->scout = NEW(struct scout);
	scout->task = call->task;
	scout->lane = lane;
	scout->turn.done = on_turn;
	return scout;
}

static void note_wrong_guess(struct foresight *foresight)
{
	foresight->opens_in_walk = 0;
	foresight->walk_opens_files = false;
	foresight->wrong_walks = MIN(foresight->wrong_walks + 1, MAX_WRONG_WALKS);
}

static void note_style(struct foresight *foresight, const struct vfs_node *node, int flags)
{
	foresight->opens_in_walk++;
	foresight->walk_opens_files |= !vfs_is_dir(node);
	*(vfs_is_dir(node) ? &foresight->folder_flags : &foresight->file_flags) = flags;
}

bool scout_note_open(const struct call *call, struct vfs_node *node, int flags)
{
	struct task *task = call->task;
	struct foresight *foresight = foresight_of(task->process);
	struct scout *scout = scout_of(task);
	if (!is_in_walk(task, node)) {
		if (!scout)
			foresight->opens_in_walk = 0;
		if (vfs_is_dir(node) && !foresight->folder_flags)
			foresight->folder_flags = flags;
		return scout;
	}
	if (scout) {
		struct lane *lane = scout->lane;
		bool is_stale = lane_is_stale(lane, task);
		bool is_same_style =
			flags == (vfs_is_dir(node) ? foresight->folder_flags : foresight->file_flags);
		lane_recount(lane);
		if (!is_stale && is_same_style && lane_skip(lane, node))
			return true;
		if (!is_stale && lane->count && lane->taken < OPENS_OF_GOOD_GUESS)
			note_wrong_guess(foresight);
		if (is_stale || lane->count) {
			forecast_drop_lane(task->sandbox, lane);
			scout = NULL;
		}
	}
	note_style(foresight, node, flags);
	if (!scout && foresight->opens_in_walk < OPENS_BEFORE_SCOUTING << foresight->wrong_walks)
		return false;
	scout = scout ?: scout_new(call);
	if (!scout) {
		note_wrong_guess(foresight);
		return false;
	}
	if (move_past(scout, node) && vfs_is_dir(node))
		enter_folder(scout, node);
	return true;
}

bool scout_is_ahead_of(const struct task *task)
{
	const struct scout *scout = scout_of(task);
	return scout && scout->depth && !lane_is_stale(scout->lane, task);
}

void scout_go_on(struct task *task)
{
	struct scout *scout = scout_of(task);
	if (!scout)
		return;
	/* If the process has caught up, it is the faster, and would only trap again at once. */
	bool was_working = scout->turn.state != IO_IDLE;
	scout->entries_left = ENTRIES_PER_TRAP;
	for (int i = 0; i < (was_working ? HEAD_START : SHORT_HEAD_START); i++)
		if (!advance(scout))
			return;
	if (!was_working)
		reactor_post(task->sandbox->reactor, &scout->turn);
	task->wakes_elsewhere = true;
}
