/*
 * POSIX message queues. The guest holds a pipe of two pages, which is empty or full when the queue is, so
 * that it can be polled. A guest that reads or writes the pipe misleads only its own polls.
 */
#include <mqueue.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/rewrite.h"
#include "emulation/core/signals.h"
#include "emulation/ipc/messages.h"
#include "emulation/ipc/objects.h"

#define MAX_QUEUES 64
/* Linux's defaults, which are also its limits. */
#define MAX_MESSAGES 10
#define MAX_MESSAGE_BYTES 8192
#define PRIORITIES 32768
#define PIPE_BYTES (2 * (int)page_bytes())

/* For SIGEV_THREAD, libc gives a netlink socket, and a cookie whose last byte is to say what has happened. */
#define COOKIE_BYTES 32
enum outcome {
	WOKEN_UP = 1,
	REMOVED,
};

struct notice {
	pid_t process; /* or 0 */
	int fd;        /* closing it ends the request */
	struct sigevent event;
	struct file_id socket;
	uint8_t cookie[COOKIE_BYTES];
};

/* It lasts while it has a name or a record. */
struct named_queue {
	struct guest_file file;
	bool has_record;
	char *name; /* NULL once unlinked */
	int pipe;
	struct ipc_perm permissions;
	struct mq_attr attributes;
	struct message_list list;
	struct notice notice;
	UT_hash_handle hh;
};

static void free_if_unused(struct named_queue *queue)
{
	if (queue->name || queue->has_record)
		return;
	ipc_of(queue->list.sandbox)->queue_count--;
	message_list_clear(&queue->list);
	close_fd(&queue->pipe);
	free(queue);
}

static void drop_name(struct named_queue *queue)
{
	free(TAKE(queue->name));
	free_if_unused(queue);
}

static void drop_record(struct guest_file *file)
{
	struct named_queue *queue = CONTAINER_OF(file, struct named_queue, file);
	queue->has_record = false;
	queue->notice.process = 0;
	free_if_unused(queue);
}

static const struct guest_file_kind queue_kind = {.release = drop_record, .is_costly = true};

void named_queues_destroy(struct ipc *ipc)
{
	HASH_FREE_ALL(ipc->queues, drop_name);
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

static int open_pipe(struct file_id *id)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return -ENFILE;
	AUTO_CLOSE int reader = ends[0], writer = ends[1];
	struct stat st;
	if (fcntl(reader, F_SETPIPE_SZ, PIPE_BYTES) < 0 || fstat(reader, &st))
		return -ENOMEM;
	*id = file_id_of(&st);
	return reopen_fd(reader, O_RDWR | O_NONBLOCK);
}

static int check_attributes(const struct mq_attr *attributes)
{
	const bool fits = attributes->mq_maxmsg > 0 && attributes->mq_maxmsg <= MAX_MESSAGES &&
			  attributes->mq_msgsize > 0 && attributes->mq_msgsize <= MAX_MESSAGE_BYTES;
	return fits ? 0 : -EINVAL;
}

static int create_queue(const struct call *call, const char *name, struct mq_attr attributes,
			struct named_queue **queue)
{
	struct ipc *ipc = ipc_of(sandbox_of(call));
	int err = task_has_free_descriptor(call->task) ? check_attributes(&attributes) : -EMFILE;
	if (!err && ipc->queue_count >= MAX_QUEUES)
		guest_files_collect_all(sandbox_of(call));
	struct file_id id;
	const int pipe = err ?: ipc->queue_count < MAX_QUEUES ? open_pipe(&id) : -ENOSPC;
	if (pipe < 0)
		return pipe;
	const uid_t uid = call->task->credentials->uid.fs;
	const gid_t gid = call->task->credentials->gid.fs;
	mode_t mode = arg_flags(call, 2) & 0777 & ~call->task->fs->umask;
	*queue = NEW(struct named_queue);
	**queue = (struct named_queue){
		.file = {.id = id, .kind = &queue_kind},
		.name = xstrdup(name),
		.pipe = pipe,
		.permissions = {.uid = uid, .gid = gid, .cuid = uid, .cgid = gid, .mode = mode},
		.attributes = {.mq_maxmsg = attributes.mq_maxmsg, .mq_msgsize = attributes.mq_msgsize},
		.list.sandbox = sandbox_of(call),
	};
	HASH_ADD_STR(ipc->queues, name, *queue);
	ipc->queue_count++;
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
	struct mq_attr attributes = {.mq_maxmsg = MAX_MESSAGES, .mq_msgsize = MAX_MESSAGE_BYTES};
	const int flags = arg_int(call, 1);
	int err = call->args[3] ? guest_read(call, call->args[3], &attributes, sizeof(attributes)) : 0;
	err = err ?: find_queue(call, name, &queue);
	if (!err && queue)
		err = may_open(call, queue, flags);
	else if (!err)
		err = flags & O_CREAT ? create_queue(call, name, attributes, &queue) : -ENOENT;
	if (!err && !queue->has_record) {
		err = guest_file_add(sandbox_of(call), &queue->file);
		queue->has_record = !err;
	}
	if (!err)
		queue->file.sighting.misses = 0;
	return reply_fd(call, err ?: reopen_fd(queue->pipe, flags & (O_ACCMODE | O_NONBLOCK)), true);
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
	HASH_DEL(ipc_of(sandbox_of(call))->queues, queue);
	drop_name(queue);
	return reply_result(0);
}

