/* POSIX message queues. Each is a host queue with no name, which the helper holds. */
#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/ipc/objects.h"

#define MAX_NAMED_QUEUES 64

struct named_queue {
	char *name;
	int id;
	struct ipc_perm permissions;
	UT_hash_handle hh;
};

static void free_queue(struct named_queue *queue)
{
	free(queue->name);
	free(queue);
}

void named_queues_destroy(struct ipc *ipc)
{
	HASH_FREE_ALL(ipc->queues, free_queue);
}

/* `*queue` is NULL if the name is free. */
static int find_queue(const struct call *call, char name[PATH_MAX], struct named_queue **queue)
{
	int length = guest_read_string(call, call->args[0], name, PATH_MAX);
	if (length <= 0)
		return length ?: -ENOENT;
	if (strchr(name, '/') || is_dot_or_dot_dot(name))
		return -EACCES;
	HASH_FIND_STR(ipc_of(sandbox_of(call))->queues, name, *queue);
	return length > NAME_MAX ? -ENAMETOOLONG : 0;
}

static int create_on_host(const struct call *call)
{
	struct mq_attr attributes = {0};
	int err = call->args[3] ? guest_read(call, call->args[3], &attributes, sizeof(attributes)) : 0;
	if (!err && call->args[3] && !attributes.mq_maxmsg)
		err = -EINVAL;
	return err ?: ipc_helper_create_queue(&ipc_of(sandbox_of(call))->helper, &attributes);
}

static int create_queue(const struct call *call, const char *name, struct named_queue **queue)
{
	struct ipc *ipc = ipc_of(sandbox_of(call));
	if (!task_has_free_descriptor(call->task))
		return -EMFILE;
	int id = HASH_COUNT(ipc->queues) < MAX_NAMED_QUEUES ? create_on_host(call) : -ENOSPC;
	if (id < 0)
		return id;
	const uid_t uid = call->task->credentials->uid.fs;
	const gid_t gid = call->task->credentials->gid.fs;
	mode_t mode = arg_flags(call, 2) & 0777 & ~call->task->fs->umask;
	*queue = NEW(struct named_queue);
	**queue = (struct named_queue){
		.name = xstrdup(name),
		.id = id,
		.permissions = {.uid = uid, .gid = gid, .cuid = uid, .cgid = gid, .mode = mode},
	};
	HASH_ADD_STR(ipc->queues, name, *queue);
	return 0;
}

static int may_open(const struct call *call, const struct named_queue *queue, int flags)
{
	static const int masks[] = {[O_RDONLY] = R_OK, [O_WRONLY] = W_OK, [O_RDWR] = R_OK | W_OK};
	if ((flags & O_CREAT) && (flags & O_EXCL))
		return -EEXIST;
	if ((flags & O_ACCMODE) == O_ACCMODE)
		return -EINVAL;
	bool permitted = task_user(call->task).privileged ||
			 ipc_permits(call->task, &queue->permissions, masks[flags & O_ACCMODE]);
	return permitted ? 0 : -EACCES;
}

struct verdict sys_mq_open(struct call *call)
{
	char name[PATH_MAX];
	struct named_queue *queue = NULL;
	int flags = arg_int(call, 1), err = find_queue(call, name, &queue);
	if (!err && queue)
		err = may_open(call, queue, flags);
	else if (!err)
		err = flags & O_CREAT ? create_queue(call, name, &queue) : -ENOENT;
	return reply_fd(call,
			err ?: ipc_helper_open_queue(&ipc_of(sandbox_of(call))->helper, queue->id, flags),
			true);
}

struct verdict sys_mq_unlink(struct call *call)
{
	char name[PATH_MAX];
	struct named_queue *queue = NULL;
	int err = find_queue(call, name, &queue);
	if (err || !queue)
		return reply_error(err ?: -ENOENT);
	const struct vfs_user user = task_user(call->task);
	if (!user.privileged && user.uid != queue->permissions.uid)
		return reply_error(-EPERM);
	struct ipc *ipc = ipc_of(sandbox_of(call));
	ipc_helper_remove_queue(&ipc->helper, queue->id);
	HASH_DEL(ipc->queues, queue);
	free_queue(queue);
	return reply_result(0);
}
