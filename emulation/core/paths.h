/* From the path arguments of a call to nodes. `dir_fd` is a guest's descriptor or AT_FDCWD. */
#pragma once

#include "emulation/core/call.h"

/* A walk with the storage that it needs. Do not copy it. */
struct guest_walk {
	struct vfs_walk walk;
	struct vfs_user user;
	struct task *task;
};

/* Sets out from where `path`, already copied in, begins. */
int begin_walk(struct task *task, int dir_fd, const char *path, struct guest_walk *walk);
/* vfs_walk() and vfs_walk_to_create(), in sight of the sandbox's observer. */
int walk_path(struct guest_walk *walk, const char *path, bool follow_last, struct vfs_node **node);
int walk_to_create(struct guest_walk *walk, const char *path, bool follow_last, struct vfs_parent *parent,
		   struct vfs_node **node);
int read_path(const struct call *call, uint64_t address, char path[PATH_MAX]);

/* Of `flags`, AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH count. */
int resolve(const struct call *call, int dir_fd, uint64_t path_address, int flags, struct vfs_node **node);
int resolve_copied(struct task *task, int dir_fd, const char *path, int flags, struct vfs_node **node);
int resolve_parent(const struct call *call, int dir_fd, uint64_t path_address, struct vfs_parent *parent);
/* For calls such as fchmod, to which an O_PATH handle is EBADF. */
int resolve_open_file(struct task *task, int fd, struct vfs_node **node);
