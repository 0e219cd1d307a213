#include "emulation/fast/open_queues.h"

#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "emulation/core/events.h"
#include "emulation/core/sandbox.h"
#include "emulation/fast/channel.h"
#include "emulation/fast/fast_path.h"

static struct lanes *lanes_of(const struct sandbox *sandbox)
{
	return fast_path_of(sandbox) ? fast_path_of(sandbox)->lanes : NULL;
}

static bool lanes_start(struct fast_path *fast)
{
	AUTO_FREE struct lanes *all = NEW(struct lanes);
	int made = 0;
	for (struct lane *lane = all->lanes; made < LANE_COUNT; made++, lane++) {
		lane->sandbox = fast->sandbox;
		lane->lease = &fast->cache->leases[made];
		if (one_way_socket(&lane->sender, &lane->receiver, &lane->id))
			break;
	}
	/* So that no bytes in a program's own socket of that number look like a label. */
	if (made == LANE_COUNT && getrandom(&all->last_token, sizeof(all->last_token), GRND_INSECURE) > 0) {
		fast->lanes = TAKE(all);
		return true;
	}
	while (made--) {
		close(all->lanes[made].sender);
		close(all->lanes[made].receiver);
	}
	return false;
}

bool lanes_give(const struct call *call)
{
	struct sandbox *sandbox = sandbox_of(call);
	int folder = task_fd_folder(call->task);
	if (folder < 0 || (!lanes_of(sandbox) && !lanes_start(fast_path_of(sandbox))))
		return false;
	for (int i = 0; i < LANE_COUNT; i++) {
		int number = FIRST_LANE_FD + i;
		struct stat st;
		bool is_free = fstatat(folder, decimal(number).text, &st, 0) && errno == ENOENT;
		if (is_free ? !give_hidden_socket(call, lanes_of(sandbox)->lanes[i].receiver, number)
			    : !is_lane(sandbox, number, &st))
			return false;
	}
	return true;
}

void lanes_destroy(struct sandbox *sandbox)
{
	AUTO_FREE struct lanes *all = TAKE(fast_path_of(sandbox)->lanes);
	for (int i = 0; all && i < LANE_COUNT; i++) {
		close(all->lanes[i].sender);
		close(all->lanes[i].receiver);
	}
}

bool is_lane(const struct sandbox *sandbox, int fd, const struct stat *st)
{
	return fd != COURIER_FD && is_hidden_number(fd) && lanes_of(sandbox) &&
	       same_file(file_id_of(st), lanes_of(sandbox)->lanes[fd - FIRST_LANE_FD].id);
}

struct lane *lane_of(const struct task *task)
{
	struct lanes *all = lanes_of(task->sandbox);
	for (int i = 0; all && i < LANE_COUNT; i++)
		if (all->lanes[i].lease->task == task->tid)
			return &all->lanes[i];
	return NULL;
}

void lane_lease_to(struct lane *lane, const struct task *task)
{
	lane->generation = fast_path_of(task->sandbox)->cache->generation;
	lane->owner = task->process->pid;
	lane->taken = 0;
	lane->was_used = true;
	lane->lease->token = ++lanes_of(task->sandbox)->last_token;
	__atomic_store_n(&lane->lease->task, task->tid, __ATOMIC_RELEASE);
}

static struct foreseen_file *first_file(struct lane *lane)
{
	return &lane->waiting[lane->first % LANE_LENGTH];
}

/* Gives its path, to be freed. */
static char *forget_first(struct lane *lane)
{
	char *path = TAKE(first_file(lane)->path);
	lane->first++;
	lane->count--;
	return path;
}

static void note_first_taken(struct lane *lane)
{
	AUTO_FREE char *path = forget_first(lane);
	lane->taken++;
	lane->was_used = true;
	if (path)
		event_tell(lane->sandbox,
			   &(struct event){EVENT_OPEN, lane->owner, .target = path, .call = "openat"});
}

/* With no room for it, the kernel closes the descriptor. A guest may have been quicker: the label tells. */
static bool discard_first(struct lane *lane)
{
	struct lane_label label;
	bool has_one = recv(lane->receiver, &label, sizeof(label), MSG_DONTWAIT) == sizeof(label);
	while (lane->count && !(has_one && first_file(lane)->entry == label.entry))
		note_first_taken(lane);
	if (lane->count)
		free(forget_first(lane));
	return has_one;
}

unsigned lane_release(struct lane *lane)
{
	__atomic_store_n(&lane->lease->task, 0, __ATOMIC_RELEASE);
	unsigned left = 0;
	while (lane->count && discard_first(lane))
		left++;
	return left;
}

bool lane_is_stale(const struct lane *lane, const struct task *task)
{
	return lane->generation != fast_path_of(task->sandbox)->cache->generation;
}

void lane_recount(struct lane *lane)
{
	int bytes;
	if (!lane->count || ioctl(lane->receiver, FIONREAD, &bytes))
		return;
	while (lane->count > bytes / sizeof(struct lane_label))
		note_first_taken(lane);
}

void lanes_tell_taken(struct sandbox *sandbox)
{
	for (int i = 0; lanes_of(sandbox) && events_wanted(sandbox) && i < LANE_COUNT; i++)
		lane_recount(&lanes_of(sandbox)->lanes[i]);
}

bool lane_has_room(struct lane *lane)
{
	if (lane->count == LANE_LENGTH)
		lane_recount(lane);
	return lane->count < LANE_LENGTH;
}

bool lane_has_among(const struct lane *lane, unsigned count, struct file_id id)
{
	for (unsigned i = 0; i < count; i++)
		if (same_file(lane->waiting[(lane->first + i) % LANE_LENGTH].id, id))
			return true;
	return false;
}

bool lane_skip(struct lane *lane, const struct vfs_node *node)
{
	if (!lane->count || first_file(lane)->node != node)
		return false;
	discard_first(lane);
	return true;
}

bool lane_send(struct lane *lane, const struct vfs_node *node, uint32_t entry, int flags,
	       struct vfs_opened opened)
{
	AUTO_CLOSE int fd = opened.fd;
	struct lane_label label = {lane->lease->token, lane->generation, entry, flags & ~O_CLOEXEC};
	if (send_fds(lane->sender, (struct iovec){&label, sizeof(label)}, &fd, 1))
		return false;
	AUTO_BUFFER struct buffer path = {0};
	if (events_wanted(lane->sandbox))
		vfs_path(node, &path);
	lane->waiting[(lane->first + lane->count++) % LANE_LENGTH] =
		(struct foreseen_file){node, opened.id, entry, path.length ? buffer_take(&path) : NULL};
	lane->was_used = true;
	return true;
}

void lane_visit(const struct task *task, bool only_waiting, file_id_visitor *visit, void *context)
{
	const struct lane *lane = lane_of(task);
	for (unsigned i = 0; lane && i < (only_waiting ? lane->count : LANE_LENGTH); i++)
		visit(lane->waiting[(lane->first + i) % LANE_LENGTH].id, context);
}
