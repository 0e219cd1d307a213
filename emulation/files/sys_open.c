/* open and its relatives: from a path and flags to a descriptor, for each kind of node. */
#include <linux/major.h>
#include <linux/openat2.h>
#include <sys/sysmacros.h>

#include "emulation/core/fd/errands.h"
#include "emulation/core/fd/folders.h"
#include "emulation/core/handlers.h"
#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"
#include "emulation/core/paths.h"
#include "emulation/core/sandbox.h"
#include "emulation/files/open.h"
#include "emulation/files/stream_files.h"
#include "vfs/fs/devices/devices.h"

/* The only ones that reach the host's open. */
#define HOST_FLAGS (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECT | O_TRUNC | O_NOATIME)
#define PATH_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define KNOWN_FLAGS                                                                             \
	(HOST_FLAGS | PATH_FLAGS | O_CREAT | O_EXCL | O_NOCTTY | O_ASYNC | KERNEL_O_LARGEFILE | \
	 KERNEL_O_TMPFILE)
#define KNOWN_RESOLVE_FLAGS                                                                                  \
	(RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH | RESOLVE_IN_ROOT | \
	 RESOLVE_CACHED)
#define MAX_OPEN_HOW_SIZE 4096

struct verdict reply_opened(const struct call *call, struct vfs_node *node, struct vfs_opened opened,
			    int flags)
{
	int other;
	if (ASK_HOOKS(file_give_instead, call, node, opened, flags, &other))
		return reply_fd(call, other, flags & O_CLOEXEC);
	int err = node->parent ? guest_file_add_node(sandbox_of(call), opened.id, node) : 0;
	if (err)
		close(opened.fd);
	else
		CALL_HOOKS(file_given, call->task, node, opened, flags);
	return reply_fd(call, err ?: opened.fd, flags & O_CLOEXEC);
}

static struct verdict open_controlling_terminal(const struct call *call, struct vfs_node *node, int flags)
{
	struct host_status status;
	struct vfs_opened opened;
	struct vfs *vfs = &sandbox_of(call)->vfs;
	int err = host_status_read(call->task->tid, &status)
			  ?: terminal_open(vfs, status.terminal, flags, &opened);
	if (err)
		return reply_error(err);
	/* It is the same host file as the slave, whose name should stay the one that ttyname() finds. */
	if (guest_file_find(sandbox_of(call), opened.id))
		return reply_fd(call, opened.fd, flags & O_CLOEXEC);
	return reply_opened(call, node, opened, flags);
}

static bool would_take_terminal(const struct task *task, const struct vfs_node *node, int flags)
{
	struct host_status status;
	return vfs_type(node) == S_IFCHR && major(node->attr->st_rdev) == PTS_MAJOR && !(flags & O_NOCTTY) &&
	       (flags & O_ACCMODE) != O_WRONLY && host_status_read(task->tid, &status) == 0 &&
	       status.session == task->process->pid && !status.terminal;
}

bool program_is_running(struct sandbox *sandbox, const struct vfs_node *node)
{
	if (!(node->attr->st_mode & 0111))
		return false;
	FOR_EACH_PROCESS(process, sandbox)
		if (process->program && same_file(file_id_of(process->program->attr), file_id_of(node->attr)))
			return true;
	return false;
}

static bool has_free_descriptor(const struct call *call)
{
	return call->has_free_descriptor || task_has_free_descriptor(call->task);
}

static int may_write_regular_file(const struct call *call, const struct vfs_node *node, int flags)
{
	if (program_is_running(sandbox_of(call), node))
		return -ETXTBSY;
	return (flags & O_TRUNC) && !has_free_descriptor(call) ? -EMFILE : 0;
}

static struct verdict open_folder(const struct call *call, struct vfs_node *node, int flags)
{
	struct open_folder *folder;
	int fd = folder_open(sandbox_of(call), node, flags, &folder);
	if (fd >= 0)
		CALL_HOOKS(folder_opened, call->task, folder, flags);
	return reply_fd(call, fd, flags & O_CLOEXEC);
}

static struct verdict open_existing(const struct call *call, const struct vfs_user *user, const char *path,
				    struct vfs_node *node, int flags)
{
	if ((flags & O_DIRECTORY) && !vfs_is_dir(node))
		return reply_error(-ENOTDIR);
	if (flags & O_PATH)
		return reply_path_handle(call, path_handle_open(sandbox_of(call), node), flags & O_CLOEXEC);
	mode_t type = vfs_type(node);
	int err = ASK_HOOKS(file_open, call, node, path, flags) ?: vfs_may_open(node, user, flags);
	if (!err && type == S_IFREG && opens_for_writing(flags))
		err = may_write_regular_file(call, node, flags);
	if (err)
		return reply_error(err);
	if (type == S_IFDIR)
		return open_folder(call, node, flags);
	if (type == S_IFIFO && node->parent)
		return fifo_open(call, node, flags);
	if (type == S_IFCHR && node->parent && node->attr->st_rdev == TTY_DEVICE)
		return open_controlling_terminal(call, node, flags);
	struct vfs_opened opened;
	err = vfs_open(node, flags & HOST_FLAGS, &opened);
	if (!err && opens_for_writing(flags))
		vfs_note_writer(node, user, flags & O_TRUNC);
	if (!err && is_pipe_of_output_file(sandbox_of(call), node->attr))
		return stream_file_reply_reopened(call, node->attr, opened.fd, flags);
	struct verdict verdict = err ? reply_error(err) : reply_opened(call, node, opened, flags);
	if (verdict.value >= 0 && would_take_terminal(call->task, node, flags)) {
		call->task->takes_terminal = true;
		call->transport->interrupt(call);
	}
	return verdict;
}

