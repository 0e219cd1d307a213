/*
 * POSIX access control lists. Only an overlay has them: it records each as an extended attribute, in the
 * kernel's format, and the host never sees it.
 *
 * The mode holds the rights of the owner, the mask and others, so chmod leaves the record alone. A record may
 * come from a forged journal, and so nothing is assumed of its shape.
 */
#pragma once

#include "vfs/core/vfs.h"

/* The list of that name, or NULL. */
const struct buffer *acl_of(const struct vfs_node *node, const char *name);
/* For one who is neither the owner nor privileged. */
bool acl_allows(const struct buffer *acl, const struct stat *attr, const struct vfs_user *user, int mask);
/* Applies the folder's default list to a new file, or else its umask. */
void acl_inherit(const struct vfs_node *dir, struct vfs_new *file);

int acl_get(const struct vfs_node *node, const char *name, struct buffer *value);
/* With no value, removes it. */
int acl_set(struct vfs_node *node, const struct vfs_user *user, const char *name, const struct buffer *value);
