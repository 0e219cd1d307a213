/* The steps of an apply that are the sandbox's own, where this process has its store. */
#include "supervisor/state/review.h"
#include "vfs/fs/overlay/overlay.h"

static struct vfs *vfs_of(struct apply_owner *owner)
{
	return CONTAINER_OF(owner, struct local_owner, owner)->vfs;
}

static int begin(struct apply_owner *owner)
{
	vfs_tidy(vfs_of(owner));
	overlays_begin_apply(vfs_of(owner), owner->scope.store);
	return 0;
}

static int copy_folders(struct apply_owner *owner, const uint64_t *ids, size_t count)
{
	return overlays_copy_folders(vfs_of(owner), owner->scope.store, ids, count);
}

static int settle(struct apply_owner *owner, const struct buffer *receipts)
{
	return overlays_settle(vfs_of(owner), owner->scope.store, receipts);
}

struct local_owner local_owner(struct vfs *vfs, struct store *store)
{
	const struct diff_scope scope = {store, vfs->hidden, .depth = DIFF_TO_REVIEW,
					 .only_mounted = vfs->root};
	return (struct local_owner){{scope, begin, copy_folders, .settle = store->read_only ? NULL : settle},
				    vfs};
}
