#include "emulation/ipc/janitor.h"

#include <signal.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

struct order {
	enum ipc_kind kind;
	int id; /* to remove; -1 to create */
	int flags;
	size_t size;
};

struct ledger {
	int ids[MAX_OBJECTS_OF_A_KIND];
	size_t count;
};

static int remove_object(enum ipc_kind kind, int id)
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

static int carry_out(const struct order *order, struct ledger *ledger)
{
	if (order->id < 0) {
		int id = ledger->count < MAX_OBJECTS_OF_A_KIND ? create_object(order) : -ENOSPC;
		if (id >= 0)
			ledger->ids[ledger->count++] = id;
		return id;
	}
	for (size_t i = 0; i < ledger->count; i++) {
		if (ledger->ids[i] == order->id) {
			ledger->ids[i] = ledger->ids[--ledger->count];
			return remove_object(order->kind, order->id);
		}
	}
	return -EINVAL;
}

/* Whatever ends the supervisor, even a signal to its whole group, must spare us; and nobody must wait for us.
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

static _Noreturn void serve(int socket)
{
	detach(socket);
	struct ledger ledgers[KIND_COUNT] = {0};
	struct order order;
	while (recv(STDIN_FILENO, &order, sizeof(order), 0) == sizeof(order)) {
		int result = carry_out(&order, &ledgers[order.kind]);
		send(STDIN_FILENO, &result, sizeof(result), MSG_NOSIGNAL);
	}
	for (enum ipc_kind kind = 0; kind < KIND_COUNT; kind++)
		for (size_t i = 0; i < ledgers[kind].count; i++)
			remove_object(kind, ledgers[kind].ids[i]);
	_exit(0);
}

static int hire(struct janitor *janitor)
{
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
static int ask(const struct janitor *janitor, enum ipc_kind kind, int id, size_t size, int flags)
{
	struct order order;
	memset(&order, 0, sizeof(order));
	order.kind = kind;
	order.id = id;
	order.flags = flags;
	order.size = size;
	int result;
	bool answered =
		TEMP_FAILURE_RETRY(send(janitor->socket, &order, sizeof(order), MSG_NOSIGNAL)) > 0 &&
		TEMP_FAILURE_RETRY(recv(janitor->socket, &result, sizeof(result), 0)) == sizeof(result);
	return answered ? result : -EPIPE;
}

int janitor_create(struct janitor *janitor, enum ipc_kind kind, size_t size, int flags)
{
	if (!janitor->pid && hire(janitor))
		return -ENOMEM;
	int id = ask(janitor, kind, -1, size, flags);
	return id == -EPIPE ? -ENOSPC : id;
}

void janitor_remove(const struct janitor *janitor, enum ipc_kind kind, int id)
{
	if (ask(janitor, kind, id, 0, 0) == -EPIPE)
		remove_object(kind, id);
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
