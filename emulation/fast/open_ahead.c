#include "emulation/fast/open_ahead.h"

#include "emulation/core/events.h"
#include "emulation/core/fd/folders.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/name_cache.h"
#include "emulation/readers/readers.h"
#include "vfs/fs/overlay/overlay.h"

#define FORESEEN_FLAGS (O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_DIRECTORY | KERNEL_O_LARGEFILE)
/* The lanes cost three wake-ups across cores, which pays for one that starts many programs. */
#define FORKS_BEFORE_LANES 4
#define IDLE_CHECK_MS 200

/* --kill-on has to see an open before it happens. Another observer can hear later, if a lane shows what was
 * taken.
 */
static bool observer_allows(struct sandbox *sandbox)
{
	return !events_wanted(sandbox) || !(sandbox->observer->screen ||
					    fast_path_setting(sandbox_outermost(sandbox))->peeks_at_messages);
}

bool forecast_is_possible(const struct task *task)
{
	struct sandbox *sandbox = task->sandbox;
	const struct fast_path *fast = fast_path_of(sandbox);
	/* inotify tells of each open, and of no other. */
	return sandbox->vfs.cache && fast->courier && !fast->cache->checks_tasks &&
	       !fast->cache->opens_trap && observer_allows(sandbox) && !sandbox->vfs.watches &&
	       !sandbox->relays_files && task->tid == task->process->pid;
}

/* A name gets a new entry in the cache whenever it comes to mean another host file. */
bool forecast_covers(struct vfs_node *node, int flags)
{
	bool is_file = vfs_type(node) == S_IFREG && !(flags & O_DIRECTORY);
	return !(flags & ~FORESEEN_FLAGS) && node->parent && (vfs_is_dir(node) || is_file) &&
	       mirror_entry(node);
}

void forecast_drop_lane(struct sandbox *sandbox, struct lane *lane)
{
	struct task *owner = task_find(sandbox, lane->lease->task);
	unsigned left = lane_release(lane);
	if (lane->scout)
		scout_free(TAKE(lane->scout));
	else if (owner && left)
		habit_note_unused(owner->process, left);
}

static void drop_idle_lanes(struct timer *timer)
{
	struct fast_path *fast = CONTAINER_OF(timer, struct fast_path, idle_check);
	for (struct lane *lane = fast->lanes->lanes; lane < fast->lanes->lanes + LANE_COUNT; lane++) {
		lane_recount(lane);
		if (lane->lease->task && !lane->was_used)
			forecast_drop_lane(fast->sandbox, lane);
		if (lane->lease->task)
			timer_arm(fast->sandbox->reactor, timer, IDLE_CHECK_MS);
		lane->was_used = false;
	}
}

static struct lane *find_spare_lane(struct sandbox *sandbox)
{
	struct lane *lanes = fast_path_of(sandbox)->lanes->lanes;
	for (struct lane *lane = lanes; lane < lanes + LANE_COUNT; lane++)
		if (!lane->lease->task)
			return lane;
	for (struct lane *lane = lanes; lane < lanes + LANE_COUNT; lane++) {
		lane_recount(lane);
		if (!lane->count && !lane->scout)
			return lane;
	}
	return NULL;
}

struct lane *forecast_take_lane(const struct task *task)
{
	struct sandbox *sandbox = task->sandbox;
	struct lane *lane =
		foresight_of(task->process)->has_lanes ? lane_of(task) ?: find_spare_lane(sandbox) : NULL;
	if (!lane)
		return NULL;
	forecast_drop_lane(sandbox, lane);
	lane_lease_to(lane, task);
	fast_path_of(sandbox)->idle_check.fire = drop_idle_lanes;
	timer_arm(sandbox->reactor, &fast_path_of(sandbox)->idle_check, IDLE_CHECK_MS);
	return lane;
}

