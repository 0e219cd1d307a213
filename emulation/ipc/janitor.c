#include "emulation/ipc/janitor.h"

#include <signal.h>
#include <sys/capability.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/files.h"

/* The id of a POSIX queue is the janitor's descriptor of it. */
#define KIND_POSIX_QUEUE KIND_COUNT
#define LEDGER_COUNT (KIND_COUNT + 1)

/* It has no padding, so none of our stack is sent. */
struct order {
	enum {
		ORDER_CREATE,
		ORDER_REMOVE,
		ORDER_OPEN,
	} action;
	unsigned kind;
	int id;
	int flags;
	size_t size;
	long messages; /* 0 for a POSIX queue of the default size */
};

union one_descriptor {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

struct ledger {
	int ids[MAX_OBJECTS_OF_A_KIND];
	size_t count;
};

static int remove_object(unsigned kind, int id)
{
	if (kind == KIND_POSIX_QUEUE)
		return or_errno(close(id));
	if (kind == KIND_MEMORY)
		return or_errno(shmctl(id, IPC_RMID, NULL));
	return or_errno(kind == KIND_SEMAPHORES ? semctl(id, 0, IPC_RMID) : msgctl(id, IPC_RMID, NULL));
}

static int create_queue(const struct order *order)
{
	struct mq_attr attributes = {.mq_maxmsg = order->messages, .mq_msgsize = (long)order->size};
	uint64_t random;
	if (getrandom(&random, sizeof(random), 0) < 0)
		return or_errno(-1);
	const struct short_text name = short_printf("/trapbox-%016lx", random);
	int fd = or_errno(
		mq_open(name.text, O_RDWR | O_CREAT | O_EXCL, 0600, order->messages ? &attributes : NULL));
	if (fd >= 0)
		mq_unlink(name.text);
	return fd;
}

static int create_object(const struct order *order)
{
	if (order->kind == KIND_POSIX_QUEUE)
		return create_queue(order);
	int flags = IPC_CREAT | S_IRWXU | order->flags;
	if (order->kind == KIND_MEMORY)
		return or_errno(shmget(IPC_PRIVATE, order->size, flags));
	return or_errno(order->kind == KIND_SEMAPHORES ? semget(IPC_PRIVATE, (int)order->size, flags)
						       : msgget(IPC_PRIVATE, flags));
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
		if (order->action == ORDER_OPEN)
			return order->kind == KIND_POSIX_QUEUE
				       ? reopen_fd(order->id, order->flags & (O_ACCMODE | O_NONBLOCK))
				       : -EINVAL;
		ledger->ids[i] = ledger->ids[--ledger->count];
		return remove_object(order->kind, order->id);
	}
	return -EINVAL;
}

/*
 * Whatever ends the supervisor, even a signal to its whole group, must spare us; and nobody must wait for us.
 */
static void detach(int socket)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "trapbox-janitor");
	dup2(socket, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
}

static bool drop_capabilities(void)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
	return capset(&header, none) == 0;
}

static void answer(int result, int fd)
{
	union one_descriptor control = {.header = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}};
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	struct msghdr message = {.msg_iov = &(struct iovec){&result, sizeof(result)},
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = fd < 0 ? 0 : sizeof(control)};
	/* The supervisor is waiting, so it must get an answer or see us go. */
	if (sendmsg(STDIN_FILENO, &message, MSG_NOSIGNAL) < 0)
		shutdown(STDIN_FILENO, SHUT_RDWR);
}

static _Noreturn void serve(int socket)
{
	detach(socket);
	if (!drop_capabilities())
		_exit(EXIT_TRAPBOX_ERROR);
	static struct ledger ledgers[LEDGER_COUNT];
	struct order order;
	while (recv(STDIN_FILENO, &order, sizeof(order), 0) == sizeof(order) && order.kind < LEDGER_COUNT) {
		int result = carry_out(&order, &ledgers[order.kind]);
		AUTO_CLOSE int opened = order.action == ORDER_OPEN ? result : -1;
		answer(result, opened);
	}
	for (enum ipc_kind kind = 0; kind < KIND_COUNT; kind++)
		for (size_t i = 0; i < ledgers[kind].count; i++)
			remove_object(kind, ledgers[kind].ids[i]);
	_exit(0);
}

int janitor_hire(struct janitor *janitor)
{
	if (janitor->pid)
		return 0;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return or_errno(-1);
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	pid_t pid = or_errno(fork());
	if (pid < 0)
		return pid;
	if (pid == 0)
		serve(theirs);
	*janitor = (struct janitor){pid, take_fd(&ours)};
	return 0;
}

/* EPIPE if someone has killed it. */
static int ask(const struct janitor *janitor, const struct order *order)
{
	int result;
	union one_descriptor control = {0};
	struct msghdr message = {.msg_iov = &(struct iovec){&result, sizeof(result)},
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control)};
	if (TEMP_FAILURE_RETRY(send(janitor->socket, order, sizeof(*order), MSG_NOSIGNAL)) < 0)
		return -EPIPE;
	if (TEMP_FAILURE_RETRY(recvmsg(janitor->socket, &message, MSG_CMSG_CLOEXEC)) != sizeof(result)) {
		/* Or the answer would be taken for that of the next order. */
		shutdown(janitor->socket, SHUT_RDWR);
		return -EPIPE;
	}
	if (result < 0 || order->action != ORDER_OPEN)
		return result;
	if (message.msg_flags & MSG_CTRUNC)
		return -ENFILE;
	memcpy(&result, CMSG_DATA(&control.header), sizeof(result));
	return result;
}

static int create(struct janitor *janitor, const struct order *order)
{
	if (janitor_hire(janitor))
		return -ENOMEM;
	int id = ask(janitor, order);
	return id == -EPIPE ? -ENOSPC : id;
}

int janitor_create(struct janitor *janitor, enum ipc_kind kind, size_t size, int flags)
{
	return create(janitor, &(struct order){ORDER_CREATE, kind, .flags = flags, .size = size});
}

void janitor_remove(const struct janitor *janitor, enum ipc_kind kind, int id)
{
	if (ask(janitor, &(struct order){ORDER_REMOVE, kind, .id = id}) == -EPIPE)
		remove_object(kind, id);
}

int janitor_create_queue(struct janitor *janitor, const struct mq_attr *attributes)
{
	return create(janitor, &(struct order){ORDER_CREATE, KIND_POSIX_QUEUE, .size = attributes->mq_msgsize,
					       .messages = attributes->mq_maxmsg});
}

int janitor_open_queue(const struct janitor *janitor, int id, int flags)
{
	int fd = ask(janitor, &(struct order){ORDER_OPEN, KIND_POSIX_QUEUE, .id = id, .flags = flags});
	return fd == -EPIPE ? -ENOENT : fd;
}

void janitor_remove_queue(const struct janitor *janitor, int id)
{
	ask(janitor, &(struct order){ORDER_REMOVE, KIND_POSIX_QUEUE, .id = id});
}

void janitor_dismiss(struct janitor *janitor)
{
	if (!janitor->pid)
		return;
	shutdown(janitor->socket, SHUT_RDWR);
	close(janitor->socket);
	waitpid(janitor->pid, NULL, 0);
	janitor->pid = 0;
}
