/* Sending and receiving on System V message queues. */
#include <sys/msg.h>
#include <time.h>

#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/ipc/messages.h"
#include "emulation/ipc/objects.h"

/* Linux's defaults, for a host that does not tell. */
#define USUAL_MESSAGE_BYTES 8192
#define USUAL_QUEUE_BYTES 16384

/* Made at the first use of its object. */
struct sysv_queue {
	int id;
	struct message_list list;
	size_t capacity, largest_message;
	pid_t last_sender, last_receiver;
	time_t sent, received;
	UT_hash_handle hh;
};

static struct sysv_queue *queue_if_any(const struct sandbox *sandbox, int id)
{
	struct sysv_queue *queue;
	HASH_FIND_INT(messages_of(sandbox)->sysv_queues, &id, queue);
	return queue;
}

static struct sysv_queue *queue_with_id(struct sandbox *sandbox, int id)
{
	struct sysv_queue *queue = queue_if_any(sandbox, id);
	if (queue)
		return queue;
	struct msginfo limits = {.msgmax = USUAL_MESSAGE_BYTES, .msgmnb = USUAL_QUEUE_BYTES};
	msgctl(0, IPC_INFO, (void *)&limits);
	queue = NEW(struct sysv_queue);
	*queue = (struct sysv_queue){.id = id,
				     .list.sandbox = sandbox,
				     .capacity = limits.msgmnb,
				     .largest_message = limits.msgmax};
	HASH_ADD_INT(messages_of(sandbox)->sysv_queues, id, queue);
	return queue;
}

void sysv_queue_amend_status(struct sandbox *sandbox, int id, struct msqid_ds *status)
{
	const struct sysv_queue *queue = queue_with_id(sandbox, id);
	status->msg_qnum = queue->list.count;
	status->__msg_cbytes = queue->list.bytes;
	status->msg_lspid = queue->last_sender;
	status->msg_lrpid = queue->last_receiver;
	status->msg_stime = queue->sent;
	status->msg_rtime = queue->received;
}

void sysv_queue_set_capacity(struct sandbox *sandbox, int id, size_t capacity)
{
	queue_with_id(sandbox, id)->capacity = capacity;
	messages_wake(sandbox);
}

static void free_queue(struct sysv_queue *queue)
{
	message_list_clear(&queue->list);
	free(queue);
}

void sysv_queue_drop(struct sandbox *sandbox, int id)
{
	struct sysv_queue *queue = queue_if_any(sandbox, id);
	if (!queue)
		return;
	HASH_DEL(messages_of(sandbox)->sysv_queues, queue);
	free_queue(queue);
	messages_wake(sandbox);
}

static int find_queue(const struct call *call, int mask, struct sysv_queue **queue)
{
	struct ipc_object *object;
	int err = ipc_find(call->task, KIND_MESSAGES, arg_int(call, 0), mask, &object);
	if (!err)
		*queue = queue_with_id(sandbox_of(call), object->id);
	return err == -EINVAL && call->task->parked ? -EIDRM : err;
}

static struct verdict wait_or_fail(int flags, int err)
{
	return flags & IPC_NOWAIT ? reply_error(err) : (struct verdict){.kind = VERDICT_PARKED};
}

static struct verdict try_send(struct call *call)
{
	struct sysv_queue *queue;
	const size_t size = call->args[2];
	long type;
	int err = guest_read(call, call->args[1], &type, sizeof(type)) ?: find_queue(call, W_OK, &queue);
	if (err || type < 1 || size > queue->largest_message)
		return reply_error(err ?: -EINVAL);
	if (queue->list.bytes + size > queue->capacity || queue->list.count >= queue->capacity)
		return wait_or_fail(arg_int(call, 3), -EAGAIN);
	err = message_add(call, &queue->list, NULL, type, call->args[1] + sizeof(type), size);
	if (!err) {
		queue->last_sender = call->task->process->pid;
		queue->sent = time(NULL);
	}
	return reply_result(err);
}

struct verdict sys_msgsnd(struct call *call)
{
	return messages_try(call, try_send, true);
}

/* A negative type asks for the lowest, up to that one. */
static struct queued_message *choose(const struct sysv_queue *queue, long type, bool is_excepted)
{
	struct queued_message *lowest = NULL;
	for (struct queued_message *each = queue->list.first; each; each = each->next) {
		if (!type || (type > 0 && (each->rank == type) != is_excepted))
			return each;
		if (type < 0 && -each->rank >= type && (!lowest || each->rank < lowest->rank))
			lowest = each;
	}
	return lowest;
}

static struct verdict try_receive(struct call *call)
{
	struct sysv_queue *queue;
	const int flags = arg_int(call, 4);
	int err = (long)call->args[2] < 0 ? -EINVAL
		  : flags & MSG_COPY      ? -ENOSYS
					  : find_queue(call, R_OK, &queue);
	if (err)
		return reply_error(err);
	struct queued_message *message = choose(queue, (long)call->args[3], flags & MSG_EXCEPT);
	if (!message)
		return wait_or_fail(flags, -ENOMSG);
	const size_t size = MIN(message->size, call->args[2]);
	if (size < message->size && !(flags & MSG_NOERROR))
		return reply_error(-E2BIG);
	err = guest_write(call, call->args[1], &message->rank, sizeof(long));
	err = err ?: size ? guest_write(call, call->args[1] + sizeof(long), message->text, size) : 0;
	/* The caller may have been killed while it waited, so the message stays for another. */
	if (err)
		return reply_error(err);
	message_remove(&queue->list, message);
	queue->last_receiver = call->task->process->pid;
	queue->received = time(NULL);
	return reply_result((long)size);
}

struct verdict sys_msgrcv(struct call *call)
{
	return messages_try(call, try_receive, true);
}

static uint64_t held_bytes(const struct sandbox *sandbox)
{
	return messages_of(sandbox)->held_bytes;
}

static void destroy(struct sandbox *sandbox)
{
	HASH_FREE_ALL(messages_of(sandbox)->sysv_queues, free_queue);
}

struct part messages_part = {
	.sandbox_bytes = sizeof(struct messages),
	.hooks.guest_memory = held_bytes,
	.hooks.sandbox_destroy = destroy,
};
