#include "emulation/fast/open_queues.h"

#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "emulation/core/events.h"
#include "emulation/core/sandbox.h"
#include "emulation/fast/channel.h"
#include "emulation/fast/fast_path.h"

static struct open_queues *open_queues_of(const struct sandbox *sandbox)
{
	return fast_path_of(sandbox) ? fast_path_of(sandbox)->queues : NULL;
}

static bool open_queues_start(struct fast_path *fast)
{
	AUTO_FREE struct open_queues *all = NEW(struct open_queues);
	int made = 0;
	for (struct open_queue *queue = all->queues; made < OPEN_QUEUE_COUNT; made++, queue++) {
		queue->sandbox = fast->sandbox;
		queue->lease = &fast->cache->leases[made];
		if (one_way_socket(&queue->sender, &queue->receiver, &queue->id))
			break;
	}
	/* So that no bytes in a program's own socket of that number look like a label. */
	if (made == OPEN_QUEUE_COUNT &&
	    getrandom(&all->last_token, sizeof(all->last_token), GRND_INSECURE) > 0) {
		fast->queues = TAKE(all);
		return true;
	}
	while (made--) {
		close(all->queues[made].sender);
		close(all->queues[made].receiver);
	}
	return false;
}

bool open_queues_give(const struct call *call)
{
	struct sandbox *sandbox = sandbox_of(call);
	int folder = task_fd_folder(call->task);
	if (folder < 0 || (!open_queues_of(sandbox) && !open_queues_start(fast_path_of(sandbox))))
		return false;
	for (int i = 0; i < OPEN_QUEUE_COUNT; i++) {
		int number = FIRST_OPEN_QUEUE_FD + i;
		struct stat st;
		bool is_free = fstatat(folder, decimal(number).text, &st, 0) && errno == ENOENT;
		if (is_free ? !give_hidden_socket(call, open_queues_of(sandbox)->queues[i].receiver, number)
			    : !is_open_queue(sandbox, number, &st))
			return false;
	}
	return true;
}

void open_queues_destroy(struct sandbox *sandbox)
{
	AUTO_FREE struct open_queues *all = TAKE(fast_path_of(sandbox)->queues);
	for (int i = 0; all && i < OPEN_QUEUE_COUNT; i++) {
		close(all->queues[i].sender);
		close(all->queues[i].receiver);
	}
}

bool is_open_queue(const struct sandbox *sandbox, int fd, const struct stat *st)
{
	return fd != CHANNEL_FD && is_hidden_number(fd) && open_queues_of(sandbox) &&
	       same_file(file_id_of(st), open_queues_of(sandbox)->queues[fd - FIRST_OPEN_QUEUE_FD].id);
}

struct open_queue *open_queue_of(const struct task *task)
{
	struct open_queues *all = open_queues_of(task->sandbox);
	for (int i = 0; all && i < OPEN_QUEUE_COUNT; i++)
		if (all->queues[i].lease->task == task->tid)
			return &all->queues[i];
	return NULL;
}

void open_queue_lease_to(struct open_queue *queue, const struct task *task)
{
	queue->generation = fast_path_of(task->sandbox)->cache->generation;
	queue->owner = task->process->pid;
	queue->taken = 0;
	queue->was_used = true;
	queue->lease->token = ++open_queues_of(task->sandbox)->last_token;
	__atomic_store_n(&queue->lease->task, task->tid, __ATOMIC_RELEASE);
}

static struct queued_file *first_file(struct open_queue *queue)
{
	return &queue->waiting[queue->first % OPEN_QUEUE_LENGTH];
}

/* Gives its path, to be freed. */
static char *forget_first(struct open_queue *queue)
{
	char *path = TAKE(first_file(queue)->path);
	queue->first++;
	queue->count--;
	return path;
}

static void note_first_taken(struct open_queue *queue)
{
	AUTO_FREE char *path = forget_first(queue);
	queue->taken++;
	queue->was_used = true;
	if (path)
		event_tell(queue->sandbox,
			   &(struct event){EVENT_OPEN, queue->owner, .target = path, .call = "openat"});
}

/* With no room for it, the kernel closes the descriptor. A guest may have been quicker: the label tells. */
static bool discard_first(struct open_queue *queue)
{
	struct open_queue_label label;
	bool has_one = recv(queue->receiver, &label, sizeof(label), MSG_DONTWAIT) == sizeof(label);
	while (queue->count && !(has_one && first_file(queue)->entry == label.entry))
		note_first_taken(queue);
	if (queue->count)
		free(forget_first(queue));
	return has_one;
}

unsigned open_queue_release(struct open_queue *queue)
{
	__atomic_store_n(&queue->lease->task, 0, __ATOMIC_RELEASE);
	unsigned left = 0;
	while (queue->count && discard_first(queue))
		left++;
	return left;
}

bool open_queue_is_stale(const struct open_queue *queue, const struct task *task)
{
	return queue->generation != fast_path_of(task->sandbox)->cache->generation;
}

void open_queue_recount(struct open_queue *queue)
{
	int bytes;
	if (!queue->count || ioctl(queue->receiver, FIONREAD, &bytes))
		return;
	while (queue->count > bytes / sizeof(struct open_queue_label))
		note_first_taken(queue);
}

void open_queues_tell_taken(struct sandbox *sandbox)
{
	for (int i = 0; open_queues_of(sandbox) && events_wanted(sandbox) && i < OPEN_QUEUE_COUNT; i++)
		open_queue_recount(&open_queues_of(sandbox)->queues[i]);
}

bool open_queue_has_room(struct open_queue *queue)
{
	if (queue->count == OPEN_QUEUE_LENGTH)
		open_queue_recount(queue);
	return queue->count < OPEN_QUEUE_LENGTH;
}

bool open_queue_has_among(const struct open_queue *queue, unsigned count, struct file_id id)
{
	for (unsigned i = 0; i < count; i++)
		if (same_file(queue->waiting[(queue->first + i) % OPEN_QUEUE_LENGTH].id, id))
			return true;
	return false;
}

bool open_queue_skip(struct open_queue *queue, const struct vfs_node *node)
{
	if (!queue->count || first_file(queue)->node != node)
		return false;
	discard_first(queue);
	return true;
}

bool open_queue_send(struct open_queue *queue, const struct vfs_node *node, uint32_t entry, int flags,
		     struct vfs_opened opened)
{
	AUTO_CLOSE int fd = opened.fd;
	struct open_queue_label label = {queue->lease->token, queue->generation, entry, flags & ~O_CLOEXEC};
	if (send_fds(queue->sender, (struct iovec){&label, sizeof(label)}, &fd, 1))
		return false;
	AUTO_BUFFER struct buffer path = {0};
	if (events_wanted(queue->sandbox))
		vfs_path(node, &path);
	queue->waiting[(queue->first + queue->count++) % OPEN_QUEUE_LENGTH] =
		(struct queued_file){node, opened.id, entry, path.length ? buffer_take(&path) : NULL};
	queue->was_used = true;
	return true;
}

void open_queue_visit(const struct task *task, bool only_waiting, file_id_visitor *visit, void *context)
{
	const struct open_queue *queue = open_queue_of(task);
	for (unsigned i = 0; queue && i < (only_waiting ? queue->count : OPEN_QUEUE_LENGTH); i++)
		visit(queue->waiting[(queue->first + i) % OPEN_QUEUE_LENGTH].id, context);
}
