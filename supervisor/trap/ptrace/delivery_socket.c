#include "supervisor/trap/ptrace/delivery_socket.h"

#include <sys/socket.h>

#include "base/helper.h"
#include "guest/channel.h"

_Static_assert(DELIVERY_SOCKET_USUAL_NUMBER > CHANNEL_FD, "the delivery socket needs a number of its own");

int delivery_socket_choose_number(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_max > DELIVERY_SOCKET_USUAL_NUMBER)
		return DELIVERY_SOCKET_USUAL_NUMBER;
	return (int)MIN(limit.rlim_max, CHANNEL_FD) - 1;
}

int delivery_socket_open(struct delivery_socket **delivery)
{
	struct delivery_socket made = {.references = 1};
	int err = one_way_socket(&made.sender, &made.receiver, &made.id);
	if (!err)
		*delivery = memcpy(NEW(struct delivery_socket), &made, sizeof(made));
	return err;
}

struct delivery_socket *delivery_socket_share(struct delivery_socket *delivery)
{
	if (delivery)
		delivery->references++;
	return delivery;
}

void delivery_socket_drop(struct delivery_socket *delivery)
{
	if (!delivery || --delivery->references)
		return;
	close(delivery->sender);
	close(delivery->receiver);
	free(delivery);
}

void delivery_socket_clear(const struct delivery_socket *delivery)
{
	/* With no room for them, the kernel closes the descriptors. */
	while (recv(delivery->receiver, &(char){0}, 1, MSG_DONTWAIT) > 0)
		;
}

int delivery_socket_renew(const struct call *call)
{
	struct process *process = call->task->process;
	if (!process_delivery(process)->delivery)
		return 0;
	struct delivery_socket *fresh = NULL;
	int err = delivery_socket_open(&fresh);
	if (!fresh)
		return err;
	int number = call_place_fd(call, fresh->receiver, process_delivery(process)->number);
	if (number < 0) {
		delivery_socket_drop(fresh);
		return number;
	}
	delivery_socket_drop(process_delivery(process)->delivery);
	process_delivery(process)->delivery = fresh;
	return 0;
}

static void inherit(struct task *parent, struct task *task, uint64_t clone_flags UNUSED)
{
	if (parent && parent->process != task->process)
		*process_delivery(task->process) = (struct process_delivery){
			delivery_socket_share(process_delivery(parent->process)->delivery),
			process_delivery(parent->process)->number};
}

static void drop(struct process *process)
{
	delivery_socket_drop(TAKE(process_delivery(process)->delivery));
}

static void renew(const struct call *call)
{
	delivery_socket_renew(call);
}

static bool is_hidden(const struct task *task, int fd, const struct stat *st UNUSED)
{
	return is_delivery_socket(task, fd);
}

struct part delivery_socket_part = {
	.process_bytes = sizeof(struct process_delivery),
	.hooks.task_birth = inherit,
	.hooks.task_restricted = renew,
	.hooks.process_end = drop,
	.hooks.fd_is_hidden = is_hidden,
};
