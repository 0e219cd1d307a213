/* Making mounts. A mount appears in one place and lives as long as the VFS. */
#pragma once

#include "vfs/core/lower.h"

#define VFS_MAX_MOUNTS 1024

/* A mount whose root is an empty folder, not yet in the tree. */
struct vfs_mount *mount_new(struct vfs *vfs, const struct vfs_ops *ops, const char *type, long magic);
void mount_destroy(struct vfs_mount *mount);
/* Gives the mount a device number of its own. */
void mount_assign_device(struct vfs_mount *mount);

/* The guest's name for a host file that it has open or mapped. False if no mount accounts for it. */
bool vfs_guest_path_of(struct vfs *vfs, const char *host_path, struct buffer *out);
/* Whether that file, which the host calls deleted, has only left its name in the store to a snapshot. */
bool vfs_body_has_moved(struct vfs *vfs, const char *host_path, ino_t host_inode);
