#include "emulation/net/calls/fetch.h"

#include "emulation/core/arch/registers.h"
#include "emulation/core/memory.h"
#include "emulation/net/stand_in.h"

/* A task has at most one. */
struct fetch {
	pid_t tid;
	struct file_id socket;
	int receiver;
	int sender_number; /* in the guest */
	struct file_id sender;
	bool has_sent;
	struct fetch *prev, *next;
};

struct one_descriptor {
	struct msghdr header;
	struct iovec byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

/* With its pointers as they are once it lies at `address`. */
static struct one_descriptor message_at(uintptr_t address, int fd)
{
	struct one_descriptor message = {
		.header = {.msg_iov = (void *)(address + offsetof(struct one_descriptor, byte)),
			   .msg_iovlen = 1,
			   .msg_control = (void *)(address + offsetof(struct one_descriptor, control)),
			   .msg_controllen = CMSG_LEN(sizeof(fd))},
		.byte = {(void *)address, 1},
	};
	memcpy(message.control, &(struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}, CMSG_LEN(0));
	memcpy(message.control + CMSG_LEN(0), &fd, sizeof(fd));
	return message;
}

static void fetch_free(struct network *network, struct fetch *fetch)
{
	close(fetch->receiver);
	DL_DELETE(network->fetches, fetch); // NOLINT(clang-analyzer-core.NullDereference): it is in the list
	free(fetch);
}

void fetches_destroy(struct network *network)
{
	while (network->fetches)
		fetch_free(network, network->fetches);
}

static struct fetch *fetch_of(const struct call *call)
{
	struct fetch *fetch;
	DL_SEARCH_SCALAR(network_if_any(sandbox_of(call))->fetches, fetch, tid, call->task->tid);
	return fetch;
}

/* A task may have died, or jumped out of a signal handler, and its number be another file's by now. */
static void drop_abandoned(struct network *network)
{
	struct fetch *fetch, *next;
	DL_FOREACH_SAFE(network->fetches, fetch, next) {
		struct task *task = task_find(network->sandbox, fetch->tid);
		struct stat st;
		if (!task || descriptor_host_stat(task, fetch->sender_number, &st) ||
		    !same_file(file_id_of(&st), fetch->sender))
			fetch_free(network, fetch);
	}
}

static int give_sender(const struct call *call, struct socket *socket)
{
	struct stat st;
	AUTO_CLOSE int receiver = -1;
	AUTO_CLOSE int sender = stand_in_pair(socket->network, &receiver);
	int number = MIN(sender, 0) ?: or_errno(fstat(sender, &st)) ?: call_install_fd(call, sender, true);
	if (number < 0)
		return -ENOBUFS;
	struct fetch *fetch = NEW(struct fetch);
	*fetch = (struct fetch){call->task->tid, socket->file.id, take_fd(&receiver), number,
				.sender = file_id_of(&st)};
	DL_APPEND(socket->network->fetches, fetch);
	return 0;
}

/* Other threads can change what is sent, so it is checked to be the socket. */
static bool take_copy(struct sandbox *sandbox, const struct fetch *fetch)
{
	struct one_descriptor message = message_at((uintptr_t)&message, -1);
	message.byte.iov_len = 0;
	if (recvmsg(fetch->receiver, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0 ||
	    !CMSG_FIRSTHDR(&message.header))
		return false;
	AUTO_CLOSE int fd = -1;
	memcpy(&fd, message.control + CMSG_LEN(0), sizeof(fd));
	struct stat st;
	struct socket *socket = socket_of_file(guest_file_find(sandbox, fetch->socket));
	if (!socket || fstat(fd, &st) || !same_file(file_id_of(&st), fetch->socket))
		return false;
	if (socket->copy < 0)
		socket->copy = take_fd(&fd);
	return true;
}

static void after_step(struct call *call, long *result, UNUSED void *data)
{
	struct fetch *fetch = fetch_of(call);
	bool was_interrupted = is_restart_code(*result);
	*result = -ERESTARTNOINTR;
	if (!fetch || was_interrupted)
		return;
	if (!fetch->has_sent) {
		fetch->has_sent = true;
		return;
	}
	if (!take_copy(sandbox_of(call), fetch))
		*result = -ENOBUFS;
	fetch_free(network_if_any(sandbox_of(call)), fetch);
}

/* The guest could make either call itself, with any arguments. */
static struct verdict take_step(struct call *call, const struct fetch *fetch)
{
	uint64_t address = call_scratch(call, sizeof(struct one_descriptor));
	struct one_descriptor message = message_at(address, arg_int(call, 0));
	if (!fetch->has_sent)
		guest_write(call, address, &message, sizeof(message));
	call->number = fetch->has_sent ? SYS_close : SYS_sendmsg;
	memcpy(call->args, (uint64_t[6]){fetch->sender_number, address, MSG_DONTWAIT | MSG_NOSIGNAL},
	       sizeof(call->args));
	return reply_continue_then(call, after_step, NULL);
}

struct verdict socket_fetch_copy(struct call *call, struct socket *socket)
{
	drop_abandoned(socket->network);
	const struct fetch *fetch = fetch_of(call);
	if (call_is_retraced(call))
		return fetch ? take_step(call, fetch) : reply_error(-ENOBUFS);
	int err = fetch ? 0 : give_sender(call, socket);
	return err ? reply_error(err) : reply_retrace(call);
}
