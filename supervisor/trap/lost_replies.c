#include "supervisor/trap/lost_replies.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>

#define CAREFUL_REPLIES 16

/* Of the process's one listener. The first number is random. */
static struct {
	uint64_t last_id, gaps;
	bool has_begun;
	unsigned careful_replies;
} numbering;

void lost_replies_note_id(uint64_t id)
{
	if (numbering.has_begun && id != numbering.last_id + 1) {
		numbering.gaps++;
		numbering.careful_replies = CAREFUL_REPLIES;
	}
	numbering.has_begun = true;
	numbering.last_id = id;
}

/* The task itself refuses this number, and from then on waits where only a fatal signal wakes it. */
static void wait_until_settled(const struct call *call)
{
	AUTO_CLOSE int worthless = epoll_create1(EPOLL_CLOEXEC);
	const struct seccomp_notif_addfd request = {
		.id = call->id, .flags = SECCOMP_ADDFD_FLAG_SETFD, .srcfd = worthless, .newfd = INT_MAX};
	while (ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request) < 0 && errno == EINTR)
		;
}

void lost_reply_prepare(const struct call *call, struct verdict verdict)
{
	struct given_reply *reply = &tracee_of(call->task)->replies.last;
	reply->address = 0;
	/* The rest have done nothing yet. */
	if (verdict.kind != VERDICT_RESULT || verdict.value <= -ERESTARTSYS)
		return;
	if (numbering.careful_replies) {
		numbering.careful_replies--;
		wait_until_settled(call);
		return;
	}
	*reply = (struct given_reply){call->address, call->number, .result = verdict.value,
				      .gaps = numbering.gaps};
	memcpy(reply->args, call->args, sizeof(reply->args));
}

static bool is_for(const struct given_reply *reply, uint64_t address, int number, const uint64_t args[6])
{
	return reply->address && reply->address == address && reply->number == number &&
	       memcmp(reply->args, args, sizeof(reply->args)) == 0;
}

void lost_reply_suspect(struct task *task, const registers *values)
{
	uint64_t args[6];
	call_arguments_in(values, args);
	if (call_result_in(values) == -ERESTARTSYS &&
	    is_for(&tracee_of(task)->replies.last, instruction_pointer_in(values) - SYSCALL_INSTRUCTION_BYTES,
		   call_number_in(values), args))
		tracee_of(task)->replies.last.is_suspect = true;
}

bool lost_reply_take(const struct call *call, long *result)
{
	struct given_reply *last = &tracee_of(call->task)->replies.last,
			   *lost = &tracee_of(call->task)->replies.lost;
	/* A handler may make calls of its own first. */
	if (last->address && last->is_suspect && last->gaps == numbering.gaps)
		*lost = *last;
	last->address = 0;
	if (!is_for(lost, call->address, call->number, call->args))
		return false;
	lost->address = 0;
	*result = lost->result;
	return true;
}

void lost_reply_forget(struct task *task)
{
	tracee_of(task)->replies.last.address = 0;
}
