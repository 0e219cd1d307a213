/* The working folder, the root and the umask, which exist only in the supervisor. */
#include <linux/capability.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/paths.h"
#include "emulation/core/sandbox.h"
#include "vfs/core/node.h"

struct verdict sys_getcwd(struct call *call)
{
	const struct fs_state *fs = call->task->fs;
	if (fs->cwd->removed)
		return reply_error(-ENOENT);
	AUTO_BUFFER struct buffer path = {0};
	if (!node_is_within(fs->cwd, fs->root))
		buffer_add_text(&path, "(unreachable)");
	node_path_from(fs->root, fs->cwd, &path);
	if (!path.length)
		buffer_add_text(&path, "/");
	size_t size = path.length + 1;
	if (size > PATH_MAX || size > call->args[1])
		return reply_error(size > PATH_MAX ? -ENAMETOOLONG : -ERANGE);
	return reply_result(guest_write(call, call->args[0], path.data, size) ?: (long)size);
}

static int may_enter(struct task *task, struct vfs_node *node)
{
	struct vfs_user user = task_user(task);
	return vfs_is_dir(node) ? vfs_permission(node, &user, X_OK) : -ENOTDIR;
}

static int move_to(const struct task *task, struct vfs_node **place, struct vfs_node *node)
{
	int err = vfs_hold(node);
	if (err)
		return err;
	vfs_release(*place);
	*place = node;
	FOR_EACH_TASK(other, task->sandbox)
		if (other->fs == task->fs)
			CALL_HOOKS(task_moved, other);
	return 0;
}

struct verdict sys_chdir(struct call *call)
{
	struct vfs_node *node;
	int err = resolve(call, AT_FDCWD, call->args[0], 0, &node) ?: may_enter(call->task, node);
	return reply_result(err ?: move_to(call->task, &call->task->fs->cwd, node));
}

struct verdict sys_fchdir(struct call *call)
{
	struct vfs_node *node;
	int err = descriptor_node(call->task, arg_int(call, 0), &node) ?: may_enter(call->task, node);
	return reply_result(err ?: move_to(call->task, &call->task->fs->cwd, node));
}

struct verdict sys_chroot(struct call *call)
{
	struct vfs_node *node;
	int err = resolve(call, AT_FDCWD, call->args[0], 0, &node) ?: may_enter(call->task, node);
	if (!err && !task_has_capability(call->task, CAP_SYS_CHROOT))
		err = -EPERM;
	err = err ?: move_to(call->task, &call->task->fs->root, node);
	if (!err)
		CALL_HOOKS(task_restricted, call);
	return reply_result(err);
}

struct verdict sys_umask(struct call *call)
{
	mode_t previous = call->task->fs->umask;
	call->task->fs->umask = arg_flags(call, 0) & ACCESSPERMS;
	return reply_result(previous);
}
