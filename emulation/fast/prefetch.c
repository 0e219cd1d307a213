/* Looks up the entries of a folder ahead of a process that stats what it lists, as find and du do. */
#include "emulation/fast/fast_path.h"
#include "emulation/sandbox.h"
#include "vfs/layer.h"

#define MAX_PREFETCHED 4096
#define STATS_BEFORE_PREFETCHING 8

static void prefetch(struct task *task, struct vfs_node *dir, const struct vfs_listing *listing)
{
	struct vfs_user user = task_user(task);
	struct vfs *vfs = dir->mount->vfs;
	/* What a lookup finds hidden here is not the guest's doing. */
	uint64_t hidden_request = vfs->hidden_request;
	size_t offset = vfs_permission(dir, &user, X_OK) ? listing->entries.length : 0;
	for (int count = 0; count < MAX_PREFETCHED && offset < listing->entries.length; count++) {
		const struct dirent64 *entry = (const struct dirent64 *)(listing->entries.data + offset);
		struct vfs_node *node;
		if (!is_dot_or_dot_dot(entry->d_name))
			vfs_lookup(dir, entry->d_name, &node);
		offset += entry->d_reclen;
	}
	vfs->hidden_request = hidden_request;
}

static bool is_worth_it(const struct vfs_node *dir)
{
	return dir->mount->vfs->mirror && layer_of(dir->mount) && dir->mount->host &&
	       !dir->mount->host->options.uncached;
}

void fast_path_note_listing(struct task *task, struct vfs_node *dir, const struct vfs_listing *listing)
{
	task->process->last_listed = file_id_of(dir->attr);
	if (task->process->stats_what_it_lists && is_worth_it(dir))
		prefetch(task, dir, listing);
}

void fast_path_note_stat(struct task *task, struct vfs_node *node)
{
	struct process *process = task->process;
	struct vfs_node *dir = node->parent;
	if (process->stats_what_it_lists || !dir || vfs_type(node) != S_IFREG || !is_worth_it(dir))
		return;
	/* An importer lists a folder too, but then asks for a few names and opens them. */
	bool was_listed = same_file(process->last_listed, file_id_of(dir->attr));
	process->stats_in_a_row = was_listed ? process->stats_in_a_row + 1 : 0;
	if (process->stats_in_a_row < STATS_BEFORE_PREFETCHING)
		return;
	process->stats_what_it_lists = true;
	struct vfs_listing listing = {0};
	if (vfs_list(dir, &listing) == 0)
		prefetch(task, dir, &listing);
	buffer_free(&listing.entries);
}
