/* A VFS as a whole: its beginning, its end, and what it does between requests. */
#include "base/clock.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/copier.h"
#include "vfs/core/mount.h"
#include "vfs/core/quota.h"
#include "vfs/core/watch.h"

_Thread_local struct request_context current_request;

void vfs_init(struct vfs *vfs, const struct lower_ops *lower, int run_fd)
{
	*vfs = (struct vfs){
		.run_fd = run_fd,
		.epoch = 1,
		.believed_since = 1,
		.lower = lower,
		.sweep_threshold = VFS_MAX_CACHED_NODES,
		.now_ms = monotonic_ms(),
	};
}

void vfs_tidy(struct vfs *vfs)
{
	current_request.met_hidden = false;
	nodes_tidy(vfs);
	if (vfs->lower_vfs)
		vfs_tidy(vfs->lower_vfs);
	const uint64_t now_ms = vfs->lower_vfs ? vfs->lower_vfs->now_ms : monotonic_ms();
	vfs->has_idled |= now_ms - vfs->now_ms >= VFS_IDLE_MS;
	vfs->now_ms = now_ms;
	vfs->epoch++;
	TELL_CACHE(vfs, tidy, vfs);
}

void vfs_expire(struct vfs *vfs)
{
	vfs->believed_since = ++vfs->epoch;
	TELL_CACHE(vfs, empty, vfs);
}

void vfs_catch_up(struct vfs *vfs)
{
	if (vfs->lower_vfs)
		vfs_catch_up(vfs->lower_vfs);
	vfs_expire(vfs);
	vfs->has_idled = false;
	struct vfs_mount *mount;
	DL_FOREACH(vfs->mounts, mount)
		if (mount->ops->catch_up)
			mount->ops->catch_up(mount);
}

void vfs_drop_caches(struct vfs *vfs)
{
	vfs->sweep_threshold = 0;
	vfs_tidy(vfs);
	nodes_drop_cached(vfs);
}

void vfs_destroy(struct vfs *vfs)
{
	copier_destroy(vfs);
	quota_destroy(vfs);
	watches_destroy(vfs);
	nodes_destroy(vfs);
	while (vfs->mounts)
		mount_destroy(vfs->mounts);
}
