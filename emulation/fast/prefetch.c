/*
 * Looks up all of a folder for a process that seems to want much of it. A trap costs as much as several
 * lookups, and a process that has wanted many folders whole is believed sooner.
 */
#include "emulation/core/fd/folders.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/name_cache.h"

#define MAX_LOOKUPS 4096U
#define LOOKUPS_PER_TRAP 6U
#define MAX_TRUST 256U
#define TRAPS_BEFORE_LISTING 3U
#define FOLDERS_OF_A_WALK 3U
/* For a guess at how many names a folder has. */
#define BYTES_PER_NAME 64

static void begin_counting(const struct task *task, struct vfs_node *dir)
{
	const uint32_t generation = fast_path_of(task->sandbox)->cache->generation;
	if (dir->cached.counted_in == generation)
		return;
	dir->cached.counted_in = generation;
	dir->cached.traps = 0;
	dir->cached.is_filled = false;
}

/* Proxied I/O writes back what was mapped at times of its own. */
static void settle(const struct task *task, struct vfs_node *node)
{
	if (!task->sandbox->relays_files)
		name_cache_settle(node);
}

static void look_up(struct task *task, struct vfs_node *dir, const struct vfs_listing *listing, bool only_folders)
{
	struct vfs_user user = task_user(task);
	unsigned left = vfs_permission(dir, &user, X_OK) ? 0 : MAX_LOOKUPS;
	/* What a lookup finds hidden here is not the guest's doing. */
	const bool met_hidden = current_request.met_hidden;
	dir->cached.is_filled |= !only_folders;
	FOR_EACH_LISTED(entry, listing) {
		struct vfs_node *node;
		if (!left || is_dot_or_dot_dot(entry->d_name) || (only_folders && entry->d_type != DT_DIR))
			continue;
		left--;
		if (vfs_lookup(dir, entry->d_name, &node) == 0)
			settle(task, node);
	}
	current_request.met_hidden = met_hidden;
}

void prefetch_note_listing(struct task *task, struct vfs_node *dir, const struct vfs_listing *listing)
{
	struct fast_process *learned = fast_process(task->process);
	if (!name_cache_entry(dir))
		return;
	begin_counting(task, dir);
	dir->cached.listed_by = task->process->pid;
	learned->folders_listed += dir->parent && dir->parent->cached.listed_by == task->process->pid;
	if (learned->folders_listed >= FOLDERS_OF_A_WALK && !dir->cached.is_filled)
		look_up(task, dir, listing, !learned->uses_what_it_lists);
}

static unsigned count_names(const struct vfs_listing *listing)
{
	unsigned count = 0;
	FOR_EACH_LISTED(entry, listing)
		count++;
	return count;
}

void prefetch_note_use(struct task *task, struct vfs_node *node)
{
	struct fast_process *learned = fast_process(task->process);
	struct vfs_node *dir = node->parent;
	if (!dir || !name_cache_entry(dir) )
		return;
	settle(task, node);
	begin_counting(task, dir);
	if (dir->cached.is_filled || dir->cached.traps == UINT16_MAX)
		return;
	const unsigned trust = MIN(1 + learned->folders_filled * learned->folders_filled / 16, MAX_TRUST),
		       worth = ++dir->cached.traps * trust * LOOKUPS_PER_TRAP;
	if (worth < TRAPS_BEFORE_LISTING * LOOKUPS_PER_TRAP || dir->attr->st_size > (off_t)PAGE_BYTES + (off_t)worth * BYTES_PER_NAME)
		return;
	struct vfs_listing listing = {0};
	const bool met_hidden = current_request.met_hidden;
	/* It is listed only once for nothing, at each doubling. */
	const bool is_due = !(dir->cached.traps & (dir->cached.traps - 1)) || dir->cached.traps == TRAPS_BEFORE_LISTING;
	if (is_due && listing_from_cache(dir, &listing) == 0 && MIN(count_names(&listing), MAX_LOOKUPS) <= worth) {
		look_up(task, dir, &listing, false);
		learned->folders_filled = MIN(learned->folders_filled + 1, MAX_TRUST);
		learned->uses_what_it_lists |= dir->cached.listed_by == task->process->pid && learned->folders_listed >= FOLDERS_OF_A_WALK && !vfs_is_dir(node);
	}
	current_request.met_hidden = met_hidden;
	buffer_free(&listing.entries);
}
