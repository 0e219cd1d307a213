/*
 * The guest's descriptor is the reading end of a pipe in packet mode, so a read gives whole events. What the
 * pipe has no room for waits in a backlog. The pipe also tells when the guest has closed its last copy.
 */
#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/paths.h"
#include "vfs/core/watch.h"

#define MAX_INSTANCES 128
#define MAX_BACKLOG_BYTES (1 << 20)
/* The buffer that inotify(7) says is enough for any event. A read drops what it leaves of a packet. */
#define MAX_PACKET_BYTES (sizeof(struct inotify_event) + NAME_MAX + 1)
#define WATCH_FLAGS (IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK | IN_MASK_CREATE | IN_MASK_ADD | IN_ONESHOT)
#define ALWAYS_SENT (IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED)

union event {
	struct inotify_event header;
	char bytes[MAX_PACKET_BYTES];
};

struct watch {
	struct watcher watcher;
	int number;
	uint32_t mask;
	UT_hash_handle hh;
};

struct instance {
	struct guest_file file;
	struct sandbox *sandbox;
	struct io_op pipe;
	struct watch *watches;
	int last_number;
	struct buffer backlog;
	union event newest;
	struct instance *next;
};

struct inotify_state {
	struct instance *instances;
	size_t count;
};

SANDBOX_STATE(inotify_of, inotify_state, inotify_part)

static size_t event_size(const void *event)
{
	return sizeof(struct inotify_event) + ((const struct inotify_event *)event)->len;
}

static void flush(struct instance *instance)
{
	struct buffer *backlog = &instance->backlog;
	size_t sent = 0;
	while (sent < backlog->length) {
		const char *packet = backlog->data + sent;
		size_t size = 0;
		while (sent + size < backlog->length && size + event_size(packet + size) <= MAX_PACKET_BYTES)
			size += event_size(packet + size);
		if (write(instance->pipe.fd, packet, size) < 0)
			break;
		sent += size;
	}
	if (sent)
		buffer_drop_front(backlog, sent);
}

/* With no events asked for, the poll ends only when the guest has closed its end. */
static void await_pipe(struct instance *instance)
{
	unsigned events = instance->backlog.length ? POLLOUT : 0;
	if (instance->pipe.state != IO_IDLE && instance->pipe.events == events)
		return;
	reactor_cancel(instance->sandbox->reactor, &instance->pipe);
	instance->pipe.events = events;
	reactor_start(instance->sandbox->reactor, &instance->pipe);
}

static void on_pipe_ready(struct io_op *op, int result)
{
	struct instance *instance = CONTAINER_OF(op, struct instance, pipe);
	if (result < 0 || (result & POLLERR)) {
		guest_file_remove(instance->sandbox, &instance->file);
		return;
	}
	flush(instance);
	await_pipe(instance);
}

static bool has_unread_events(const struct instance *instance)
{
	int bytes = 0;
	return instance->backlog.length || (ioctl(instance->pipe.fd, FIONREAD, &bytes) == 0 && bytes);
}

static void send_event(struct instance *instance, int number, uint32_t mask, uint32_t cookie,
		       const char *name)
{
	union event event = {.bytes = {0}};
	if ((mask & IN_Q_OVERFLOW) || instance->backlog.length >= MAX_BACKLOG_BYTES) {
		event.header = (struct inotify_event){.wd = -1, .mask = IN_Q_OVERFLOW};
	} else {
		size_t length = strnlen(name, NAME_MAX);
		event.header = (struct inotify_event){.wd = number, .mask = mask, .cookie = cookie};
		event.header.len = length ? roundup(length + 1, sizeof(event.header)) : 0;
		memcpy(event.bytes + sizeof(event.header), name, length);
	}
	/* As on Linux, an event merges with the one before if that is the same and still unread. */
	if (memcmp(event.bytes, instance->newest.bytes, event_size(&event)) == 0 &&
	    has_unread_events(instance))
		return;
	instance->newest = event;
	bool pipe_was_full = instance->backlog.length;
	buffer_add(&instance->backlog, &event, event_size(&event));
	if (!pipe_was_full)
		flush(instance);
	await_pipe(instance);
}

static void free_watch(struct watch *watch)
{
	watch_remove(&watch->watcher);
	free(watch);
}

static void end_watch(struct instance *instance, struct watch *watch)
{
	send_event(instance, watch->number, IN_IGNORED, 0, "");
	HASH_DEL(instance->watches, watch);
	free_watch(watch);
}

