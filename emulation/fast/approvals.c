#include "emulation/fast/approvals.h"

#include <sys/mman.h>

#include "base/features.h"
#include "emulation/core/events.h"
#include "emulation/core/fd/folders.h"
#include "emulation/fast/fast_path.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/lower.h"

/* For a move that waits, so that it is not kept waiting by new approvals. */
#define PAUSE_MS 50

int approvals_start(struct approvals *approvals, struct sandbox *sandbox, struct cache_header *cache,
		    char *table)
{
	*approvals = (struct approvals){.sandbox = sandbox, .cache = cache};
	APPEND(approvals->items, approvals->count) = (struct approval){0};
	table_init(&approvals->table, table);
	AUTO_CLOSE int fd = memfd_create("trapbox", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || ftruncate(fd, sizeof(struct marks)) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL))
		return or_errno(-1);
	void *marks = mmap(NULL, sizeof(struct marks), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (marks == MAP_FAILED)
		return or_errno(-1);
	approvals->marks = marks;
	sandbox->loader.shared_fd = take_fd(&fd);
	return 0;
}

void approvals_destroy(struct approvals *approvals)
{
	for (size_t i = 0; i < approvals->count; i++)
		vfs_unref(approvals->items[i].node);
	free(TAKE(approvals->items));
	approvals->count = approvals->lacking_records = 0;
	buffer_free(&approvals->path);
	if (approvals->marks)
		munmap(TAKE(approvals->marks), sizeof(struct marks));
	close_fd(&approvals->sandbox->loader.shared_fd);
}

const char *obstacle_to_approvals(const struct sandbox *sandbox)
{
	if (!feature_allowed(FEATURE_OPENAT2))
		return "its opens trap, since the host has no openat2";
	if (fast_path_of(sandbox)->cache->checks_tasks)
		return "its opens trap, since a process has changed its ids or its root";
	FOR_SELF_AND_ANCESTORS(each, sandbox) {
		if (events_wanted(each) || (each->observer && each->observer->screen))
			return "its opens trap, so that the audit and --kill-on see them";
		if (each->vfs.watches)
			return "its opens trap, since a process uses inotify";
		if (each->relays_files)
			return "its opens trap, since I/O is proxied";
	}
	return NULL;
}

static bool may_approve(const struct approvals *approvals)
{
	return approvals->marks && approvals->count < MAX_APPROVALS &&
	       !obstacle_to_approvals(approvals->sandbox) &&
	       approvals->sandbox->vfs.now_ms >= approvals->paused_until_ms;
}

static bool find_host_path(struct approvals *approvals, struct vfs_node *node)
{
	buffer_set_length(&approvals->path, 0);
	return node->mount->ops->host_path && node->mount->ops->host_path(node, &approvals->path);
}

static uint16_t add(struct approvals *approvals, struct approval approval)
{
	APPEND(approvals->items, approvals->count) = approval;
	vfs_ref(approval.node);
	return approvals->count - 1;
}

static void give_slots_to_placeholders(struct approvals *approvals)
{
	struct cache_header *cache = approvals->cache;
	char folder[PATH_MAX];
	if (approvals->placeholders_with_slots == cache->placeholder_count ||
	    read_link_at(AT_FDCWD, fd_path(approvals->sandbox->vfs.run_fd).text, folder))
		return;
	for (unsigned i = approvals->placeholders_with_slots; i < cache->placeholder_count; i++) {
		buffer_set_length(&approvals->path, 0);
		buffer_printf(&approvals->path, "%s/%s", folder, placeholder_name(i).text);
		cache->placeholders[i].slot = table_add(&approvals->table, &approvals->path, false);
	}
	approvals->placeholders_with_slots = cache->placeholder_count;
}

void approve(struct approvals *approvals, struct vfs_node *node, uint32_t offset, bool has_node)
{
	struct cache_entry *entry = entry_at(approvals->memory, offset);
	struct cache_attributes *attributes = attributes_of(approvals->memory, entry);
	const bool is_uncertain = entry->flags & ENTRY_UNCERTAIN, is_readable = entry->granted & R_OK,
		   opens_file = is_readable && vfs_type(node) == S_IFREG && !is_libc(node),
		   opens_folder = is_readable && vfs_is_dir(node);
	if (!(entry->flags & ENTRY_DESCRIBED) || !(opens_file || opens_folder || is_uncertain) ||
	    !may_approve(approvals))
		return;
	if (opens_file || is_uncertain) {
		entry->slot = find_host_path(approvals, node)
				      ? table_add(&approvals->table, &approvals->path, !opens_file)
				      : 0;
		if (!entry->slot)
			return;
	}
	const struct file_id id = node->inode ? node->inode->file : lower_source(node)->host;
	attributes->host_device = id.device;
	attributes->host_inode = id.inode;
	entry->flags |= node->inode ? ENTRY_STORED : 0;
	const bool opens = opens_file || (opens_folder && listings_can_be_shared(approvals->sandbox));
	const uint16_t number =
		add(approvals, (struct approval){!opens     ? NULL
						 : has_node ? node
							    : node->parent,
						 id, entry->slot, offset, .is_glance = !has_node});
	entry->approval = opens ? number : 0;
	if (opens && opens_folder)
		give_slots_to_placeholders(approvals);
}

