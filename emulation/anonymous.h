/* Files that only a descriptor leads to: pipes, memfds, sockets and what the guest inherited. */
#pragma once

#include "emulation/descriptors.h"

/* A node with no parent for the guest's descriptor `fd`. */
int anonymous_node(struct task *task, int fd, const struct descriptor *descriptor, struct vfs_node **node);
void anonymous_present(const struct sandbox *sandbox, struct stat *st);
