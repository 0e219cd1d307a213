#include "supervisor/trap/lost_replies.h"

#include <fcntl.h>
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

static bool can_be_made_twice(const struct call *call, long result)
{
	switch (call->number) {
	case SYS_openat:
		return result < 0 || !(call->args[2] & (O_CREAT | O_TRUNC | KERNEL_O_TMPFILE));
	case SYS_newfstatat:
	case SYS_fstat:
	case SYS_statx:
	case SYS_faccessat:
	case SYS_faccessat2:
	case SYS_readlinkat:
	case SYS_getcwd:
	case SYS_getuid:
	case SYS_geteuid:
	case SYS_getgid:
	case SYS_getegid:
		return true;
	default:
		return false;
	}
}

/* The fault cannot be brought about at will, so this asks for a flag that came with its fix. */
static bool host_may_lose_replies(void)
{
	static enum {
		UNKNOWN,
		MAY,
		DOES_NOT
	} answer;
	int ends[2];
	if (!answer && pipe2(ends, O_CLOEXEC) == 0) {
		AUTO_CLOSE int reader = ends[0], writer = ends[1];
		answer = pwritev2(writer, &(struct iovec){"", 1}, 1, -1, WRITE_WITHOUT_SIGPIPE) == 1
				 ? DOES_NOT
				 : MAY;
	}
	return answer != DOES_NOT;
}

void lost_reply_prepare(const struct call *call, struct verdict verdict)
{
	struct given_reply *reply = &tracee_of(call->task)->replies.last;
	reply->address = 0;
	/* The rest have done nothing yet. */
	if (verdict.kind != VERDICT_RESULT || verdict.value <= -ERESTARTSYS)
		return;
	if (!STOPS_TELL_OF_CALLS) {
		if (!can_be_made_twice(call, verdict.value) && host_may_lose_replies())
			wait_until_settled(call);
		return;
	}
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