void approve_absent(struct approvals *approvals, struct vfs_node *dir, const char *name,
		    struct cache_entry *entry)
{
	const struct host_tree *tree = dir->mount->host;
	/* It may come to exist while it is approved. */
	if (!may_approve(approvals) || tree->options.shown || !lower_name_is_plain(dir, name) ||
	    !find_host_path(approvals, dir))
		return;
	buffer_printf(&approvals->path, "/%s", name);
	entry->slot = table_add(&approvals->table, &approvals->path, true);
	add(approvals, (struct approval){.slot = entry->slot});
}

struct vfs_node *approved_folder(const struct approvals *approvals, uint64_t number)
{
	struct vfs_node *node = number < approvals->count && !approvals->items[number].is_glance
					? approvals->items[number].node
					: NULL;
	return node && vfs_is_dir(node) ? node : NULL;
}

void approval_take_node(struct approvals *approvals, uint16_t number, struct vfs_node *node)
{
	struct approval *approval = &approvals->items[number];
	if (!approval->node)
		return;
	vfs_unref(approval->node);
	approval->node = vfs_ref(node);
	approval->is_glance = false;
	if (approval->lacks_record)
		approval_record(approvals, approval, true);
}

void approval_withdraw(struct approvals *approvals, struct cache_entry *entry)
{
	const uint16_t number = entry->approval;
	table_withdraw(&approvals->table, entry->slot);
	if (!number || number >= approvals->count)
		return;
	__atomic_store_n(&entry->approval, 0, __ATOMIC_SEQ_CST);
	approvals_collect(approvals);
	if (approvals->items[number].lacks_record)
		approval_record(approvals, &approvals->items[number], false);
	vfs_unref(TAKE(approvals->items[number].node));
}

void approvals_withdraw_all(struct approvals *approvals)
{
	struct path_table *table = &approvals->table;
	/* From here on a guest gives up what it opens. */
	const uint32_t generation = __atomic_fetch_add(&approvals->cache->generation, 1, __ATOMIC_SEQ_CST);
	for (size_t i = 1; i < approvals->count; i++)
		table_withdraw(table, approvals->items[i].slot);
	while (approvals->placeholders_with_slots) {
		uint32_t *slot = &approvals->cache->placeholders[--approvals->placeholders_with_slots].slot;
		table_withdraw(table, *slot);
		*slot = 0;
	}
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	approvals_collect_last(approvals, generation);
	table->era += approvals->count > 1;
	while (approvals->count > 1)
		vfs_unref(approvals->items[--approvals->count].node);
	table_make_room(table, approvals->sandbox);
}

void approvals_note_placeholder(struct approvals *approvals, struct open_folder *folder)
{
	struct cache_header *cache = approvals->cache;
	if (!approvals->marks || folder->number >= SHARED_PLACEHOLDERS)
		return;
	__atomic_store_n(&approvals->marks->claims[folder->number].word, 0, __ATOMIC_RELEASE);
	if (folder->number != cache->placeholder_count)
		return;
	approvals->placeholders[folder->number] = folder;
	cache->placeholder_device = folder->file.id.device;
	cache->placeholders[folder->number].inode = folder->file.id.inode;
	__atomic_store_n(&cache->placeholder_count, folder->number + 1, __ATOMIC_RELEASE);
	if (may_approve(approvals) && approvals->count > 1)
		give_slots_to_placeholders(approvals);
}

bool approvals_have_been_left(const struct sandbox *sandbox)
{
	bool are_left = true;
	FOR_EACH_IN_TREE(each, sandbox_outermost(sandbox))
		are_left &=
			!fast_path_of(each) || table_is_left(each, fast_path_of(each)->approvals.table.era);
	return are_left;
}

int approvals_may_move(struct vfs *vfs)
{
	const struct sandbox *top = sandbox_outermost(CONTAINER_OF(vfs, struct sandbox, vfs));
	struct task *caller = task_find_in_tree(top, current_request.caller);
	if (!caller || !current_request.copy_wait)
		return 0;
	FOR_EACH_IN_TREE(each, top)
		TELL_CACHE(&each->vfs, empty, &each->vfs);
	fast_path_note_seen(caller);
	const bool must_wait = !approvals_have_been_left(top);
	FOR_EACH_IN_TREE(each, top)
		if (fast_path_of(each))
			fast_path_of(each)->approvals.paused_until_ms =
				must_wait ? vfs->now_ms + PAUSE_MS : 0;
	return must_wait ? -ERESTART : 0;
}
