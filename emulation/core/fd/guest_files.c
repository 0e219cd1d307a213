/* The table of files that were handed to the guest, and when it is emptied. */
#include <sys/mman.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/sandbox.h"

/* In units of one plain record. */
#define SCAN_INTERVAL 4096
#define WEIGHT_OF_COSTLY 32
/* In descriptors. A scan that would cost more releases nothing. */
#define MAX_CAREFUL_SCAN_COST 16384

struct file_table {
	struct guest_file *files;
	size_t weight_added;
	size_t last_scan_cost;
};

SANDBOX_STATE(table_of, file_table, guest_files_part)

static unsigned weight_of(const struct guest_file *file)
{
	if (file->kind->never_expires)
		return 0;
	return file->kind->is_costly ? WEIGHT_OF_COSTLY : 1;
}

struct guest_file *guest_file_find(const struct sandbox *sandbox, struct file_id id)
{
	struct guest_file *file = NULL;
	HASH_FIND(hh, table_of(sandbox)->files, &id, sizeof(id), file);
	return file;
}

void guest_file_remove(struct sandbox *sandbox, struct guest_file *file)
{
	CALL_HOOKS(record_removed, sandbox, file->id);
	HASH_DEL(table_of(sandbox)->files, file);
	vfs_unref(TAKE(file->node_elsewhere));
	file->kind->release(file);
}

void guest_file_set_node(struct guest_file *file, struct vfs_node *node)
{
	struct vfs_node *dropped = file->node;
	if (dropped && dropped->mount != node->mount) {
		dropped = file->node_elsewhere;
		file->node_elsewhere = file->node;
	}
	file->node = vfs_ref(node);
	vfs_unref(dropped);
}

int guest_file_add(struct sandbox *sandbox, struct guest_file *file)
{
	struct file_table *table = table_of(sandbox);
	struct guest_file *previous = guest_file_find(sandbox, file->id);
	if (previous)
		guest_file_remove(sandbox, previous);
	table->weight_added += weight_of(file);
	if (HASH_COUNT(table->files) >= MAX_GUEST_FILES)
		return -ENFILE;
	file->sighting.misses = 0;
	HASH_ADD(hh, table->files, id, sizeof(file->id), file);
	CALL_HOOKS(record_changed, sandbox, file);
	return 0;
}

static void release_node_file(struct guest_file *file)
{
	vfs_unref(file->node);
	free(file);
}

static int add_of_kind(struct sandbox *sandbox, struct file_id id, struct vfs_node *node,
		       const struct guest_file_kind *kind)
{
	struct guest_file *file = guest_file_find(sandbox, id);
	if (file && file->kind == kind) {
		guest_file_set_node(file, node);
		file->is_outdated = false;
		file->sighting.misses = 0;
		CALL_HOOKS(record_changed, sandbox, file);
		return 0;
	}
	file = NEW(struct guest_file);
	*file = (struct guest_file){.id = id, .kind = kind, .node = vfs_ref(node)};
	int err = guest_file_add(sandbox, file);
	if (err)
		release_node_file(file);
	return err;
}

int guest_file_add_node(struct sandbox *sandbox, struct file_id id, struct vfs_node *node)
{
	static const struct guest_file_kind kind = {.release = release_node_file};
	return add_of_kind(sandbox, id, node, &kind);
}

int guest_file_add_stand_in(struct sandbox *sandbox, struct file_id id, struct vfs_node *node)
{
	static const struct guest_file_kind kind = {.release = release_node_file, .is_placeholder = true};
	return add_of_kind(sandbox, id, node, &kind);
}

static void release_path_handle(struct guest_file *file)
{
	vfs_release(file->node);
	free(file);
}

int path_handle_open(struct sandbox *sandbox, struct vfs_node *node)
{
	static const struct guest_file_kind kind = {.release = release_path_handle,
						    .is_costly = true,
						    .is_placeholder = true,
						    .is_path_only = true};
	AUTO_CLOSE int empty = or_errno(memfd_create("handle", MFD_CLOEXEC));
	struct stat st;
	int err = empty < 0 ? empty : or_errno(fstat(empty, &st)) ?: vfs_hold(node);
	if (err)
		return err;
	struct guest_file *file = NEW(struct guest_file);
	*file = (struct guest_file){.id = file_id_of(&st), .kind = &kind, .node = node};
	err = guest_file_add(sandbox, file);
	if (err)
		release_path_handle(file);
	/* With both access bits set, a description can be neither read nor written. */
	return err ?: reopen_fd(empty, O_ACCMODE);
}

void guest_file_note_sent(struct sandbox *sandbox, struct guest_file *file)
{
	if (weight_of(file))
		collector_note_sent(sandbox, &file->sighting, weight_of(file));
}

/* Returns how many descriptors it looked at. */
static size_t collect(struct sandbox *sandbox, struct scan_order order)
{
	const size_t cost = collector_scan(sandbox, order);
	/* By id, since releasing one record may remove others. */
	AUTO_FREE struct file_id *closed = NULL;
	size_t count = 0;
	for (struct guest_file *file = table_of(sandbox)->files; file; file = file->hh.next)
		if (!file->kind->never_expires && collector_is_closed(sandbox, &file->sighting))
			APPEND(closed, count) = file->id;
	while (count--) {
		struct guest_file *file = guest_file_find(sandbox, closed[count]);
		if (file)
			guest_file_remove(sandbox, file);
	}
	return cost;
}

void guest_files_collect_carefully(struct sandbox *sandbox)
{
	/* A process can be stopped between an open and fetching its result. */
	if (table_of(sandbox)->files && !ASK_HOOKS(fd_is_on_its_way, sandbox))
		collect(sandbox, (struct scan_order){MAX_CAREFUL_SCAN_COST, .every_thread = true});
}

void guest_files_collect_all(struct sandbox *sandbox)
{
	collector_forget_sent(sandbox);
	for (int scan = 0; scan < 2; scan++)
		collect(sandbox, (struct scan_order){.max_cost = SIZE_MAX});
}

void guest_files_tidy(struct sandbox *sandbox)
{
	struct file_table *table = table_of(sandbox);
	if (table->weight_added <= SCAN_INTERVAL + 4 * table->last_scan_cost)
		return;
	table->weight_added = 0;
	table->last_scan_cost = collect(sandbox, (struct scan_order){.max_cost = SIZE_MAX});
}

static void guest_files_destroy(struct sandbox *sandbox)
{
	while (table_of(sandbox)->files)
		guest_file_remove(sandbox, table_of(sandbox)->files);
}

struct part guest_files_part = {
	.sandbox_bytes = sizeof(struct file_table),
	.hooks.sandbox_destroy = guest_files_destroy,
};
