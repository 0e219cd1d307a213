#include "supervisor/trap/ptrace/delivery_socket.h"

#include <sys/socket.h>

#include "base/helper.h"
#include "guest/open_queues.h"

_Static_assert(HATCH_USUAL_NUMBER >= FIRST_LANE_FD + LANE_COUNT, "the hatch needs a number of its own");

int hatch_choose_number(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_max > HATCH_USUAL_NUMBER)
		return HATCH_USUAL_NUMBER;
	return (int)MIN(limit.rlim_max, COURIER_FD) - 1;
}

int hatch_open(struct hatch **hatch)
{
	struct hatch made = {.references = 1};
	int err = one_way_socket(&made.sender, &made.receiver, &made.id);
	if (!err)
		*hatch = memcpy(NEW(struct hatch), &made, sizeof(made));
	return err;
}

struct hatch *hatch_share(struct hatch *hatch)
{
	if (hatch)
		hatch->references++;
	return hatch;
}

void hatch_drop(struct hatch *hatch)
{
	if (!hatch || --hatch->references)
		return;
	close(hatch->sender);
	close(hatch->receiver);
	free(hatch);
}

void hatch_clear(const struct hatch *hatch)
{
	/* With no room for them, the kernel closes the descriptors. */
	while (recv(hatch->receiver, &(char){0}, 1, MSG_DONTWAIT) > 0)
		;
}

int hatch_renew(const struct call *call)
{
	struct process *process = call->task->process;
	if (!process_hatch(process)->hatch)
		return 0;
	struct hatch *fresh = NULL;
	int err = hatch_open(&fresh);
	if (!fresh)
		return err;
	int number = call_place_fd(call, fresh->receiver, process_hatch(process)->number);
	if (number < 0) {
		hatch_drop(fresh);
		return number;
	}
	hatch_drop(process_hatch(process)->hatch);
	process_hatch(process)->hatch = fresh;
	return 0;
}

static void inherit(struct task *parent, struct task *task, uint64_t clone_flags UNUSED)
{
	if (parent && parent->process != task->process)
		*process_hatch(task->process) =
			(struct process_hatch){hatch_share(process_hatch(parent->process)->hatch),
					       process_hatch(parent->process)->number};
}

static void drop(struct process *process)
{
	hatch_drop(TAKE(process_hatch(process)->hatch));
}

static void renew(const struct call *call)
{
	hatch_renew(call);
}

static bool is_hidden(const struct task *task, int fd, const struct stat *st UNUSED)
{
	return is_hatch(task, fd);
}

struct part hatch_part = {
	.process_bytes = sizeof(struct process_hatch),
	.hooks.task_birth = inherit,
	.hooks.task_restricted = renew,
	.hooks.process_end = drop,
	.hooks.fd_is_hidden = is_hidden,
};
