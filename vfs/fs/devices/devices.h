/* /dev and its ptys. The guest gets no host device but the harmless ones and ptys of its own. */
#pragma once

#include "vfs/core/vfs.h"

#define VFS_MAX_TERMINALS 256
#define TTY_DEVICE makedev(5, 0)
#define PTMX_DEVICE makedev(5, 2)
#define PTS_MAJOR 136

int devices_mount(struct vfs *vfs, struct store *store, struct vfs_mount **mount);
int device_open(struct vfs_node *node, int flags, struct vfs_opened *opened);

/* terminals.c */
struct vfs_mount *terminals_mount(struct vfs *vfs, uid_t uid);
/* Before vfs_destroy(). */
void terminals_destroy(struct vfs *vfs);
/* Forgets those whose master has been closed, and counts the rest. */
size_t terminals_prune(struct vfs *vfs);
/* Makes a pty, lists it in /dev/pts, and gives its master. */
int terminal_create(struct vfs *vfs, int flags, struct vfs_opened *master);
/* Lists one of the parent's ptys in a child's /dev/pts too. */
int terminal_share(struct vfs *parent, struct vfs *child, dev_t device);
/* `device` is the slave's. ENXIO unless the pty is one of ours. */
int terminal_open(struct vfs *vfs, dev_t device, int flags, struct vfs_opened *opened);
/* O_PATH, for the caller to own. */
int terminal_slave_handle(int master, unsigned *number);
/* Those of the slaves, which are borrowed. Gives their count. */
size_t terminals_list_handles(const struct vfs *vfs, int **handles);
/* In place of the sandbox's user. */
void terminal_give_to(struct vfs *vfs, unsigned number, uid_t owner);