/* Gives the descriptor's flags. `unfit_mode` is the access mode that will not do, or -1. */
static int find_open_queue(const struct call *call, int unfit_mode, struct named_queue **queue)
{
	struct descriptor descriptor;
	if (descriptor_find(call->task, arg_int(call, 0), &descriptor) || !descriptor.file ||
	    descriptor.file->kind != &queue_kind)
		return -EBADF;
	*queue = CONTAINER_OF(descriptor.file, struct named_queue, file);
	const int flags = descriptor_flags(call->task, arg_int(call, 0));
	return flags >= 0 && (flags & O_ACCMODE) == unfit_mode ? -EBADF : flags;
}

static bool is_full(const struct named_queue *queue)
{
	return queue->list.count >= (size_t)queue->attributes.mq_maxmsg;
}

static int show_in_pipe(const struct named_queue *queue)
{
	const int wanted = is_full(queue) ? PIPE_BYTES : queue->list.count ? PIPE_BYTES / 2 : 0;
	int held = 0;
	ioctl(queue->pipe, FIONREAD, &held);
	if (held == wanted)
		return 0;
	AUTO_FREE char *zeros = xalloc(PIPE_BYTES);
	return or_errno(held > wanted ? read(queue->pipe, zeros, MIN(held - wanted, PIPE_BYTES))
				      : write(queue->pipe, zeros, wanted - held));
}

static int read_deadline(const struct call *call, struct timespec *deadline)
{
	*deadline = (struct timespec){0};
	const int err = call->args[4] ? guest_read(call, call->args[4], deadline, sizeof(*deadline)) : 0;
	return err
		       ?: deadline->tv_sec < 0 || deadline->tv_nsec < 0 || deadline->tv_nsec >= NS_PER_SECOND
			  ? -EINVAL
			  : 0;
}

static struct verdict wait_or_fail(const struct call *call, int flags, struct timespec deadline)
{
	struct timespec now;
	if (flags & O_NONBLOCK)
		return reply_error(-EAGAIN);
	if (!call->args[4])
		return (struct verdict){.kind = VERDICT_PARKED};
	CALL_HOOKS(time_to_host, sandbox_of(call), &deadline);
	clock_gettime(CLOCK_REALTIME, &now);
	return time_before(now, deadline) ? (struct verdict){.kind = VERDICT_PARKED}
					  : reply_error(-ETIMEDOUT);
}

static struct verdict try_send(struct call *call)
{
	struct named_queue *queue;
	const unsigned priority = arg_flags(call, 3);
	struct timespec deadline;
	int err = read_deadline(call, &deadline);
	if (err || priority >= PRIORITIES)
		return reply_error(err ?: -EINVAL);
	const int flags = find_open_queue(call, O_RDONLY, &queue);
	if (flags < 0 || call->args[2] > (uint64_t)queue->attributes.mq_msgsize)
		return reply_error(flags < 0 ? flags : -EMSGSIZE);
	if (is_full(queue))
		return wait_or_fail(call, flags, deadline);
	struct queued_message *next = queue->list.first;
	while (next && next->rank >= priority)
		next = next->next;
	err = message_add(call, &queue->list, next, priority, call->args[1], call->args[2]);
	show_in_pipe(queue);
	return reply_result(err);
}

static void end_notice(struct named_queue *queue, enum outcome outcome)
{
	struct notice *notice = &queue->notice;
	notice->cookie[COOKIE_BYTES - 1] = outcome;
	if (notice->process && notice->event.sigev_notify == SIGEV_THREAD)
		THE_HOOK(netlink_notice, queue->list.sandbox, notice->socket, notice->cookie, COOKIE_BYTES);
	notice->process = 0;
}

/* The process that is to be told, or NULL. No close is seen, so it is looked for here. */
static struct process *notified_process(struct named_queue *queue)
{
	struct process *process = process_find(queue->list.sandbox, queue->notice.process);
	struct task *task = process ? process_any_task(process) : NULL;
	struct descriptor descriptor;
	if (task && !descriptor_find(task, queue->notice.fd, &descriptor) && descriptor.file == &queue->file)
		return process;
	end_notice(queue, REMOVED);
	return NULL;
}

