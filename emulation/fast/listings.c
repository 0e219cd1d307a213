/* Folders that the guest lists from the cache. */
#include <sys/inotify.h>

#include "emulation/core/fd/folders.h"
#include "emulation/fast/cached_listings.h"
#include "emulation/fast/fast_path.h"
#include "vfs/core/watch.h"

#define MAX_CHILDREN_TO_LIST_AHEAD 1024

static bool may_fit_in_cache(struct vfs_node *dir)
{
	return listing_can_be_cached(dir) && dir->attr->st_size <= MAX_CACHED_LISTING_BYTES &&
	       HASH_COUNT(dir->children) <= MAX_CHILDREN_TO_LIST_AHEAD;
}

/* gVisor's fdinfo does not. */
static bool host_shows_positions(int fd)
{
	AUTO_BUFFER struct buffer info = {0};
	read_file_at(AT_FDCWD, short_printf("/proc/self/fdinfo/%d", fd).text, &info, 0);
	return starts_with(buffer_text(&info), "pos:");
}

bool listings_can_be_shared(const struct sandbox *sandbox)
{
	struct fast_path *fast = fast_path_of(sandbox);
	if (!fast->has_probed_positions)
		fast->shows_positions = host_shows_positions(sandbox->vfs.run_fd);
	fast->has_probed_positions = true;
	return fast->shows_positions;
}

static bool list_for(struct task *task, struct vfs_node *dir)
{
	struct vfs_listing listing = {0};
	const bool is_listed = may_fit_in_cache(dir) && listing_from_cache(dir, &listing) == 0;
	if (is_listed)
		prefetch_note_listing(task, dir, &listing);
	buffer_free(&listing.entries);
	return is_listed;
}

void listing_note_open(struct task *task, struct open_folder *folder, int flags)
{
	struct fast_path *fast = fast_path_of(task->sandbox);
	if (!fast)
		return;
	approvals_note_placeholder(&fast->approvals, folder);
	if (!fast_process(task->process)->uses_channel || !listings_can_be_shared(task->sandbox) ||
	    watch_is_for(folder->file.node, IN_ACCESS))
		return;
	/* opendir() and its relatives add O_NONBLOCK. Those who only want a folder to start paths from do
	 * not. */
	if (flags & O_NONBLOCK)
		list_for(task, folder->file.node);
	folder->file.is_read_by_guest = true;
	fast_path_note_file(task->sandbox, &folder->file);
}

int listing_serve_request(const struct call *call)
{
	const struct fast_path *fast = fast_path_of(sandbox_of(call));
	struct vfs_node *dir = fast ? approved_folder(&fast->approvals, call->args[2]) : NULL;
	return dir && list_for(call->task, dir) ? 0 : -EINVAL;
}
