#include "emulation/core/fd/descriptors.h"

#include <linux/magic.h>

#include "base/broker.h"
#include "emulation/core/fd/anonymous.h"
#include "emulation/core/sandbox.h"
#include "vfs/fs/overlay/overlay.h"

#define MIN_DESCRIPTORS_TO_MIND 128

/* There can be more tasks than we have descriptors. What the caller's request may be using stays. */
static void close_kept_if_short(struct task *spared, int newest_fd)
{
	struct rlimit own;
	if (newest_fd < MIN_DESCRIPTORS_TO_MIND || getrlimit(RLIMIT_NOFILE, &own) ||
	    (rlim_t)newest_fd < own.rlim_cur - own.rlim_cur / 4)
		return;
	const struct sandbox *top = sandbox_outermost(spared->sandbox);
	FOR_EACH_IN_TREE(member, top)
		FOR_EACH_TASK(task, member)
			if (task != spared && task->tid != current_request.caller) {
				close_fd(&task->fd_folder);
				fd_infos_close(task);
			}
}

int task_fd_folder(struct task *task)
{
	if (task->fd_folder >= 0)
		return task->fd_folder;
	int fd =
		or_errno(open(short_printf("/proc/%d/fd", task->tid).text, O_PATH | O_DIRECTORY | O_CLOEXEC));
	task->fd_folder = MAX(fd, -1);
	close_kept_if_short(task, fd == -EMFILE ? INT_MAX : fd);
	return fd == -EMFILE ? -ENFILE : fd;
}

static int or_bad_descriptor(long result)
{
	int err = or_errno(result);
	return err == -ENOENT ? -EBADF : err;
}

int descriptor_host_stat(struct task *task, int fd, struct stat *st)
{
	int folder = task_fd_folder(task);
	return folder < 0 ? folder : or_bad_descriptor(fstatat(folder, decimal(fd).text, st, 0));
}

int descriptor_find(struct task *task, int fd, struct descriptor *descriptor)
{
	int err = fd < 0 ? -EBADF : descriptor_host_stat(task, fd, &descriptor->host);
	if (!err && ASK_HOOKS(fd_is_hidden, task, fd, &descriptor->host))
		err = -EBADF;
	if (!err && S_ISREG(descriptor->host.st_mode) &&
	    !guest_file_find(task->sandbox, file_id_of(&descriptor->host)))
		CALL_HOOKS(record_missing, task->sandbox, file_id_of(&descriptor->host));
	descriptor->file = err ? NULL : guest_file_find(task->sandbox, file_id_of(&descriptor->host));
	if (descriptor->file)
		CALL_HOOKS(record_changed, task->sandbox, descriptor->file);
	if (descriptor->file && descriptor->file->kind->backing_fd)
		return or_errno(
			fstat(descriptor->file->kind->backing_fd(descriptor->file), &descriptor->host));
	return err;
}

bool may_be_memory(int handle)
{
	struct statfs system;
	return fstatfs(handle, &system) || system.f_type == PROC_SUPER_MAGIC;
}

int descriptor_reopen(struct task *task, int fd, struct file_id id, int flags)
{
	int folder = fd < 0 ? -EBADF : task_fd_folder(task);
	/* A handle first, so that nothing is really opened before it is known to be the right file. */
	AUTO_CLOSE int handle =
		folder < 0 ? folder : or_bad_descriptor(openat(folder, decimal(fd).text, O_PATH | O_CLOEXEC));
	struct stat st;
	if (handle < 0)
		return handle;
	if (fstat(handle, &st) || !same_file(file_id_of(&st), id))
		return -EBADF;
	if (flags & O_PATH)
		return take_fd(&handle);
	return S_ISREG(st.st_mode) && may_be_memory(handle) ? -EACCES : broker_reopen(handle, flags);
}

/* The name may have gone, or on the host may have come to mean another file. */
static bool needs_descriptor_to_reach(const struct guest_file *file)
{
	const struct vfs_node *node = file->node;
	return !file->kind->is_placeholder && vfs_type(node) == S_IFREG && node->mount->ops->borrow &&
	       (node->detached || !node->mount->store);
}

int descriptor_node_of(struct task *task, int fd, const struct descriptor *descriptor, struct vfs_node **node)
{
	const struct guest_file *file = descriptor->file;
	if (!file || !file->node)
		return anonymous_node(task, fd, descriptor, node);
	*node = file->node;
	if (!needs_descriptor_to_reach(file))
		return 0;
	int handle = file->kind->backing_fd ? reopen_fd(file->kind->backing_fd(file), O_PATH)
					    : descriptor_reopen(task, fd, file->id, O_PATH);
	if (handle >= 0)
		vfs_borrow(*node, handle, file_id_of(&descriptor->host));
	return MIN(handle, 0);
}

int descriptor_node(struct task *task, int fd, struct vfs_node **node)
{
	struct descriptor descriptor;
	return descriptor_find(task, fd, &descriptor) ?: descriptor_node_of(task, fd, &descriptor, node);
}

int descriptor_stat(struct task *task, int fd, struct stat *st, struct vfs_node **node)
{
	struct descriptor descriptor;
	int err = descriptor_find(task, fd, &descriptor);
	if (err)
		return err;
	*node = descriptor.file ? descriptor.file->node : NULL;
	*st = descriptor.host;
	if (!*node)
		anonymous_present(task->sandbox, st);
	else if (descriptor.file->kind->is_placeholder)
		return vfs_stat(*node, st) ? (*st = *(*node)->attr, 0) : 0;
	else
		vfs_present(*node, st);
	return 0;
}

int descriptor_flags(struct task *task, int fd)
{
	struct descriptor descriptor;
	struct fd_info info = {0};
	int err = descriptor_find(task, fd, &descriptor) ?: fd_info_read(task, fd, &info);
	if (err)
		return err;
	bool is_path_only = descriptor.file && descriptor.file->kind->is_path_only;
	return is_path_only ? O_PATH | (info.flags & O_CLOEXEC) : info.flags;
}

int descriptor_link_text(struct task *task, int fd, struct buffer *text)
{
	struct descriptor descriptor;
	int err = descriptor_find(task, fd, &descriptor);
	if (err)
		return err;
	const struct guest_file *file = descriptor.file;
	if (file && file->node) {
		vfs_path(file->node, text);
		if (file->node->detached && file->node->parent)
			buffer_add_text(text, " (deleted)");
		return 0;
	}
	if (file && file->kind->link_text) {
		buffer_add_text(text, file->kind->link_text);
		return 0;
	}
	char target[PATH_MAX];
	if (read_link_at(task->fd_folder, decimal(fd).text, target))
		return -EBADF;
	/* Any other path is the host's. */
	if (target[0] != '/' || starts_with(target, "/memfd:") || streq(target, "/dev/null"))
		buffer_add_text(text, target);
	else
		buffer_printf(text, "file:[%lu]", descriptor.host.st_ino);
	return 0;
}

bool task_has_free_descriptor(struct task *task)
{
	struct rlimit limit;
	int folder = task_fd_folder(task);
	if (folder < 0 || prlimit(task->tid, RLIMIT_NOFILE, NULL, &limit))
		return true;
	/* Numbers are given out from the bottom, so the top one is nearly always free. */
	struct stat st;
	for (rlim_t number = limit.rlim_cur; number--;)
		if (fstatat(folder, decimal(number).text, &st, AT_SYMLINK_NOFOLLOW))
			return true;
	return false;
}
