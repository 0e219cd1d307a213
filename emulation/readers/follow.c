/* Finding who has a file open that has just been exchanged. Mostly nobody has, and that must be cheap. */
#include "emulation/core/fd/descriptor_tables.h"
#include "emulation/core/host_task.h"
#include "emulation/readers/moves.h"
#include "vfs/core/watch.h"
#include "vfs/fs/overlay/overlay.h"

struct exchange {
	struct vfs_node *node;
	struct file_id old;
	struct reader_move *move; /* NULL until somebody needs it */
};

/* Of two nodes with one real file: whether the first has it from the second, or from a hard link of that. */
static bool comes_from(const struct vfs_node *seen, const struct vfs_node *node)
{
	while (seen && seen->mount != node->mount && !seen->inode)
		seen = seen->lower_node;
	if (!seen || seen->mount == node->mount)
		return seen;
	/* The copy in a stacked VFS may be a file of the one below. */
	return seen->mount->vfs != node->mount->vfs && seen->mount->store->is_foreign;
}

struct vfs_node *readers_affected_node(const struct guest_file *file, const struct vfs_node *node)
{
	if (!file || file->kind->is_placeholder)
		return NULL;
	if (comes_from(file->node, node))
		return file->node;
	return comes_from(file->node_elsewhere, node) ? file->node_elsewhere : NULL;
}

int readers_open_new_file(struct vfs_node *node, struct vfs_opened *opened)
{
	watch_mute(node);
	int err = vfs_peek(node, opened);
	watch_unmute(node);
	return err;
}

/* Now, since the new file may have lost its name by the time that the process has stopped. */
static void make_follow(struct exchange *exchange, struct process *process, struct vfs_node *seen)
{
	if (!exchange->move) {
		struct vfs_opened opened = {.fd = -1};
		int err = readers_open_new_file(exchange->node, &opened);
		exchange->move = NEW(struct reader_move);
		*exchange->move = (struct reader_move){vfs_ref(exchange->node), exchange->old,  opened.id, -1,
						       err ?: opened.fd,        .references = 1};
	}
	if (exchange->move->new_fd < 0)
		reader_move_report(exchange->move, process, exchange->move->new_fd);
	else if (!same_file(exchange->move->new_id, exchange->old))
		holder_add_move(process, exchange->move, seen);
}

static bool is_running(const struct task *task)
{
	struct host_status status;
	bool is_caller = current_request.copy_wait && current_request.caller == task->tid;
	return !is_caller && host_status_read(task->tid, &status) == 0 &&
	       (status.state == 'R' || status.state == 'D');
}

/* Takes back what waits in a socket. True if a thread may be half way through fetching it. */
static bool withdraw(struct process *process, struct file_id id)
{
	bool may_be_fetching = false;
	for (struct task *task = process->threads; task; task = task->next_thread) {
		if (!same_file(task_reading(task)->last_given, id))
			continue;
		CALL_HOOKS(fd_recall, task);
		may_be_fetching |= is_running(task);
	}
	return may_be_fetching;
}

/* A lease tells that at a fixed cost, but only to the file's owner. */
static bool is_open_nowhere(const struct exchange *exchange)
{
	struct vfs_node *node = exchange->node;
	struct vfs_opened twin = {.fd = -1};
	watch_mute(node);
	bool is_unused = node->inode && overlay_open_twin(node, node->inode->file, &twin) == 0 &&
			 same_file(twin.id, exchange->old) && probe_lease(twin.fd, F_WRLCK) == 0;
	close_fd(&twin.fd);
	watch_unmute(node);
	return is_unused;
}

static bool has_open(const struct exchange *exchange, struct process *process, const struct guest_file *file,
		     const struct vfs_node *seen)
{
	const enum presence presence =
		file->may_be_anywhere ? MAY_BE_PRESENT : given_find(process, file->id, seen->mount);
	/* What has been sent may be anywhere. */
	if (presence == ONLY_ELSEWHERE || (presence == ABSENT && !file->sighting.sent))
		return false;
	/* One that is stopping anyway is looked through then, once for all its files. */
	if (withdraw(process, file->id) || process_reading(process)->holder)
		return true;
	bool is_slow_to_scan = process_reading(process)->given.table_size > SMALL_TABLE;
	return !(is_slow_to_scan && is_open_nowhere(exchange)) && given_scan(process, file->id);
}

static void follow_directly(struct sandbox *sandbox, struct exchange *exchange)
{
	struct guest_file *file = guest_file_find(sandbox, exchange->old);
	struct vfs_node *seen = readers_affected_node(file, exchange->node);
	if (!seen)
		return;
	file->is_outdated = may_be_in_flight(sandbox, &file->sighting);
	sandbox_reading(sandbox)->has_outdated_files |= file->is_outdated;
	FOR_EACH_PROCESS(process, sandbox)
		if (process->threads && has_open(exchange, process, file, seen))
			make_follow(exchange, process, seen);
}

/* Those who are yet to get the file that has now been exchanged in turn. */
static void follow_further(struct sandbox *sandbox, struct exchange *exchange)
{
	struct holder *holder;
	DL_FOREACH(moves_of(sandbox) ? moves_of(sandbox)->holders : NULL, holder) {
		const struct held_move *last = holder_move_to(holder, exchange->old);
		if (last && comes_from(last->node, exchange->node))
			make_follow(exchange, holder->process, last->node);
	}
}

void readers_follow(struct vfs_node *node, struct file_id old)
{
	struct sandbox *top = CONTAINER_OF(node->mount->vfs, struct sandbox, vfs);
	struct exchange exchange = {node, old, NULL};
	follow_further(top, &exchange);
	FOR_EACH_IN_TREE(sandbox, top)
		if (!ASK_HOOKS(file_follow_instead, sandbox, node, old))
			follow_directly(sandbox, &exchange);
	reader_move_drop(exchange.move);
}

bool readers_may_be_in_flight(const struct sandbox *sandbox)
{
	return sandbox_reading(sandbox)->has_outdated_files;
}

static int follow_if_outdated(struct task *task, int fd, void *context UNUSED)
{
	struct descriptor descriptor;
	if (descriptor_find(task, fd, &descriptor) || !descriptor.file || !descriptor.file->is_outdated)
		return 0;
	struct exchange exchange = {descriptor.file->node, descriptor.file->id, NULL};
	make_follow(&exchange, task->process, exchange.node);
	reader_move_drop(exchange.move);
	return 0;
}

void readers_catch_up(struct task *task)
{
	if (readers_may_be_in_flight(task->sandbox))
		visit_descriptors_of(task->process, follow_if_outdated, NULL);
}

void readers_report_failure(struct vfs_node *node, int err)
{
	reader_move_report(&(struct reader_move){.node = node}, NULL, err);
}