static void deliver(struct watcher *watcher, uint32_t mask, uint32_t cookie, const char *name)
{
	struct watch *watch = CONTAINER_OF(watcher, struct watch, watcher);
	bool wanted = mask & watch->mask & IN_ALL_EVENTS;
	if (wanted || (mask & (IN_UNMOUNT | IN_Q_OVERFLOW)))
		send_event(watcher->owner, watch->number, mask, cookie, name);
	if ((mask & IN_IGNORED) || (wanted && (watch->mask & IN_ONESHOT)))
		end_watch(watcher->owner, watch);
}

static void release_instance(struct guest_file *file)
{
	struct instance *instance = CONTAINER_OF(file, struct instance, file);
	struct inotify_state *state = inotify_of(instance->sandbox);
	HASH_FREE_ALL(instance->watches, free_watch);
	reactor_cancel(instance->sandbox->reactor, &instance->pipe);
	close(instance->pipe.fd);
	buffer_free(&instance->backlog);
	LL_DELETE(state->instances, instance);
	state->count--;
	free(instance);
}

static const struct guest_file_kind instance_kind = {
	.release = release_instance,
	.link_text = "anon_inode:inotify",
	.never_expires = true,
};

static void remove_closed_instances(struct sandbox *sandbox)
{
	struct instance *instance, *next;
	LL_FOREACH_SAFE(inotify_of(sandbox)->instances, instance, next)
		if (poll(&(struct pollfd){.fd = instance->pipe.fd}, 1, 0) > 0)
			guest_file_remove(sandbox, &instance->file);
}

/* Gives the guest's end. */
static int create_instance(struct sandbox *sandbox, bool nonblocking)
{
	struct inotify_state *state = inotify_of(sandbox);
	if (state->count >= MAX_INSTANCES)
		remove_closed_instances(sandbox);
	if (state->count >= MAX_INSTANCES)
		return -EMFILE;
	int ends[2];
	/* gVisor has no packet mode, and without it a read could tear an event. */
	if (pipe2(ends, O_DIRECT | O_NONBLOCK | O_CLOEXEC))
		return errno == EINVAL ? -ENOSYS : or_errno(-1);
	AUTO_CLOSE int reader = ends[0];
	struct instance *instance = NEW(struct instance);
	instance->sandbox = sandbox;
	instance->pipe = (struct io_op){.kind = IO_POLL, .fd = ends[1], .done = on_pipe_ready};
	LL_PREPEND(state->instances, instance);
	state->count++;
	struct stat st = {0};
	int err = or_errno(fstat(reader, &st)) ?: set_nonblocking(reader, nonblocking);
	instance->file = (struct guest_file){.id = file_id_of(&st), .kind = &instance_kind};
	err = err ?: guest_file_add(sandbox, &instance->file);
	if (err) {
		release_instance(&instance->file);
		return err;
	}
	await_pipe(instance);
	return take_fd(&reader);
}

struct verdict sys_inotify_init(struct call *call)
{
	return reply_fd(call, create_instance(sandbox_of(call), false), false);
}

struct verdict sys_inotify_init1(struct call *call)
{
	unsigned flags = arg_flags(call, 0);
	if (flags & ~(IN_NONBLOCK | IN_CLOEXEC))
		return reply_error(-EINVAL);
	return reply_fd(call, create_instance(sandbox_of(call), flags & IN_NONBLOCK), flags & IN_CLOEXEC);
}

static int find_instance(const struct call *call, struct instance **instance)
{
	struct descriptor descriptor;
	int err = descriptor_find(call->task, arg_int(call, 0), &descriptor);
	if (err || !descriptor.file || descriptor.file->kind != &instance_kind)
		return err ?: -EINVAL;
	*instance = CONTAINER_OF(descriptor.file, struct instance, file);
	return 0;
}

static int set_watch(struct instance *instance, struct vfs_node *node, uint32_t mask)
{
	struct watcher *existing = watch_find(node, instance);
	if (existing && (mask & IN_MASK_CREATE))
		return -EEXIST;
	if (existing) {
		struct watch *watch = CONTAINER_OF(existing, struct watch, watcher);
		watch->mask = mask | (mask & IN_MASK_ADD ? watch->mask : 0);
		return watch->number;
	}
	if (instance->last_number == INT_MAX)
		return -ENOSPC;
	struct watch *watch = NEW(struct watch);
	*watch = (struct watch){.watcher = {.deliver = deliver, .owner = instance}, .mask = mask};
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
