/* Looks up the entries of a folder ahead of a process that stats what it lists, as ls -l does. */
#include "emulation/core/fd/folders.h"
#include "emulation/core/sandbox.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/name_cache.h"
#include "emulation/fast/open_ahead.h"

#define MAX_PREFETCHED 4096
#define STATS_BEFORE_PREFETCHING 8

/* Proxied I/O writes back what was mapped at times of its own. */
static void settle(const struct task *task, struct vfs_node *node)
{
	if (!task->sandbox->relays_files)
		name_cache_settle(node);
}

static void prefetch(struct task *task, struct vfs_node *dir, const struct vfs_listing *listing)
{
	struct vfs_user user = task_user(task);
	size_t offset = vfs_permission(dir, &user, X_OK) ? listing->entries.length : 0;
	for (int count = 0; count < MAX_PREFETCHED && offset < listing->entries.length; count++) {
		const struct dirent64 *entry = (const struct dirent64 *)(listing->entries.data + offset);
		struct vfs_node *node;
		if (!is_dot_or_dot_dot(entry->d_name) && vfs_lookup(dir, entry->d_name, &node) == 0)
			settle(task, node);
		offset += entry->d_reclen;
	}
}

void fast_path_note_listing(struct task *task, struct vfs_node *dir, const struct vfs_listing *listing)
{
	/* What a lookup finds hidden here is not the guest's doing. */
	const bool met_hidden = current_request.met_hidden;
	dir->cached.listed_by = task->process->pid;
	if (fast_process(task->process)->stats_what_it_lists && name_cache_entry(dir) &&
	    !predictor_is_ahead_of(task))
		prefetch(task, dir, listing);
	current_request.met_hidden = met_hidden;
}

static void prefetch_rest(struct task *task, struct vfs_node *dir)
{
	struct vfs_listing listing = {0};
	if (listing_from_cache(dir, &listing) == 0)
		prefetch(task, dir, &listing);
	buffer_free(&listing.entries);
}

void fast_path_note_stat(struct task *task, struct vfs_node *node)
{
	struct fast_process *learned = fast_process(task->process);
	struct vfs_node *dir = node->parent;
	if (!dir || !name_cache_entry(dir))
		return;
	settle(task, node);
	if (dir->cached.listed_by != task->process->pid) {
		learned->stats_in_a_row = 0;
		return;
	}
	/* An importer lists a folder too, but then asks for a few names and opens them. */
	learned->stats_in_a_row += vfs_type(node) == S_IFREG;
	bool is_due = learned->stats_in_a_row >= STATS_BEFORE_PREFETCHING;
	learned->stats_what_it_lists |= is_due;
	const bool met_hidden = current_request.met_hidden;
	if (is_due && !predictor_is_ahead_of(task) &&
	    dir->cached.prefetched_in != fast_path_of(task->sandbox)->cache->generation) {
		dir->cached.prefetched_in = fast_path_of(task->sandbox)->cache->generation;
		prefetch_rest(task, dir);
	}
	current_request.met_hidden = met_hidden;
}
