#include "emulation/core/paths.h"

#include "emulation/core/events.h"
#include "emulation/core/fd/descriptors.h"
#include "emulation/core/memory.h"

static int find_start(struct task *task, int dir_fd, struct vfs_node **start)
{
	if (dir_fd == AT_FDCWD) {
		*start = task->fs->cwd;
		return 0;
	}
	struct descriptor descriptor;
	int err = descriptor_find(task, dir_fd, &descriptor);
	if (err)
		return err;
	*start = descriptor.file ? descriptor.file->node : NULL;
	return *start && vfs_is_dir(*start) ? 0 : -ENOTDIR;
}

int begin_walk(struct task *task, int dir_fd, const char *path, struct guest_walk *walk)
{
	walk->task = task;
	walk->user = task_user(task);
	walk->walk = (struct vfs_walk){.user = &walk->user, .root = task->fs->root, .start = task->fs->root};
	if (!*path)
		return -ENOENT;
	return *path == '/' ? 0 : find_start(task, dir_fd, &walk->walk.start);
}

int read_path(const struct call *call, uint64_t address, char path[PATH_MAX])
{
	int length = guest_read_string(call, address, path, PATH_MAX);
	return MIN(length, 0);
}

static int note_walk(struct task *task, struct walk_outcome outcome)
{
	return ASK_HOOKS(path_walked, task, &outcome) ?: outcome.err;
}

int walk_path(struct guest_walk *walk, const char *path, bool follow_last, struct vfs_node **node)
{
	int err = vfs_walk(&walk->walk, path, follow_last, node);
	return note_walk(walk->task, (struct walk_outcome){&walk->walk, path, follow_last, err,
							   err ? NULL : *node, NULL});
}

int walk_to_create(struct guest_walk *walk, const char *path, bool follow_last, struct vfs_parent *parent,
		   struct vfs_node **node)
{
	int err = vfs_walk_to_create(&walk->walk, path, follow_last, parent, node);
	return note_walk(walk->task, (struct walk_outcome){&walk->walk, path, follow_last, err,
							   err ? NULL : *node, parent});
}

static int note_open_file(struct task *task, struct vfs_node *node)
{
	return note_walk(task, (struct walk_outcome){.node = node});
}

int resolve_copied(struct task *task, int dir_fd, const char *path, int flags, struct vfs_node **node)
{
	if (!*path && (flags & AT_EMPTY_PATH))
		return (dir_fd == AT_FDCWD ? find_start(task, dir_fd, node)
					   : descriptor_node(task, dir_fd, node))
			       ?: note_open_file(task, *node);
	struct guest_walk walk;
	return begin_walk(task, dir_fd, path, &walk)
		       ?: walk_path(&walk, path, !(flags & AT_SYMLINK_NOFOLLOW), node);
}

int resolve(const struct call *call, int dir_fd, uint64_t path_address, int flags, struct vfs_node **node)
{
	NOT_ZEROED char path[PATH_MAX];
	return read_path(call, path_address, path) ?: resolve_copied(call->task, dir_fd, path, flags, node);
}

int resolve_parent(const struct call *call, int dir_fd, uint64_t path_address, struct vfs_parent *parent)
{
	NOT_ZEROED char path[PATH_MAX];
	struct guest_walk walk;
	int err = read_path(call, path_address, path) ?: begin_walk(call->task, dir_fd, path, &walk);
	if (err)
		return err;
	err = vfs_walk_to_parent(&walk.walk, path, parent);
	return note_walk(call->task, (struct walk_outcome){&walk.walk, path, false, err, NULL, parent});
}

int resolve_open_file(struct task *task, int fd, struct vfs_node **node)
{
	struct descriptor descriptor;
	int err = descriptor_find(task, fd, &descriptor);
	if (!err && descriptor.file && descriptor.file->kind->is_path_only)
		return -EBADF;
	return err ?: descriptor_node_of(task, fd, &descriptor, node) ?: note_open_file(task, *node);
}
