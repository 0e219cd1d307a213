/* A FIFO in a mount may have a host process at its other end, so the guest gets a private one in its place.
 */
#pragma once

#include "vfs/core/vfs.h"

int private_fifo_open(struct vfs_node *node, int flags, struct vfs_opened *opened);
void private_fifo_remove(const struct vfs_node *node);
