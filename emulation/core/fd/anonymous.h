/* Files that only a descriptor leads to: pipes, memfds, sockets and what the guest inherited. */
#pragma once

#include "emulation/core/fd/descriptors.h"

/* A node with no parent for the guest's descriptor `fd`. */
int anonymous_node(struct task *task, int fd, const struct descriptor *descriptor, struct vfs_node **node);
void anonymous_present(const struct sandbox *sandbox, struct stat *st);

/* What /proc/PID/maps of the host shows for a placeholder, before the guest's path. */
#define PLACEHOLDER_PREFIX "file:"
/* An empty memfd that the guest's maps show as `node`. `flags` are those of memfd_create. */
int placeholder_create(const struct vfs_node *node, unsigned flags);