static int open_for_lane(struct task *task, struct vfs_node *node, int flags, bool is_libc,
			 struct vfs_opened *opened)
{
	struct sandbox *sandbox = task->sandbox;
	if (vfs_is_dir(node)) {
		struct open_folder *folder;
		opened->fd = folder_open(sandbox, node, flags, &folder);
		if (opened->fd >= 0)
			fast_path_offer_listing(task, folder, flags);
		return opened->fd;
	}
	if (is_libc) {
		opened->fd = fast_path_open_known_library(sandbox, node);
		foresight_of(task->process)->awaits_libc = opened->fd < 0;
		return opened->fd;
	}
	int err = vfs_open(node, flags & O_NONBLOCK, opened);
	if (err)
		return err;
	err = guest_file_add_node(sandbox, opened->id, node);
	if (err)
		close(opened->fd);
	else
		readers_note_foreseen(task, node, opened->id);
	return err;
}

bool forecast_open(struct task *task, struct lane *lane, struct vfs_node *node, int flags, bool is_libc)
{
	struct vfs_user user = task_user(task);
	struct vfs_opened opened = {0};
	return forecast_covers(node, flags) && !overlay_open_has_effect(node) &&
	       vfs_may_open(node, &user, flags) == 0 &&
	       open_for_lane(task, node, flags, is_libc, &opened) >= 0 &&
	       lane_send(lane, node, mirror_entry(node), flags, opened);
}

void forecast_note_fork(const struct call *call)
{
	struct foresight *foresight = foresight_of(call->task->process);
	if (++foresight->forks == FORKS_BEFORE_LANES && !foresight->has_lanes && foresight->uses_courier &&
	    forecast_is_possible(call->task))
		foresight->has_lanes = lanes_give(call);
}

/* A lane's socket can be passed to any sandbox of the tree. */
void forecast_note_peek(struct sandbox *sandbox)
{
	struct sandbox *top = sandbox_outermost(sandbox);
	fast_path_setting(top)->peeks_at_messages = true;
	FOR_EACH_IN_TREE(each, top) {
		struct lanes *all =
			fast_path_of(each) && events_wanted(each) ? fast_path_of(each)->lanes : NULL;
		for (int i = 0; all && i < LANE_COUNT; i++)
			forecast_drop_lane(each, &all->lanes[i]);
	}
}

void forecast_forget_task(const struct task *task)
{
	struct lane *lane = lane_of(task);
	if (lane)
		forecast_drop_lane(task->sandbox, lane);
}

bool forecast_withdraw(const struct task *task, struct file_id id)
{
	struct lane *lane = lane_of(task);
	if (!lane || !lane_has_among(lane, LANE_LENGTH, id))
		return false;
	lane_recount(lane);
	if (lane_has_among(lane, lane->count, id))
		forecast_drop_lane(task->sandbox, lane);
	return true;
}

void forecast_note_start(const struct call *call)
{
	struct task *task = call->task;
	forecast_forget_task(task);
	*foresight_of(task->process) =
		(struct foresight){.has_lanes = foresight_of(task->process)->has_lanes,
				   .awaits_libc = foresight_of(task->process)->awaits_libc,
				   .has_asked_for_plan = true};
	const bool met_hidden = current_request.met_hidden;
	if (foresight_of(task->process)->awaits_libc && forecast_is_possible(task))
		habit_begin(task);
	current_request.met_hidden = met_hidden;
}

void forecast_note_open(const struct call *call, struct vfs_node *node, int flags)
{
	struct task *task = call->task;
	struct vfs_user user = task_user(task);
	if (!foresight_of(task->process)->uses_courier || !forecast_is_possible(task) ||
	    !forecast_covers(node, flags) || vfs_may_open(node, &user, flags))
		return;
	/* What a lookup finds hidden from here on is not the guest's doing. */
	const bool met_hidden = current_request.met_hidden;
	if (!scout_note_open(call, node, flags))
		habit_note_open(call, node, flags);
	current_request.met_hidden = met_hidden;
}

void forecast_destroy(struct sandbox *sandbox)
{
	struct fast_path *fast = fast_path_of(sandbox);
	for (int i = 0; fast->lanes && i < LANE_COUNT; i++)
		forecast_drop_lane(sandbox, &fast->lanes->lanes[i]);
	timer_disarm(sandbox->reactor, &fast->idle_check);
	habits_destroy(sandbox);
	lanes_destroy(sandbox);
}
