#include "emulation/fast/open_ahead.h"

#include "emulation/core/events.h"
#include "emulation/core/fd/folders.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/name_cache.h"
#include "emulation/readers/readers.h"
#include "vfs/fs/overlay/overlay.h"

#define OPEN_AHEAD_FLAGS (O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_DIRECTORY | KERNEL_O_LARGEFILE)
/* The open queues cost three wake-ups across cores, which pays for one that starts many programs. */
#define FORKS_BEFORE_OPEN_QUEUES 4
#define IDLE_CHECK_MS 200

/* --kill-on has to see an open before it happens. Another observer can hear later, if an open queue shows
 * what was taken.
 */
static bool observer_allows(struct sandbox *sandbox)
{
	return !events_wanted(sandbox) || !(sandbox->observer->screen ||
					    fast_path_setting(sandbox_outermost(sandbox))->peeks_at_messages);
}

bool open_ahead_is_possible(const struct task *task)
{
	struct sandbox *sandbox = task->sandbox;
	const struct fast_path *fast = fast_path_of(sandbox);
	/* inotify tells of each open, and of no other. */
	return sandbox->vfs.cache && fast->channel && !fast->cache->checks_tasks &&
	       !fast->cache->opens_trap && observer_allows(sandbox) && !sandbox->vfs.watches &&
	       !sandbox->relays_files && task->tid == task->process->pid;
}

/* A name gets a new entry in the cache whenever it comes to mean another host file. */
bool open_ahead_covers(struct vfs_node *node, int flags)
{
	bool is_file = vfs_type(node) == S_IFREG && !(flags & O_DIRECTORY);
	return !(flags & ~OPEN_AHEAD_FLAGS) && node->parent && (vfs_is_dir(node) || is_file) &&
	       name_cache_entry(node);
}

void open_ahead_drop_open_queue(struct sandbox *sandbox, struct open_queue *queue)
{
	struct task *owner = task_find(sandbox, queue->lease->task);
	unsigned left = open_queue_release(queue);
	if (queue->predictor)
		predictor_free(TAKE(queue->predictor));
	else if (owner && left)
		history_note_unused(owner->process, left);
}

static void drop_idle_open_queues(struct timer *timer)
{
	struct fast_path *fast = CONTAINER_OF(timer, struct fast_path, idle_check);
	for (struct open_queue *queue = fast->queues->queues; queue < fast->queues->queues + OPEN_QUEUE_COUNT;
	     queue++) {
		open_queue_recount(queue);
		if (queue->lease->task && !queue->was_used)
			open_ahead_drop_open_queue(fast->sandbox, queue);
		if (queue->lease->task)
			timer_arm(fast->sandbox->reactor, timer, IDLE_CHECK_MS);
		queue->was_used = false;
	}
}

static struct open_queue *find_spare_open_queue(struct sandbox *sandbox)
{
	struct open_queue *queues = fast_path_of(sandbox)->queues->queues;
	for (struct open_queue *queue = queues; queue < queues + OPEN_QUEUE_COUNT; queue++)
		if (!queue->lease->task)
			return queue;
	for (struct open_queue *queue = queues; queue < queues + OPEN_QUEUE_COUNT; queue++) {
		open_queue_recount(queue);
		if (!queue->count && !queue->predictor)
			return queue;
	}
	return NULL;
}

struct open_queue *open_ahead_take_open_queue(const struct task *task)
{
	struct sandbox *sandbox = task->sandbox;
	struct open_queue *queue = fast_process(task->process)->has_queues
					   ? open_queue_of(task) ?: find_spare_open_queue(sandbox)
					   : NULL;
	if (!queue)
		return NULL;
	open_ahead_drop_open_queue(sandbox, queue);
	open_queue_lease_to(queue, task);
	fast_path_of(sandbox)->idle_check.fire = drop_idle_open_queues;
	timer_arm(sandbox->reactor, &fast_path_of(sandbox)->idle_check, IDLE_CHECK_MS);
	return queue;
}

