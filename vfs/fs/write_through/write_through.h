/*
 * A mount whose changes go straight to its lower layer. Nothing in it is cached.
 *
 * Owners and set-id bits would be privileges there, so they are only remembered, for as long as the sandbox
 * runs. Device nodes are refused.
 */
#pragma once

#include "vfs/core/lower.h"

int write_through_mount(struct vfs *vfs, const char *host_path, const struct host_options *options,
			struct vfs_mount **mount);
