/* The table of files that were handed to the guest, and the scan that empties it. */
#include <sys/mman.h>

#include "emulation/descriptor_tables.h"
#include "emulation/descriptors.h"
#include "emulation/sandbox.h"

/* In units of one plain record. */
#define SCAN_INTERVAL 4096
#define WEIGHT_OF_COSTLY 32
#define MAX_WEIGHT_IN_FLIGHT 8192
#define MISSES_BEFORE_RELEASE 2
/* In descriptors. A scan that would cost more releases nothing. */
#define MAX_CAREFUL_SCAN_COST 16384

struct file_table {
	struct guest_file *files;
	size_t weight_added;
	size_t last_scan_cost;
	uint64_t weight_sent;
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
	file->missed_scans = 0;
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
		file->missed_scans = 0;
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

bool may_be_in_flight(const struct sandbox *sandbox, struct flight flight)
{
	return flight.number && table_of(sandbox)->weight_sent - flight.number < MAX_WEIGHT_IN_FLIGHT;
}

void flight_begin(struct sandbox *sandbox, struct flight *flight, unsigned weight)
{
	if (!may_be_in_flight(sandbox, *flight))
		table_of(sandbox)->weight_sent += weight;
	flight->number = table_of(sandbox)->weight_sent;
}

void guest_file_note_sent(struct sandbox *sandbox, struct guest_file *file)
{
	flight_begin(sandbox, &file->flight, weight_of(file));
}

struct scan {
	size_t cost, max_cost;
};

static int mark_descriptor(struct task *task, int fd, void *context)
{
	struct scan *scan = context;
	struct stat st;
	if (++scan->cost > scan->max_cost)
		return -E2BIG;
	int err = descriptor_host_stat(task, fd, &st);
	struct guest_file *file = err ? NULL : guest_file_find(task->sandbox, file_id_of(&st));
	if (file)
		file->missed_scans = 0;
	return err == -ENOMEM ? err : 0;
}

static void keep_record(struct file_id id, void *sandbox)
{
	struct guest_file *file = guest_file_find(sandbox, id);
	if (file)
		file->missed_scans = 0;
}

static void release_missed_files(struct sandbox *sandbox)
{
	/* By id, since releasing one record may remove others. */
	AUTO_FREE struct file_id *missed = NULL;
	size_t count = 0;
	for (const struct guest_file *file = table_of(sandbox)->files; file; file = file->hh.next)
		if (file->missed_scans >= MISSES_BEFORE_RELEASE)
			APPEND(missed, count) = file->id;
	while (count--) {
		struct guest_file *file = guest_file_find(sandbox, missed[count]);
		if (file)
			guest_file_remove(sandbox, file);
	}
}

/* Returns how many descriptors it looked at. */
static size_t collect(struct sandbox *sandbox, typeof(visit_descriptors) visit_all, size_t max_cost)
{
	struct scan scan = {.max_cost = max_cost};
	for (struct guest_file *file = table_of(sandbox)->files; file; file = file->hh.next)
		file->missed_scans++;
	const bool saw_all = visit_all(sandbox, mark_descriptor, &scan) == 0;
	for (struct guest_file *file = table_of(sandbox)->files; file; file = file->hh.next)
		if (!saw_all || file->kind->never_expires || may_be_in_flight(sandbox, file->flight))
			file->missed_scans = 0;
	FOR_EACH_TASK(task, sandbox)
		CALL_HOOKS(visit_files_ahead, task, true, keep_record, sandbox);
	release_missed_files(sandbox);
	return scan.cost;
}

void guest_files_collect_carefully(struct sandbox *sandbox)
{
	/* A process can be stopped between an open and fetching its result. */
	if (table_of(sandbox)->files && !ASK_HOOKS(fd_is_on_its_way, sandbox))
		collect(sandbox, visit_descriptors_of_every_thread, MAX_CAREFUL_SCAN_COST);
}

void guest_files_collect_all(struct sandbox *sandbox)
{
	table_of(sandbox)->weight_sent += MAX_WEIGHT_IN_FLIGHT;
	for (int scan = 0; scan < MISSES_BEFORE_RELEASE; scan++)
		collect(sandbox, visit_descriptors, SIZE_MAX);
}

void guest_files_tidy(struct sandbox *sandbox)
{
	struct file_table *table = table_of(sandbox);
	if (table->weight_added <= SCAN_INTERVAL + 4 * table->last_scan_cost)
		return;
	table->weight_added = 0;
	table->last_scan_cost = collect(sandbox, visit_descriptors, SIZE_MAX);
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
