/* Changing the host's files, for a write-through mount. The broker does it. */
#include "vfs/fs/host/host.h"
#include "vfs/store/birth.h"

static int check_access(struct vfs_node *node, int mask)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	/* Running a program needs only the right to read it, even on a noexec mount. */
	return or_errno(faccessat(AT_FDCWD, fd_path(handle).text, vfs_is_dir(node) ? mask : mask & ~X_OK,
				  AT_EACCESS));
}

static int create(struct vfs_node *dir, const char *name, const struct vfs_new *file,
		  struct lower_entry *made, struct vfs_opened *opened)
{
	const int dir_fd = host_folder_fd(dir);
	struct broker_job job = broker_job_at(BROKER_CREATE, dir_fd, name);
	job.request.mode = file->mode;
	job.request.flags = S_ISREG(file->mode) ? file->open_flags : 0;
	if (S_ISLNK(file->mode))
		job.bytes = (struct iovec){(char *)file->link_target, strlen(file->link_target)};
	const int result = dir_fd < 0 ? dir_fd : broker_ask(&job);
	if (result < 0 || !S_ISREG(file->mode))
		return result ?: stat_with_birth(dir_fd, name, &made->st);
	AUTO_CLOSE int fd = result;
	const int err = stat_with_birth(fd, "", &made->st);
	if (!err && opened)
		*opened = (struct vfs_opened){take_fd(&fd), file_id_of(&made->st)};
	return err;
}

/* By its name if it has one: the broker cannot tell where a file lies whose path is too long. */
static struct broker_job job_for(enum broker_order order, struct vfs_node *node)
{
	if (vfs_is_dir(node))
		return broker_job_at(order, host_folder_fd(node), NULL);
	if (node->fd >= 0 && (node->detached || vfs_is_mount_root(node)))
		return broker_job_at(order, node->fd, NULL);
	struct broker_job job = broker_job_at(order, host_folder_fd(node->parent), node->name);
	job.request.expected = node->host;
	return job;
}

static int ask_about(struct vfs_node *node, struct broker_job *job)
{
	int result = job->fds[0] < 0 ? job->fds[0] : broker_ask(job);
	if (result != -ESTALE || !*job->request.name || node->fd < 0)
		return result == -ESTALE ? lower_mark_stale(node) : result;
	/* The host has moved it, and the guest has it open. */
	job->fds[0] = node->fd;
	*job->request.name = '\0';
	return broker_ask(job);
}

int host_open_to_write(struct vfs_node *node, int flags)
{
	struct broker_job job = job_for(BROKER_OPEN, node);
	job.request.flags = flags;
	return ask_about(node, &job);
}

static int link_node(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	/* A copy, since opening the second folder may push the first out of the cache. */
	AUTO_CLOSE int dir_fd = host_open_handle(dir);
	struct broker_job job = job_for(BROKER_LINK, node);
	broker_job_add(&job, dir_fd, name);
	return dir_fd < 0 ? dir_fd : ask_about(node, &job);
}

static int remove_node(struct vfs_node *node)
{
	struct broker_job job = broker_job_at(BROKER_REMOVE, host_folder_fd(node->parent), node->name);
	job.request.flags = vfs_is_dir(node) ? AT_REMOVEDIR : 0;
	return job.fds[0] < 0 ? job.fds[0] : broker_ask(&job);
}

static int rename_node(struct vfs_node *node, struct vfs_node *dir, const char *name, unsigned flags)
{
	AUTO_CLOSE int from_fd = host_open_handle(node->parent);
	const int to_fd = from_fd < 0 ? from_fd : host_folder_fd(dir);
	struct broker_job job = broker_job_at(BROKER_RENAME, from_fd, node->name);
	broker_job_add(&job, to_fd, name);
	job.request.flags = (int)flags;
	return to_fd < 0 ? to_fd : broker_ask(&job);
}

void host_describe_change(struct broker_request *request, const struct vfs_change *change)
{
	request->flags = (change->what & VFS_SET_SIZE ? BROKER_SET_SIZE : 0) |
			 (change->what & VFS_SET_MODE ? BROKER_SET_MODE : 0) |
			 (change->what & VFS_SET_TIMES ? BROKER_SET_TIMES : 0);
	request->mode = change->mode;
	request->size = change->size;
	memcpy(request->times, change->times, sizeof(request->times));
}

static int change_node(struct vfs_node *node, const struct vfs_change *change)
{
	struct broker_job job = job_for(BROKER_CHANGE, node);
	host_describe_change(&job.request, change);
	return job.request.flags ? ask_about(node, &job) : 0;
}

static int set_xattr(struct vfs_node *node, const char *name, const struct buffer *value, int flags)
{
	struct broker_job job = job_for(BROKER_SET_XATTR, node);
	broker_job_add(&job, -1, name);
	job.request.flags = value ? flags : BROKER_NO_VALUE;
	if (value)
		job.bytes = (struct iovec){value->data, value->length};
	return ask_about(node, &job);
}

static int sync_folder(struct vfs_node *dir)
{
	int handle = host_folder_fd(dir);
	AUTO_CLOSE int fd = handle < 0 ? handle : reopen_fd(handle, O_RDONLY | O_DIRECTORY);
	return fd < 0 ? fd : or_errno(fsync(fd));
}

static int lasting_fd(const struct vfs_mount *mount)
{
	return mount->root->fd;
}

static int hold(struct vfs_node *node)
{
	if (node->fd >= 0)
		return 0;
	int fd = vfs_is_dir(node) ? host_folder_fd(node) : host_open_handle(node);
	if (fd >= 0)
		node->fd = fd;
	return MIN(fd, 0);
}

static void borrow(struct vfs_node *node, int fd, UNUSED struct file_id id)
{
	node->fd = fd;
}

const struct lower_changes host_changes = {
	.access = check_access,
	.create = create,
	.link = link_node,
	.remove = remove_node,
	.rename = rename_node,
	.change = change_node,
	.set_xattr = set_xattr,
	.sync_folder = sync_folder,
	.lasting_fd = lasting_fd,
	.hold = hold,
	.borrow = borrow,
};
