#include "emulation/files/inotify.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/paths.h"
#include "emulation/files/event_queue.h"
#include "emulation/files/stream_files.h"
#include "vfs/core/watch.h"

#define KEPT_FLAGS (IN_EXCL_UNLINK | IN_ONESHOT)
#define WATCH_FLAGS (KEPT_FLAGS | IN_ONLYDIR | IN_DONT_FOLLOW | IN_MASK_CREATE | IN_MASK_ADD)
#define ALWAYS_SENT (IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED)
#define KERNEL_MINOR_BITS 20

struct watch {
	struct watcher watcher;
	int number;
	UT_hash_handle hh;
};

struct instance {
	struct guest_file file;
	struct sandbox *sandbox;
	struct event_queue queue;
	struct watch *watches;
	int last_number;
	struct instance *next;
};

struct inotify_state {
	struct instance *instances;
	size_t count, queued_bytes;
};

SANDBOX_STATE(inotify_of, inotify_state, inotify_part)

static void free_watch(struct watch *watch)
{
	watch_remove(&watch->watcher);
	free(watch);
}

static void end_watch(struct instance *instance, struct watch *watch)
{
	event_queue_add(&instance->queue, watch->number, IN_IGNORED, 0, "");
	HASH_DEL(instance->watches, watch);
	free_watch(watch);
}

static void deliver(struct watcher *watcher, uint32_t mask, uint32_t cookie, const char *name)
{
	struct watch *watch = CONTAINER_OF(watcher, struct watch, watcher);
	struct instance *instance = watcher->owner;
	const bool wanted =
		(mask & watcher->mask & IN_ALL_EVENTS) && !(mask & watcher->mask & IN_EXCL_UNLINK);
	if (wanted || (mask & (IN_UNMOUNT | IN_Q_OVERFLOW)))
		event_queue_add(&instance->queue, watch->number, mask & ~IN_EXCL_UNLINK, cookie, name);
	if ((mask & IN_IGNORED) || (wanted && (watcher->mask & IN_ONESHOT)))
		end_watch(instance, watch);
}

static void release_instance(struct guest_file *file)
{
	struct instance *instance = CONTAINER_OF(file, struct instance, file);
	struct inotify_state *state = inotify_of(instance->sandbox);
	HASH_FREE_ALL(instance->watches, free_watch);
	event_queue_close(&instance->queue);
	LL_DELETE(state->instances, instance);
	state->count--;
	free(instance);
}

/* The newest first, and with no file handle, as in a kernel that has none. */
static void describe_instance(struct guest_file *file, struct buffer *out)
{
	struct instance *instance = CONTAINER_OF(file, struct instance, file);
	watch_catch_up(&instance->sandbox->vfs);
	const struct watch *watch = instance->watches;
	while (watch && watch->hh.next)
		watch = watch->hh.next;
	for (; watch; watch = watch->hh.prev) {
		const struct file_id id = watch_file(&watch->watcher);
		buffer_printf(out, "inotify wd:%x ino:%lx sdev:%x mask:%x ignored_mask:0 \n", watch->number,
			      id.inode, major(id.device) << KERNEL_MINOR_BITS | minor(id.device),
			      watch->watcher.mask & (IN_ALL_EVENTS | KEPT_FLAGS));
	}
}

static void on_closed(struct event_queue *queue)
{
	struct instance *instance = CONTAINER_OF(queue, struct instance, queue);
	guest_file_remove(instance->sandbox, &instance->file);
}

static const struct guest_file_kind instance_kind = {
	.release = release_instance,
	.describe = describe_instance,
	.link_text = "anon_inode:inotify",
	.never_expires = true,
};

static void remove_closed_instances(struct sandbox *sandbox)
{
	struct instance *instance, *next;
	LL_FOREACH_SAFE(inotify_of(sandbox)->instances, instance, next)
		if (poll(&(struct pollfd){.fd = instance->queue.pipe.fd}, 1, 0) > 0)
			guest_file_remove(sandbox, &instance->file);
}

/* Gives the guest's end. */
static int create_instance(struct sandbox *sandbox, bool nonblocking)
{
	struct inotify_state *state = inotify_of(sandbox);
	if (state->count >= INOTIFY_MAX_INSTANCES)
		remove_closed_instances(sandbox);
	if (state->count >= INOTIFY_MAX_INSTANCES)
		return -EMFILE;
	struct instance *instance = NEW(struct instance);
	*instance = (struct instance){.sandbox = sandbox,
				      .queue = {sandbox->reactor, &state->queued_bytes, on_closed}};
	AUTO_CLOSE int reader = event_queue_open(&instance->queue);
	if (reader < 0) {
		free(instance);
		return reader;
	}
	LL_PREPEND(state->instances, instance);
	state->count++;
	struct stat st = {0};
	int err = or_errno(fstat(reader, &st)) ?: set_nonblocking(reader, nonblocking);
	instance->file = (struct guest_file){.id = file_id_of(&st), .kind = &instance_kind};
	err = err ?: guest_file_add(sandbox, &instance->file);
	if (err)
		release_instance(&instance->file);
	return err ?: take_fd(&reader);
}

