/*
 * What a write-through mount does about files that the guest does not see as they are (secrets.h,
 * substitute.h). Their real contents must neither reach the guest, by another name or a descriptor for
 * writing, nor be lost to a change that it made without them. It also keeps the guest from the paths that its
 * rules guard.
 */
#pragma once

#include "vfs/core/lower.h"

/* As in vfs_ops. */
int guard_permit(struct vfs_node *node, int mask);
/* For either end of a rename. */
int guard_name(struct vfs_node *dir, const char *name);
/* Before a file is opened for writing, truncated, or given another name. */
int guard_contents(struct vfs_node *node);
/* Before it is replaced, or has its attributes changed. */
int guard_file(struct vfs_node *node);
int guard_removal(struct vfs_node *node);
/* Before a name that the guest finds vacant is taken. */
int guard_new_name(struct vfs_node *dir, const char *name, mode_t type);

/* After the guest has given a name to a file, or taken one from it. */
void guard_note_name(struct vfs_node *dir, const char *name, struct file_id id, mode_t type);
void guard_note_removal(const struct vfs_node *node);

/*
 * In place of a rename, if the file is to have another form under that name: puts that there, and removes
 * the old name. Gives 1 if it has.
 */
int guard_rename(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim);
