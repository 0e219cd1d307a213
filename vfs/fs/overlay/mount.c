/* Making overlays, each with its layer of the store. */
#include "vfs/core/mount.h"

#include <linux/magic.h>

#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"

struct vfs_mount *overlay_new(struct vfs *vfs, struct store *store, const struct overlay_spec *spec)
{
	struct overlay *overlay = NEW(struct overlay);
	overlay->spec = (struct layer_spec){spec->role, xstrdup(spec->guest_path), xstrdup(spec->host_path),
					    .flags = spec->is_temporary ? LAYER_TEMPORARY : 0};
	host_options_to_spec(&spec->options, &overlay->spec);
	overlay->git.index_fd = -1;
	struct vfs_mount *mount = !*spec->host_path ? mount_new(vfs, &overlay_ops, "tmpfs", TMPFS_MAGIC)
				  : spec->read_only
					  ? mount_new(vfs, &overlay_ops, "hostfs", 0)
					  : mount_new(vfs, &overlay_ops, "overlay", OVERLAYFS_SUPER_MAGIC);
	mount->data = overlay;
	mount->store = store;
	mount->read_only = spec->read_only;
	store->feed = &overlay_feed;
	mount_assign_device(mount);
	if (*spec->host_path)
		lower_attach(mount, spec->host_path, &spec->options);
	return mount;
}

void overlay_destroy(struct vfs_mount *mount)
{
	struct overlay *overlay = overlay_of(mount);
	overlay_forget_generated(overlay);
	git_files_free(&overlay->git);
	free(overlay->spares);
	free(overlay->spec.guest_path);
	free(overlay->spec.host_path);
	free(overlay);
}

bool overlay_is_reviewed(const struct vfs_mount *mount)
{
	return mount->store && overlay_of(mount)->spec.role != LAYER_PRIVATE;
}

static struct inode *find_unused_top(const struct vfs_mount *mount)
{
	FOR_EACH_LAYER(layer, mount->store)
		if (!layer->top->user && layer_is_of_same_mount(&layer->spec, &overlay_of(mount)->spec) &&
		    (!mount->root->children || inode_is_folder(layer->top)))
			return layer->top;
	return NULL;
}

void overlay_take_up_layer(struct vfs_mount *mount)
{
	struct overlay *overlay = overlay_of(mount);
	struct inode *top = layer_of(mount) ? node_record(mount->root) : find_unused_top(mount);
	top = top ?: mount->lower ? NULL : record_new(mount, &overlay->top);
	if (top)
		layer_set(mount->store, top, &overlay->spec);
	node_bind(mount->root, top);
	overlay->git.are_listed = overlay->are_spares_listed = false;
	overlay->may_have_moved_folder = overlay->may_have_nameless_copy = overlay_is_reviewed(mount);
}

static int mount_without_lower(struct vfs *vfs, struct store *store, const struct overlay_spec *spec,
			       const struct vfs_new *top, struct vfs_mount **mount)
{
	int err = store_begin(store, true);
	if (err)
		return err;
	*mount = overlay_new(vfs, store, spec);
	overlay_of(*mount)->top =
		(struct vfs_new){.mode = S_IFDIR | top->mode, .uid = top->uid, .gid = top->gid};
	overlay_take_up_layer(*mount);
	struct inode *record = node_record((*mount)->root);
	struct stat *attr = &record->attr;
	const mode_t mode =
		spec->is_temporary && !store->is_just_restored ? S_IFDIR | top->mode : attr->st_mode;
	if (attr->st_mode != mode || attr->st_uid != top->uid || attr->st_gid != top->gid)
		inode_changed(store, record);
	attr->st_mode = mode;
	attr->st_uid = top->uid;
	attr->st_gid = top->gid;
	store_commit(store);
	return 0;
}

int private_mount(struct vfs *vfs, struct store *store, const char *guest_path, const struct vfs_new *top,
		  struct vfs_mount **mount)
{
	return mount_without_lower(vfs, store, &(struct overlay_spec){guest_path, "", .role = LAYER_PRIVATE},
				   top, mount);
}

int temporary_mount(struct vfs *vfs, struct store *store, const char *guest_path, const struct vfs_new *top,
		    struct vfs_mount **mount)
{
	return mount_without_lower(vfs, store, &(struct overlay_spec){guest_path, "", .is_temporary = true},
				   top, mount);
}

int overlay_mount(struct vfs *vfs, struct store *store, const struct overlay_spec *spec,
		  struct vfs_mount **mount)
{
	*mount = overlay_new(vfs, store, spec);
	int err = lower_open_top(*mount);
	if (err)
		return err;
	overlay_take_up_layer(*mount);
	struct vfs_node *root = (*mount)->root;
	/* What was kept for a folder cannot be laid over a file that has taken its place. */
	if ((root->host_mode & S_IFMT) != vfs_type(root)) {
		err = vfs_is_dir(root) ? -ENOTDIR : -EISDIR;
	} else if (root->inode && spec->is_temporary && !store->is_just_restored) {
		/* The inode of its top is all that is left of an earlier run. */
		*root->attr = root->own_attr;
		inode_changed(store, node_record(root));
	}
	store_commit(store);
	return err;
}

int overlays_open(struct vfs *vfs, struct store *store)
{
	FOR_EACH_LAYER(layer, store) {
		const struct layer_spec *kept = &layer->spec;
		if (kept->role == LAYER_PRIVATE || layer->top->user)
			continue;
		const struct overlay_spec spec = {kept->guest_path, kept->host_path, host_options_of(kept),
						  .role = kept->role};
		struct vfs_mount *mount;
		int err = overlay_mount(vfs, store, &spec, &mount);
		if (err)
			return host_tree_report(err, kept->host_path);
	}
	return 0;
}
