/*
 * Reopening a descriptor through /proc is checked by the host against the supervisor, which may do anything.
 * So only the guest's own pipes and memfds can be reopened freely, and inherited files as they were given.
 */
#include "emulation/core/fd/anonymous.h"

#include <sys/mman.h>

#include "emulation/core/sandbox.h"
#include "vfs/core/mount.h"
#include "vfs/fs/host/host.h"

#define MAX_NAME_LENGTH 249 /* of a memfd */
#define NO_ACCESS (-1)
#define ANY_ACCESS O_RDWR

struct inherited_file {
	struct guest_file file;
	int access_mode;
};

struct anonymous_rights {
	int access_mode;
	bool is_guests_own, is_output_file;
};

static void release_inherited(struct guest_file *file)
{
	free(file);
}

/* Never forgotten: without its record, the user's pipe would pass for one of the guest's. */
static const struct guest_file_kind inherited_kind = {.release = release_inherited, .never_expires = true};

int guest_file_add_inherited(struct sandbox *sandbox, int fd, int access_mode)
{
	struct stat st;
	if (fstat(fd, &st))
		return or_errno(-1);
	struct inherited_file *known = (struct inherited_file *)guest_file_find(sandbox, file_id_of(&st));
	if (known && known->file.kind == &inherited_kind) {
		known->access_mode = known->access_mode == access_mode ? access_mode : ANY_ACCESS;
		return 0;
	}
	struct inherited_file *inherited = NEW(struct inherited_file);
	*inherited = (struct inherited_file){{.id = file_id_of(&st), .kind = &inherited_kind}, access_mode};
	int err = guest_file_add(sandbox, &inherited->file);
	if (err)
		free(inherited);
	return err;
}

static dev_t device_of(int fd)
{
	AUTO_CLOSE int owned = fd;
	struct stat st;
	return fstat(owned, &st) ? 0 : st.st_dev;
}

static bool is_pipe_or_memfd(const struct stat *st)
{
	int ends[2];
	if (S_ISFIFO(st->st_mode) && pipe2(ends, O_CLOEXEC) == 0) {
		close(ends[1]);
		return st->st_dev == device_of(ends[0]);
	}
	return S_ISREG(st->st_mode) && st->st_dev == device_of(memfd_create("probe", MFD_CLOEXEC));
}

static struct anonymous_rights rights_of(struct sandbox *sandbox, const struct descriptor *descriptor)
{
	const struct guest_file *file = descriptor->file;
	if (ASK_HOOKS(is_output_pipe, sandbox, &descriptor->host))
		return (struct anonymous_rights){O_WRONLY, .is_output_file = true};
	if (file && file->kind == &inherited_kind)
		return (struct anonymous_rights){((const struct inherited_file *)file)->access_mode,
						 .is_guests_own = false};
	bool own = !file && is_pipe_or_memfd(&descriptor->host);
	return (struct anonymous_rights){own ? ANY_ACCESS : NO_ACCESS, .is_guests_own = own};
}

void anonymous_present(const struct sandbox *sandbox, struct stat *st)
{
	st->st_uid = sandbox->uid;
	st->st_gid = sandbox->gid;
}

static void present(struct vfs_node *node, struct stat *st)
{
	st->st_uid = node->attr->st_uid;
	st->st_gid = node->attr->st_gid;
}

static int stat_node(struct vfs_node *node, struct stat *st)
{
	int err = or_errno(fstat(node->fd, st));
	present(node, st);
	if (!err)
		*node->attr = *st;
	return err;
}

static int open_node(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	const struct anonymous_rights *rights = node->data;
	if (rights->access_mode == NO_ACCESS)
		return vfs_type(node) == S_IFREG ? -EACCES : -ENXIO;
	if (!rights->is_guests_own)
		flags &= ~O_TRUNC;
	/* Many programs make every file for both, and only write. */
	if (rights->access_mode == O_WRONLY && (flags & O_ACCMODE) == O_RDWR)
		flags = (flags & ~O_ACCMODE) | O_WRONLY;
	if (rights->access_mode != ANY_ACCESS && (flags & O_ACCMODE) != rights->access_mode)
		return -EACCES;
	int fd = reopen_fd(node->fd, flags | O_NONBLOCK);
	if (fd >= 0 && !(flags & O_NONBLOCK))
		set_nonblocking(fd, false);
	return opened_from_fd(fd, opened);
}

static int change_node(struct vfs_node *node, const struct vfs_change *change)
{
	const struct anonymous_rights *rights = node->data;
	bool new_owner = (change->what & VFS_SET_OWNER) &&
			 (change->uid != node->attr->st_uid || change->gid != node->attr->st_gid);
	/* A copy onto it sets these, but they are the user's to choose. */
	if (rights->is_output_file && !new_owner && !(change->what & VFS_SET_SIZE))
		return 0;
	if (!rights->is_guests_own || new_owner)
		return -EPERM;
	struct broker_job job = broker_job_at(BROKER_CHANGE, node->fd, NULL);
	host_describe_change(&job.request, change);
	job.request.mode &= ACCESSPERMS;
	return broker_ask(&job);
}

static int statfs_node(struct vfs_node *node, struct statfs *st)
{
	return or_errno(fstatfs(node->fd, st));
}

static const struct vfs_ops anonymous_ops = {
	.stat = stat_node,
	.present = present,
	.open = open_node,
	.change = change_node,
	.statfs = statfs_node,
};

static struct vfs_mount *anonymous_mount(struct sandbox *sandbox)
{
	struct vfs_mount *mount;
	LL_SEARCH_SCALAR(sandbox->vfs.mounts, mount, ops, &anonymous_ops);
	if (!mount) {
		mount = mount_new(&sandbox->vfs, &anonymous_ops, "anonymous", 0);
		mount->allows_devices = true;
	}
	return mount;
}

int anonymous_node(struct task *task, int fd, const struct descriptor *descriptor, struct vfs_node **node)
{
	AUTO_BUFFER struct buffer name = {0};
	int handle = descriptor_link_text(task, fd, &name)
			     ?: descriptor_reopen(task, fd, file_id_of(&descriptor->host), O_PATH);
	if (handle < 0)
		return handle;
	*node = node_new(anonymous_mount(task->sandbox), NULL, buffer_text(&name));
	(*node)->fd = handle;
	(*node)->own_attr = descriptor->host;
	/* Its maker is not known. Another user's process has to reopen its streams and its own pipes too. */
	(*node)->attr->st_uid = task->credentials->uid.fs;
	(*node)->attr->st_gid = task->credentials->gid.fs;
	/* Whatever it is, no path may be walked from it. */
	if (vfs_is_dir(*node))
		return -EBADF;
	struct anonymous_rights *rights = (*node)->data = NEW(struct anonymous_rights);
	*rights = rights_of(task->sandbox, descriptor);
	return 0;
}

int placeholder_create(const struct vfs_node *node, unsigned flags)
{
	AUTO_BUFFER struct buffer name = {0};
	buffer_add_text(&name, PLACEHOLDER_PREFIX);
	vfs_path(node, &name);
	buffer_set_length(&name, MIN(name.length, MAX_NAME_LENGTH));
	return or_errno(memfd_create(name.data, MFD_CLOEXEC | flags));
}
