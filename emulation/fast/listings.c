/* Folders that the guest lists from the cache. */
#include "emulation/core/fd/folders.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/name_cache.h"

#define MAX_CHILDREN_TO_LIST_AHEAD 1024

int listing_from_cache(struct vfs_node *dir, struct vfs_listing *listing)
{
	if (name_cache_read_listing(dir, &listing->entries))
		return 0;
	int err = vfs_list(dir, listing);
	off64_t position = 0;
	for (size_t offset = 0; !err && offset < listing->entries.length;) {
		struct dirent64 *entry = (struct dirent64 *)(listing->entries.data + offset);
		entry->d_off = ++position << POSITION_SHIFT;
		offset += entry->d_reclen;
	}
	if (!err)
		name_cache_set_listing(dir, &listing->entries);
	return err;
}

/* opendir() and its relatives add O_NONBLOCK. Those who only want a folder to start paths from do not. */
static bool will_be_listed_at_once(struct vfs_node *dir, int flags)
{
	return (flags & O_NONBLOCK) && name_cache_entry(dir) &&
	       dir->attr->st_size <= MAX_CACHED_LISTING_BYTES &&
	       HASH_COUNT(dir->children) <= MAX_CHILDREN_TO_LIST_AHEAD;
}

/* gVisor's fdinfo does not. */
static bool host_shows_positions(int fd)
{
	AUTO_BUFFER struct buffer info = {0};
	read_file_at(AT_FDCWD, short_printf("/proc/self/fdinfo/%d", fd).text, &info, 0);
	return starts_with(buffer_text(&info), "pos:");
}

void fast_path_offer_listing(struct task *task, struct open_folder *folder, int flags)
{
	struct fast_path *fast = fast_path_of(task->sandbox);
	if (!fast || !will_be_listed_at_once(folder->file.node, flags))
		return;
	if (!fast->has_probed_positions)
		fast->shows_positions = host_shows_positions(task->sandbox->vfs.run_fd);
	fast->has_probed_positions = true;
	if (!fast->shows_positions)
		return;
	struct vfs_listing listing = {0};
	folder->file.is_read_by_guest = listing_from_cache(folder->file.node, &listing) == 0;
	if (folder->file.is_read_by_guest)
		fast_path_note_listing(task, folder->file.node, &listing);
	buffer_free(&listing.entries);
	fast_path_note_file(task->sandbox, &folder->file);
}