static struct verdict reply_instance(const struct call *call, unsigned flags)
{
	if (flags & ~(IN_NONBLOCK | IN_CLOEXEC))
		return reply_error(-EINVAL);
	const int fd = create_instance(sandbox_of(call), flags & IN_NONBLOCK);
	const int number = fd < 0 ? fd : install_where_reads_trap(call, fd, flags & IN_CLOEXEC);
	if (number < 0)
		return reply_fd(call, fd, flags & IN_CLOEXEC);
	close(fd);
	return reply_result(number);
}

struct verdict sys_inotify_init(struct call *call)
{
	return reply_instance(call, 0);
}

struct verdict sys_inotify_init1(struct call *call)
{
	return reply_instance(call, arg_flags(call, 0));
}

static int find_instance(const struct call *call, struct instance **instance)
{
	struct descriptor descriptor;
	int err = descriptor_find_open(call->task, arg_int(call, 0), &descriptor);
	if (err || !descriptor.file || descriptor.file->kind != &instance_kind)
		return err ?: -EINVAL;
	*instance = CONTAINER_OF(descriptor.file, struct instance, file);
	return 0;
}

static struct verdict read_events(const struct call *call, struct instance *instance)
{
	const long result = event_queue_read(&instance->queue, call, call->args[1], call->args[2]);
	return result == -EAGAIN ? (struct verdict){.kind = VERDICT_PARKED} : reply_result(result);
}

static struct verdict try_to_read(struct call *call)
{
	struct instance *instance = NULL;
	if (find_instance(call, &instance))
		return reply_error(-EBADF);
	const struct verdict verdict = read_events(call, instance);
	return verdict.kind == VERDICT_PARKED && (descriptor_flags(call->task, arg_int(call, 0)) & O_NONBLOCK)
		       ? reply_error(-EAGAIN)
		       : verdict;
}

bool inotify_serve(struct call *call, struct verdict *verdict)
{
	const bool counts = call->number == SYS_ioctl && arg_int(call, 1) == FIONREAD;
	struct instance *instance = NULL;
	if (!(counts || call->number == SYS_read) || !IS_REOPENED_FD(arg_int(call, 0)) ||
	    !inotify_of(sandbox_of(call))->count || find_instance(call, &instance))
		return false;
	CALL_HOOKS(request_begin, sandbox_of(call));
	watch_catch_up(&sandbox_of(call)->vfs);
	if (counts) {
		const int bytes = (int)event_queue_size(&instance->queue);
		*verdict = reply_result(guest_write(call, call->args[2], &bytes, sizeof(bytes)));
		return true;
	}
	/* With room for any event, it is left to wait on the pipe. A shorter read would lose part of one. */
	*verdict = call->args[2] >= MAX_EVENT_BYTES ? read_events(call, instance)
						    : call_try_until_done(call, try_to_read);
	return call->args[2] < MAX_EVENT_BYTES || verdict->kind != VERDICT_PARKED;
}

static int set_watch(struct instance *instance, struct vfs_node *node, uint32_t mask)
{
	struct watcher *existing = watch_find(node, instance);
	if (existing && (mask & IN_MASK_CREATE))
		return -EEXIST;
	if (existing) {
		struct watch *watch = CONTAINER_OF(existing, struct watch, watcher);
		existing->mask = mask | (mask & IN_MASK_ADD ? existing->mask : 0);
		return watch->number;
	}
	if (instance->last_number == INT_MAX)
		return -ENOSPC;
	struct watch *watch = NEW(struct watch);
	*watch = (struct watch){.watcher = {.deliver = deliver, .owner = instance, .mask = mask}};
	int err = watch_add(node, &watch->watcher);
	if (err) {
		free(watch);
		return err;
	}
	watch->number = ++instance->last_number;
	HASH_ADD_INT(instance->watches, number, watch);
	return watch->number;
}

struct verdict sys_inotify_add_watch(struct call *call)
{
	uint32_t mask = arg_flags(call, 2);
	if (!mask || (mask & ~(IN_ALL_EVENTS | ALWAYS_SENT | WATCH_FLAGS | IN_ISDIR)))
		return reply_error(-EINVAL);
	struct instance *instance = NULL;
	int err = find_instance(call, &instance);
	if (err || ((mask & IN_MASK_ADD) && (mask & IN_MASK_CREATE)))
		return reply_error(err ?: -EINVAL);
	struct vfs_node *node;
	err = resolve(call, AT_FDCWD, call->args[1], mask & IN_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0, &node);
	if (err || ((mask & IN_ONLYDIR) && !vfs_is_dir(node)))
		return reply_error(err ?: -ENOTDIR);
	const struct vfs_user user = task_user(call->task);
	return reply_result(vfs_permission(node, &user, R_OK) ?: set_watch(instance, node, mask));
}

struct verdict sys_inotify_rm_watch(struct call *call)
{
	struct instance *instance = NULL;
	int err = find_instance(call, &instance), number = arg_int(call, 1);
	if (err)
		return reply_error(err);
	watch_catch_up(&sandbox_of(call)->vfs);
	struct watch *watch;
	HASH_FIND_INT(instance->watches, &number, watch);
	if (!watch)
		return reply_error(-EINVAL);
	end_watch(instance, watch);
	return reply_result(0);
}

struct part inotify_part = {
	.sandbox_bytes = sizeof(struct inotify_state),
};