static struct vfs_new new_file(const struct call *call, int flags, mode_t mode)
{
	return (struct vfs_new){
		.mode = S_IFREG | (mode & ALLPERMS),
		.umask = call->task->fs->umask,
		.open_flags = flags & ((HOST_FLAGS & ~O_TRUNC) | O_EXCL),
	};
}

static struct verdict open_or_create(const struct call *call, struct guest_walk *walk, const char *path,
				     int flags, mode_t mode)
{
	struct vfs_parent parent;
	struct vfs_node *node;
	int err = walk_to_create(walk, path, !(flags & (O_NOFOLLOW | O_EXCL)), &parent, &node);
	if (err)
		return reply_error(err);
	if (node && ((flags & O_EXCL) || vfs_is_dir(node)))
		return reply_error(flags & O_EXCL ? -EEXIST : -EISDIR);
	if (node)
		return open_existing(call, &walk->user, path, node, flags);
	if (!has_free_descriptor(call))
		return reply_error(-EMFILE);
	struct vfs_opened opened;
	err = vfs_create(&parent, &walk->user, new_file(call, flags, mode), &node, &opened);
	/* The host has just made it. */
	if (err == -EEXIST && !(flags & O_EXCL))
		err = -ESTALE;
	return err ? reply_error(err) : reply_opened(call, node, opened, flags);
}

static int check_flags(int flags)
{
	if ((flags & O_CREAT) && (flags & O_DIRECTORY))
		return -EINVAL;
	if ((flags & KERNEL_O_TMPFILE) && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY))
		return -EINVAL;
	return 0;
}

static int begin_open_walk(const struct call *call, int dir_fd, const char *path, struct guest_walk *walk)
{
	const bool is_known = call->known_folder && *path && *path != '/';
	int err = begin_walk(call->task, is_known ? AT_FDCWD : dir_fd, path, walk);
	if (is_known)
		walk->walk.start = call->known_folder;
	return err;
}

static struct verdict open_at(struct call *call, int dir_fd, uint64_t path_address,
			      const struct open_how *how)
{
	int flags = (int)how->flags & (how->flags & O_PATH ? PATH_FLAGS : KNOWN_FLAGS);
	NOT_ZEROED char path[PATH_MAX];
	struct guest_walk walk;
	int err = check_flags(flags) ?: read_path(call, path_address, path);
	bool starts_at_folder = !err && *path && (how->resolve & RESOLVE_IN_ROOT);
	err = err ?: begin_open_walk(call, dir_fd, starts_at_folder ? "." : path, &walk);
	if (err)
		return reply_error(err);
	walk.walk.resolve = how->resolve;
	call->opens_to_change = opens_for_writing(flags) || (flags & O_CREAT);
	if (flags & O_CREAT)
		return open_or_create(call, &walk, path, flags, how->mode);
	struct vfs_node *node;
	err = walk_path(&walk, path, !(flags & O_NOFOLLOW), &node);
	if (err)
		return reply_error(err);
	if (!(flags & KERNEL_O_TMPFILE))
		return open_existing(call, &walk.user, path, node, flags);
	struct vfs_opened opened;
	err = vfs_create_unnamed(node, &walk.user, new_file(call, flags, how->mode), &node, &opened);
	return err ? reply_error(err) : reply_opened(call, node, opened, flags);
}

struct verdict sys_openat(struct call *call)
{
	return open_at(call, arg_int(call, 0), call->args[1],
		       &(struct open_how){.flags = arg_flags(call, 2), .mode = arg_flags(call, 3)});
}

struct verdict sys_open(struct call *call)
{
	return open_at(call, AT_FDCWD, call->args[0],
		       &(struct open_how){.flags = arg_flags(call, 1), .mode = arg_flags(call, 2)});
}

struct verdict sys_creat(struct call *call)
{
	return open_at(call, AT_FDCWD, call->args[0],
		       &(struct open_how){.flags = O_CREAT | O_WRONLY | O_TRUNC, .mode = arg_flags(call, 1)});
}

static int read_open_how(const struct call *call, uint64_t address, size_t size, struct open_how *how)
{
	char bytes[MAX_OPEN_HOW_SIZE];
	if (size < sizeof(*how))
		return -EINVAL;
	int err = size > sizeof(bytes) ? -E2BIG : guest_read(call, address, bytes, size);
	for (size_t i = sizeof(*how); !err && i < size; i++)
		err = bytes[i] ? -E2BIG : 0;
	if (!err)
		memcpy(how, bytes, sizeof(*how));
	return err;
}

/* Unlike open, it refuses what it does not know. */
static int check_open_how(const struct open_how *how)
{
	bool creates = how->flags & (O_CREAT | KERNEL_O_TMPFILE);
	if ((how->flags & ~(uint64_t)(how->flags & O_PATH ? PATH_FLAGS : KNOWN_FLAGS)) ||
	    (how->resolve & ~(uint64_t)KNOWN_RESOLVE_FLAGS) ||
	    (how->mode & ~(uint64_t)(creates ? ALLPERMS : 0)) ||
	    ((how->resolve & RESOLVE_BENEATH) && (how->resolve & RESOLVE_IN_ROOT)))
		return -EINVAL;
	return (how->resolve & RESOLVE_CACHED) && (creates || (how->flags & O_TRUNC)) ? -EAGAIN : 0;
}

struct verdict sys_openat2(struct call *call)
{
	struct open_how how;
	int err = read_open_how(call, call->args[2], call->args[3], &how) ?: check_open_how(&how);
	return err ? reply_error(err) : open_at(call, arg_int(call, 0), call->args[1], &how);
}
