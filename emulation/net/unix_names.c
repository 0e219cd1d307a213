#include "emulation/net/unix_names.h"

#include <linux/magic.h>
#include <stdio.h>

#include "emulation/core/events.h"
#include "emulation/core/paths.h"
#include "emulation/net/stand_in.h"
#include "vfs/core/mount.h"

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)
#define AUTOMATIC_NAME_DIGITS 5

static void close_handle(struct vfs_mount *mount)
{
	close_fd(mount->data);
	free(mount->data);
}

/* A mount of one socket file, which leads to the host's. */
static const struct vfs_ops host_socket_ops = {.destroy = close_handle};

int host_socket_of(const struct vfs_mount *mount)
{
	return mount->ops == &host_socket_ops ? *(int *)mount->data : -1;
}

static bool is_valid(const struct socket_address *address)
{
	return address->length > PATH_OFFSET && address->length <= sizeof(address->local) &&
	       address->any.sa_family == AF_UNIX;
}

static bool is_abstract(const struct socket_address *address)
{
	return address->local.sun_path[0] == '\0';
}

socklen_t unix_path_length(const struct socket_address *address)
{
	return PATH_OFFSET + strlen(address->bytes + PATH_OFFSET) + 1;
}

static int bind_abstract(struct socket *socket, const struct socket_address *address)
{
	struct binding_key key = abstract_key(socket->type, address);
	if (socket_at_key(socket->network, &key))
		return -EADDRINUSE;
	socket_bind_key(socket, &key);
	socket->local = *address;
	return 0;
}

static int bind_automatic(struct socket *socket)
{
	struct socket_address address = unnamed_address(AF_UNIX);
	address.length = PATH_OFFSET + 1 + AUTOMATIC_NAME_DIGITS;
	/* This ends: there are more such names than there can be sockets. */
	do
		sprintf(address.local.sun_path + 1, "%05x", socket->network->next_name++ & 0xfffff);
	while (bind_abstract(socket, &address));
	return 0;
}

static int bind_file(const struct call *call, struct socket *socket, const struct socket_address *address)
{
	const char *path = address->bytes + PATH_OFFSET;
	struct guest_walk walk;
	struct vfs_parent parent;
	struct vfs_node *node;
	struct vfs_opened unused;
	struct vfs_new file = {.mode = S_IFSOCK | (ACCESSPERMS & ~call->task->fs->umask)};
	int err = begin_walk(call->task, AT_FDCWD, path, &walk)
			  ?: vfs_walk_to_parent(&walk.walk, path, &parent);
	err = err ?: vfs_create(&parent, &walk.user, file, &node, &unused);
	if (err)
		return err == -EEXIST ? -EADDRINUSE : err;
	struct binding_key key = file_key(node);
	socket_bind_key(socket, &key);
	socket->local = *address;
	socket->local.length = unix_path_length(address);
	return 0;
}

int unix_bind(const struct call *call, struct socket *socket, const struct socket_address *address)
{
	bool is_named = socket->local.length > PATH_OFFSET;
	if (address->length == PATH_OFFSET && address->any.sa_family == AF_UNIX)
		return is_named ? 0 : bind_automatic(socket);
	if (!is_valid(address) || is_named)
		return -EINVAL;
	return is_abstract(address) ? bind_abstract(socket, address) : bind_file(call, socket, address);
}

static int tell_of_host_socket(const struct call *call, const struct vfs_node *node)
{
	AUTO_BUFFER struct buffer path = {0};
	vfs_path(node, &path);
	struct event event = {
		.kind = EVENT_CONNECT, .pid = call->task->process->pid, .target = buffer_text(&path)};
	return event_tell(sandbox_of(call), &event) ? 0 : -EACCES;
}

int unix_resolve(const struct call *call, const struct socket *socket, const struct socket_address *address,
		 struct unix_target *target)
{
	if (!is_valid(address))
		return -EINVAL;
	if (is_abstract(address)) {
		*target = (struct unix_target){abstract_key(socket->type, address), -1};
		return 0;
	}
	struct vfs_node *node;
	int err = resolve_copied(call->task, AT_FDCWD, address->bytes + PATH_OFFSET, 0, &node);
	if (err)
		return err;
	target->key = file_key(node);
	target->host_handle = host_socket_of(node->mount);
	if (target->host_handle >= 0)
		return tell_of_host_socket(call, node);
	struct vfs_user user = task_user(call->task);
	err = vfs_permission(node, &user, W_OK);
	if (err && err != -EROFS)
		return err;
	return vfs_type(node) == S_IFSOCK ? 0 : -ECONNREFUSED;
}

int unix_find(const struct socket *socket, const struct unix_target *target, struct socket **found)
{
	*found = socket_at_key(socket->network, &target->key);
	if (!*found)
		return -ECONNREFUSED;
	return (*found)->type == socket->type ? 0 : -EPROTOTYPE;
}

int unix_connect_host(const struct socket *socket, int handle)
{
	AUTO_CLOSE int fd = stand_in_new(socket->network, socket->type | SOCK_NONBLOCK);
	int err = fd < 0 ? fd : connect_to_handle(fd, handle);
	return err ?: take_fd(&fd);
}

struct vfs_mount *host_socket_mount(struct sandbox *sandbox, int handle)
{
	struct vfs_mount *mount = mount_new(&sandbox->vfs, &host_socket_ops, "tmpfs", TMPFS_MAGIC);
	struct stat *attr = &mount->root->own_attr;
	attr->st_mode = S_IFSOCK | DEFFILEMODE;
	attr->st_nlink = 1;
	attr->st_uid = sandbox->uid;
	attr->st_gid = sandbox->gid;
	mount_assign_device(mount);
	mount->data = memcpy(NEW(int), &handle, sizeof(handle));
	return mount;
}
