#include "emulation/ipc/helper.h"

#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/broker.h"

/* It has no padding, so none of our stack is sent. */
struct order {
	enum {
		ORDER_CREATE,
		ORDER_REMOVE,
		ORDER_SET,
	} action;
	unsigned kind;
	int id;
	int flags;
	size_t size;
};

struct ledger {
	int ids[MAX_OBJECTS_OF_A_KIND];
	size_t count;
};

static int remove_object(unsigned kind, int id)
{
	if (kind == KIND_MEMORY)
		return or_errno(shmctl(id, IPC_RMID, NULL));
	return or_errno(kind == KIND_SEMAPHORES ? semctl(id, 0, IPC_RMID) : msgctl(id, IPC_RMID, NULL));
}

static int create_object(const struct order *order)
{
	int flags = IPC_CREAT | S_IRWXU | order->flags;
	if (order->kind == KIND_MEMORY)
		return or_errno(shmget(IPC_PRIVATE, order->size, flags));
	return or_errno(order->kind == KIND_SEMAPHORES ? semget(IPC_PRIVATE, (int)order->size, flags)
						       : msgget(IPC_PRIVATE, flags));
}

/* Only a queue's size changes, and each kind's time of change. */
static int set_object(const struct order *order)
{
	struct shmid_ds segment;
	struct semid_ds set;
	struct msqid_ds queue;
	if (order->kind == KIND_MEMORY)
		return or_errno(shmctl(order->id, IPC_STAT, &segment))
			       ?: or_errno(shmctl(order->id, IPC_SET, &segment));
	if (order->kind == KIND_SEMAPHORES)
		return or_errno(semctl(order->id, 0, IPC_STAT, &set))
			       ?: or_errno(semctl(order->id, 0, IPC_SET, &set));
	const int err =
		order->kind == KIND_MESSAGES ? or_errno(msgctl(order->id, IPC_STAT, &queue)) : -EINVAL;
	queue.msg_qbytes = order->size;
	return err ?: or_errno(msgctl(order->id, IPC_SET, &queue));
}

static int carry_out(const struct order *order, struct ledger *ledger)
{
	if (order->action == ORDER_CREATE) {
		int id = ledger->count < MAX_OBJECTS_OF_A_KIND ? create_object(order) : -ENOSPC;
		if (id >= 0)
			ledger->ids[ledger->count++] = id;
		return id;
	}
	for (size_t i = 0; i < ledger->count; i++) {
		if (ledger->ids[i] != order->id)
			continue;
		if (order->action == ORDER_SET)
			return set_object(order);
		ledger->ids[i] = ledger->ids[--ledger->count];
		return remove_object(order->kind, order->id);
	}
	return -EINVAL;
}

static void serve(int socket)
{
	helper_drop_capabilities();
	static struct ledger ledgers[KIND_COUNT];
	struct order order;
	while (recv(socket, &order, sizeof(order), 0) == sizeof(order) && order.kind < KIND_COUNT) {
		int result = carry_out(&order, &ledgers[order.kind]);
		/* The supervisor is waiting, so it must get an answer or see us go. */
		if (helper_answer(socket, result, -1))
			break;
	}
	for (enum ipc_kind kind = 0; kind < KIND_COUNT; kind++)
		for (size_t i = 0; i < ledgers[kind].count; i++)
			remove_object(kind, ledgers[kind].ids[i]);
}

int ipc_helper_fork(struct helper *helper)
{
	return helper_start(helper, "trapbox-ipc", serve);
}

static int start(struct helper *helper)
{
	return helper->pid          ? 0
	       : broker_is_in_use() ? broker_start_helper(helper, BROKER_IPC_HELPER)
				    : ipc_helper_fork(helper);
}

/* EPIPE if someone has killed it. */
static int ask(const struct helper *helper, const struct order *order)
{
	int result;
	const struct iovec bytes = {(void *)order, sizeof(*order)};
	const int err =
		helper_ask(helper, (struct helper_message){.parts = &bytes, .part_count = 1}, &result, NULL);
	return err ?: result;
}

static int create(struct helper *helper, const struct order *order)
{
	if (start(helper))
		return -ENOMEM;
	int id = ask(helper, order);
	return id == -EPIPE ? -ENOSPC : id;
}

int ipc_helper_create(struct helper *helper, enum ipc_kind kind, size_t size, int flags)
{
	return create(helper, &(struct order){ORDER_CREATE, kind, .flags = flags, .size = size});
}

void ipc_helper_remove(const struct helper *helper, enum ipc_kind kind, int id)
{
	ask(helper, &(struct order){ORDER_REMOVE, kind, .id = id});
}

int ipc_helper_set(const struct helper *helper, enum ipc_kind kind, int id, size_t queue_bytes)
{
	const int err = ask(helper, &(struct order){ORDER_SET, kind, id, .size = queue_bytes});
	return err == -EPIPE ? -EPERM : err;
}
