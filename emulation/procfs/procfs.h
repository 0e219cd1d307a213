/* /proc and /sys. Both are made up, and show only the sandbox. The VFS owns the mounts; the caller attaches
 * them. */
#pragma once

#include "emulation/sandbox.h"

struct vfs_mount *procfs_mount(struct sandbox *sandbox);
/* Drops the cached names of a process that is gone. */
void procfs_forget_process(const struct sandbox *sandbox, pid_t pid);
struct vfs_mount *sysfs_mount(struct sandbox *sandbox);
/* The process of which `node` is the folder in /proc, or 0. It may be gone. */
pid_t procfs_process_of(const struct vfs_node *node);