static void notify(const struct call *call, struct named_queue *queue)
{
	struct process *process = notified_process(queue);
	const struct sigevent *event = &queue->notice.event;
	end_notice(queue, WOKEN_UP);
	if (!process || event->sigev_notify != SIGEV_SIGNAL)
		return;
	siginfo_t info = queued_info(sandbox_of(call), event->sigev_signo, call->task->process->pid, 0);
	info.si_code = SI_MESGQ;
	info.si_value = event->sigev_value;
	queue_signal(process, 0, &info);
}

struct verdict sys_mq_timedsend(struct call *call)
{
	struct named_queue *queue = NULL;
	const bool was_empty = find_open_queue(call, O_RDONLY, &queue) >= 0 && !queue->list.count;
	const struct verdict verdict = messages_try(call, try_send, false);
	/* A receiver that was waiting has taken the message by now. */
	if (was_empty && queue->list.count && queue->notice.process)
		notify(call, queue);
	return verdict;
}

static struct verdict try_receive(struct call *call)
{
	struct named_queue *queue;
	struct timespec deadline;
	int err = read_deadline(call, &deadline);
	if (err)
		return reply_error(err);
	const int flags = find_open_queue(call, O_WRONLY, &queue);
	if (flags < 0 || call->args[2] < (uint64_t)queue->attributes.mq_msgsize)
		return reply_error(flags < 0 ? flags : -EMSGSIZE);
	struct queued_message *message = queue->list.first;
	if (!message)
		return wait_or_fail(call, flags, deadline);
	const size_t size = message->size;
	err = call->args[3] ? guest_write(call, call->args[3], &(unsigned){message->rank}, sizeof(unsigned))
			    : 0;
	err = err ?: size ? guest_write(call, call->args[1], message->text, size) : 0;
	if (err)
		return reply_error(err);
	message_remove(&queue->list, message);
	show_in_pipe(queue);
	return reply_result((long)size);
}

struct verdict sys_mq_timedreceive(struct call *call)
{
	return messages_try(call, try_receive, false);
}

static int read_notice(const struct call *call, struct notice *notice)
{
	const struct sigevent *event = &notice->event;
	struct descriptor socket;
	int err = guest_read(call, call->args[1], &notice->event, sizeof(*event));
	if (err || event->sigev_notify == SIGEV_NONE)
		return err;
	if (event->sigev_notify != SIGEV_THREAD)
		return event->sigev_notify == SIGEV_SIGNAL && (unsigned)event->sigev_signo < NSIG ? 0
												  : -EINVAL;
	err = guest_read(call, (uintptr_t)event->sigev_value.sival_ptr, notice->cookie, COOKIE_BYTES)
		      ?: descriptor_find(call->task, event->sigev_signo, &socket);
	if (err)
		return err;
	notice->socket = file_id_of(&socket.host);
	return THE_HOOK(netlink_notice, sandbox_of(call), notice->socket, NULL, 0);
}

struct verdict sys_mq_notify(struct call *call)
{
	struct named_queue *queue;
	struct notice notice = {.process = call->task->process->pid, .fd = arg_int(call, 0)};
	const int err = call->args[1] ? read_notice(call, &notice) : 0;
	if (err)
		return reply_error(err);
	const int flags = find_open_queue(call, -1, &queue);
	if (flags < 0)
		return reply_error(flags);
	const struct process *holder = notified_process(queue);
	if (call->args[1] && holder)
		return reply_error(-EBUSY);
	if (call->args[1])
		queue->notice = notice;
	else if (holder == call->task->process)
		end_notice(queue, REMOVED);
	return reply_result(0);
}

/* All that can be set is O_NONBLOCK, which any descriptor may be given. */
struct verdict sys_mq_getsetattr(struct call *call)
{
	struct named_queue *queue;
	struct mq_attr wanted = {0};
	int err = call->args[1] ? guest_read(call, call->args[1], &wanted, sizeof(wanted)) : 0;
	if (err || (wanted.mq_flags & ~O_NONBLOCK))
		return reply_error(err ?: -EINVAL);
	const int flags = find_open_queue(call, -1, &queue);
	if (flags < 0)
		return reply_error(flags);
	queue->attributes.mq_flags = flags & O_NONBLOCK;
	queue->attributes.mq_curmsgs = (long)queue->list.count;
	err = call->args[2] ? guest_write(call, call->args[2], &queue->attributes, sizeof(queue->attributes))
			    : 0;
	if (err || !call->args[1])
		return reply_result(err);
	return reply_as(call, SYS_fcntl, (uint64_t[6]){call->args[0], F_SETFL, wanted.mq_flags});
}
