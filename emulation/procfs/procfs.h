/* /proc and /sys. Both are made up, and show only the sandbox. The VFS owns the mounts; the caller attaches
 * them. */
#pragma once

#include "emulation/core/sandbox.h"

/* NULL if it has none. */
SANDBOX_STATE(procfs_of, vfs_mount, procfs_part)
struct vfs_mount *procfs_mount(struct sandbox *sandbox);
struct vfs_mount *sysfs_mount(struct sandbox *sandbox);
