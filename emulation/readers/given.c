/* Which processes may have a file open, so that a copy-up need not look through every table. */
#include "emulation/core/fd/descriptor_tables.h"
#include "emulation/readers/moves.h"

/* Past these, a process is looked through when the next file is exchanged. */
#define MAX_GIVEN_SINCE_SCAN 256
#define MAX_HELD 4096

static uint32_t hash_of(struct file_id id)
{
	return (uint32_t)(id.inode ^ id.inode >> 32) + (uint32_t)id.device * 0x9e3779b1U;
}

void given_add(struct process *process, const struct vfs_node *node, struct file_id id)
{
	struct given_files *given = &process_reading(process)->given;
	given->is_partial |= given->count >= given->count_after_scan + MAX_GIVEN_SINCE_SCAN;
	if (!given->is_partial)
		APPEND(given->items, given->count) = (struct given_file){hash_of(id), node->mount->id};
}

void readers_note_given(struct task *task, struct vfs_node *node, struct vfs_opened opened, int flags)
{
	if (vfs_type(node) != S_IFREG || (flags & O_ACCMODE) != O_RDONLY)
		return;
	given_add(task->process, node, opened.id);
	task_reading(task)->last_given = opened.id;
}

void given_inherit(struct process *parent, struct process *child, bool shares_table)
{
	const struct given_files *from = &process_reading(parent)->given;
	struct given_files *to = &process_reading(child)->given;
	process_reading(parent)->given.is_shared |= shares_table;
	*to = (struct given_files){.count_after_scan = from->count_after_scan,
				   .is_partial = from->is_partial || from->is_shared,
				   .is_shared = shares_table};
	for (size_t i = 0; i < from->count; i++)
		APPEND(to->items, to->count) = from->items[i];
}

enum presence given_find(const struct process *process, struct file_id id, const struct vfs_mount *mount)
{
	const struct given_files *given = &process_reading(process)->given;
	if (given->is_partial || given->is_shared)
		return MAY_BE_PRESENT;
	const uint32_t hash = hash_of(id);
	enum presence found = ABSENT;
	for (size_t i = 0; i < given->count && found != MAY_BE_PRESENT; i++) {
		const struct given_file *item = &given->items[i];
		if (item->hash == hash)
			found = item->mount && item->mount != mount->id ? ONLY_ELSEWHERE : MAY_BE_PRESENT;
	}
	return found;
}

struct scan {
	const struct given_files *before;
	struct given_files after;
	struct file_id wanted;
	bool is_found;
};

/* `is_open` is false for one that can only be on its way. */
static void keep(struct scan *scan, struct file_id id, bool is_open)
{
	struct given_files *after = &scan->after;
	const struct given_files *before = scan->before;
	struct given_file kept = {hash_of(id), 0};
	after->is_partial |= after->count == MAX_HELD;
	if (after->is_partial)
		return;
	bool is_known = false;
	for (size_t i = 0; i < before->count && !before->is_partial; i++) {
		if (before->items[i].hash != kept.hash)
			continue;
		kept.mount = is_known && kept.mount != before->items[i].mount ? 0 : before->items[i].mount;
		is_known = true;
	}
	if (is_open || is_known || before->is_partial)
		APPEND(after->items, after->count) = kept;
}

static int look_at(struct task *task, int fd, void *context)
{
	struct scan *scan = context;
	struct stat st;
	int err = descriptor_host_stat(task, fd, &st);
	if (err)
		return err == -EBADF ? -EAGAIN : err;
	struct given_files *after = &scan->after;
	if (after->table_size++ < SMALL_TABLE)
		after->numbers[after->table_size - 1] = fd;
	if (!S_ISREG(st.st_mode))
		return 0;
	scan->is_found |= same_file(file_id_of(&st), scan->wanted);
	keep(scan, file_id_of(&st), true);
	return 0;
}

/* Saves the listing. Since Linux 6.2 the size of the folder is the count of descriptors. */
static bool look_at_same_numbers(struct process *process, struct scan *scan)
{
	const struct given_files *before = scan->before;
	struct task *task = process_any_task(process);
	struct stat st;
	if (!before->table_size || before->table_size > SMALL_TABLE || process->has_several_tables ||
	    fstat(task_fd_folder(task), &st) || (size_t)st.st_size != before->table_size)
		return false;
	for (size_t i = 0; i < before->table_size; i++)
		if (look_at(task, before->numbers[i], scan))
			return false;
	return true;
}

static int look_at_all(struct process *process, struct scan *scan)
{
	const struct scan fresh = *scan;
	if (look_at_same_numbers(process, scan))
		return 0;
	free(scan->after.items);
	*scan = fresh;
	return visit_descriptors_of(process, look_at, scan);
}

bool given_scan(struct process *process, struct file_id id)
{
	struct given_files *given = &process_reading(process)->given;
	struct scan scan = {given, {.is_shared = given->is_shared}, .wanted = id};
	/* A descriptor that has gone since it was listed may be at another number now. */
	if (look_at_all(process, &scan)) {
		free(scan.after.items);
		return true;
	}
	for (const struct task *task = process->threads; task; task = task->next_thread)
		if (task_reading(task)->last_given.inode)
			keep(&scan, task_reading(task)->last_given, false);
	free(given->items);
	*given = scan.after;
	given->count_after_scan = given->count;
	return scan.is_found;
}