static int open_for_open_queue(struct task *task, struct vfs_node *node, int flags, bool is_libc,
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
		fast_process(task->process)->awaits_libc = opened->fd < 0;
		return opened->fd;
	}
	int err = vfs_open(node, flags & O_NONBLOCK, opened);
	if (err)
		return err;
	err = guest_file_add_node(sandbox, opened->id, node);
	if (err)
		close(opened->fd);
	else
		readers_note_opened_ahead(task, node, opened->id);
	return err;
}

bool open_ahead_open(struct task *task, struct open_queue *queue, struct vfs_node *node, int flags,
		     bool is_libc)
{
	struct vfs_user user = task_user(task);
	struct vfs_opened opened = {0};
	return open_ahead_covers(node, flags) && !overlay_open_has_effect(node) &&
	       vfs_may_open(node, &user, flags) == 0 &&
	       open_for_open_queue(task, node, flags, is_libc, &opened) >= 0 &&
	       open_queue_send(queue, node, name_cache_entry(node), flags, opened);
}

void open_ahead_note_fork(const struct call *call)
{
	struct fast_process *learned = fast_process(call->task->process);
	if (++learned->forks == FORKS_BEFORE_OPEN_QUEUES && !learned->has_queues && learned->uses_channel &&
	    open_ahead_is_possible(call->task))
		learned->has_queues = open_queues_give(call);
}

/* An open queue's socket can be passed to any sandbox of the tree. */
void open_ahead_note_peek(struct sandbox *sandbox)
{
	struct sandbox *top = sandbox_outermost(sandbox);
	fast_path_setting(top)->peeks_at_messages = true;
	FOR_EACH_IN_TREE(each, top) {
		struct open_queues *all =
			fast_path_of(each) && events_wanted(each) ? fast_path_of(each)->queues : NULL;
		for (int i = 0; all && i < OPEN_QUEUE_COUNT; i++)
			open_ahead_drop_open_queue(each, &all->queues[i]);
	}
}

void open_ahead_forget_task(const struct task *task)
{
	struct open_queue *queue = open_queue_of(task);
	if (queue)
		open_ahead_drop_open_queue(task->sandbox, queue);
}

bool open_ahead_withdraw(const struct task *task, struct file_id id)
{
	struct open_queue *queue = open_queue_of(task);
	if (!queue || !open_queue_has_among(queue, OPEN_QUEUE_LENGTH, id))
		return false;
	open_queue_recount(queue);
	if (open_queue_has_among(queue, queue->count, id))
		open_ahead_drop_open_queue(task->sandbox, queue);
	return true;
}

void open_ahead_note_start(const struct call *call)
{
	struct task *task = call->task;
	open_ahead_forget_task(task);
	*fast_process(task->process) =
		(struct fast_process){.has_queues = fast_process(task->process)->has_queues,
				      .awaits_libc = fast_process(task->process)->awaits_libc,
				      .has_asked_for_plan = true};
	const bool met_hidden = current_request.met_hidden;
	if (fast_process(task->process)->awaits_libc && open_ahead_is_possible(task))
		history_begin(task);
	current_request.met_hidden = met_hidden;
}

void open_ahead_note_open(const struct call *call, struct vfs_node *node, int flags)
{
	struct task *task = call->task;
	struct vfs_user user = task_user(task);
	if (!fast_process(task->process)->uses_channel || !open_ahead_is_possible(task) ||
	    !open_ahead_covers(node, flags) || vfs_may_open(node, &user, flags))
		return;
	/* What a lookup finds hidden from here on is not the guest's doing. */
	const bool met_hidden = current_request.met_hidden;
	if (!predictor_note_open(call, node, flags))
		history_note_open(call, node, flags);
	current_request.met_hidden = met_hidden;
}

void open_ahead_destroy(struct sandbox *sandbox)
{
	struct fast_path *fast = fast_path_of(sandbox);
	for (int i = 0; fast->queues && i < OPEN_QUEUE_COUNT; i++)
		open_ahead_drop_open_queue(sandbox, &fast->queues->queues[i]);
	timer_disarm(sandbox->reactor, &fast->idle_check);
	histories_destroy(sandbox);
	open_queues_destroy(sandbox);
}
