/*
 * A host folder or file as a lower layer.
 *
 * Every host call here names one entry of an open folder and follows no link. Whatever is opened is
 * compared with what was looked up, so a swap on the host cannot put another file in its place.
 */
#pragma once

#include "base/broker.h"
#include "vfs/core/lower.h"

extern const struct lower_ops host_lower;
extern const struct lower_changes host_changes;

/* As `open_top`, for a file that is open already. Takes over `handle`, which is O_PATH, or a negative errno.
 */
int host_adopt_top(struct vfs_mount *mount, int handle);

/* A descriptor that the node keeps. It stays open for the rest of the request. */
int host_folder_fd(struct vfs_node *dir);
/* A new descriptor, which is O_PATH. */
int host_open_handle(struct vfs_node *node);
int host_open_to_write(struct vfs_node *node, int flags);
void host_describe_change(struct broker_request *request, const struct vfs_change *change);
