/* /proc and /sys. Both are made up, and show only the sandbox. The VFS owns the mounts; the caller attaches
 * them. */
#pragma once

#include "emulation/sandbox.h"
#include "vfs/store.h"

struct vfs_mount *procfs_mount(struct sandbox *sandbox);
int sysfs_mount(struct sandbox *sandbox, struct store *store, struct vfs_mount **mount);
