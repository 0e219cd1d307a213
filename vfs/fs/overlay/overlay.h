/*
 * Overlays: the mounts that never write to their lower layer. A private folder is one with nothing below it,
 * and a read-only mount is one that takes no changes.
 *
 * What the guest has changed is a layer of a store's change tree, and nodes are only a cache of that. So a
 * whiteout, an owner or a device is a record, and no guest's name ever reaches the host.
 */
#pragma once

#include "vfs/core/lower.h"
#include "vfs/store/store.h"

/* mount.c. Each takes up what `store` has kept for the same paths. */
int private_mount(struct vfs *vfs, struct store *store, const char *guest_path, const struct vfs_new *top,
		  struct vfs_mount **mount);
int temporary_mount(struct vfs *vfs, struct store *store, const char *guest_path, const struct vfs_new *top,
		    struct vfs_mount **mount);

struct overlay_spec {
	const char *guest_path, *host_path;
	struct host_options options;
	enum layer_role role;
	bool read_only;
	bool is_temporary;
};

int overlay_mount(struct vfs *vfs, struct store *store, const struct overlay_spec *spec,
		  struct vfs_mount **mount);
/* The same, but the caller opens the top of the lower layer. */
struct vfs_mount *overlay_new(struct vfs *vfs, struct store *store, const struct overlay_spec *spec);
/* With no guest: mounts, outside the tree, the layers that can go to the host. Reports what fails. */
int overlays_open(struct vfs *vfs, struct store *store);
/* Whether it is an overlay whose changes can go to the host. */
bool overlay_is_reviewed(const struct vfs_mount *mount);

#define FOR_EACH_OVERLAY(mount, of_vfs, of_store)                                    \
	for (struct vfs_mount *mount = (of_vfs)->mounts; mount; mount = mount->next) \
		if (mount->store == (of_store))

/*
 * attach.c. Puts a mount of any kind in the tree. Attach shallow paths first. Folders that are missing on the
 * way are made up, in `filler`, never on the host.
 */
int mount_attach(struct vfs_mount *mount, const char *guest_path, struct store *filler, uid_t uid, gid_t gid);

/* generate.c. Adds a file, link or folder that trapbox supplies, unless the guest has put something there. */
int overlay_generate(struct vfs_node *dir, const char *name, const struct vfs_new *file, const char *text,
		     struct vfs_node **node);
/* The same for a regular file of any bytes. A later call changes them. */
int overlay_supply(struct vfs_node *dir, const char *name, const struct buffer *contents);

/* overlay.c. After a copy-up a file has two bodies. Opens the one that is not `id`, to look at its locks. */
int overlay_open_twin(struct vfs_node *node, struct file_id id, struct vfs_opened *opened);

/* upkeep.c. These act on all the overlays of a store. Those that can fail report it. */
/* When a command has ended. With `has_guests` false, no file has a writer any more. */
void overlays_end_command(struct vfs *vfs, struct store *store, bool has_guests);
int overlays_snapshot(struct vfs *vfs, struct store *store, const char *tag);
int overlays_restore(struct vfs *vfs, struct store *store, const char *tag);
/* The three steps of an apply that are the sandbox's own; see vfs/review/apply.h. */
void overlays_begin_apply(struct vfs *vfs, struct store *store);
int overlays_copy_folders(struct vfs *vfs, struct store *store, const uint64_t *ids, size_t count);
int overlays_settle(struct vfs *vfs, struct store *store, const struct buffer *receipts);
/* Copies up all that moved folders still read from their old places. */
int overlays_copy_moved_folders(struct vfs *vfs, struct store *store, bool even_if_gone);

/* revert.c. `paths` are absolute, in the lower layer. If one is wrong, nothing is dropped. */
int overlays_revert(struct vfs *vfs, struct store *store, const struct strings *paths);
