#include "emulation/core/fd/errands.h"

#include "base/helper.h"
#include "emulation/core/sandbox.h"
#include "guest/channel.h"

/* A program can fill so small a table with calls that never trap. */
#define MAX_NEAR_LIMIT ((rlim_t)4 * CHANNEL_FD)

struct errand_setting {
	bool has_filters; /* a guest's own, which might kill it for our calls */
};

SANDBOX_STATE(setting_of, errand_setting, errands_part)

static bool can_be_sent(const struct call *call)
{
	FOR_SELF_AND_ANCESTORS(sandbox, sandbox_of(call))
		if (setting_of(sandbox)->has_filters)
			return false;
	return !errand_of(call->task)->is_pending && !THE_HOOK(is_diverted, call->task);
}

static void send_on_errand(const struct call *call, int fd, int target, bool close_on_exec)
{
	*errand_of(call->task) = (struct errand){true, call->address, fd, target, close_on_exec};
	call->transport->interrupt(call);
}

/* Gives the guest's number of a new socket that holds `fd`. */
static int install_in_socket(const struct call *call, int fd)
{
	AUTO_CLOSE int sender = -1, receiver = -1;
	const int err = one_way_socket(&sender, &receiver, &(struct file_id){0})
				?: send_fds(sender, (struct iovec){"", 1}, &fd, 1);
	return err ?: call->transport->install_fd(call, receiver, -1, true);
}

struct verdict reply_path_handle(const struct call *call, int placeholder, bool close_on_exec)
{
	AUTO_CLOSE int owned = placeholder;
	AUTO_CLOSE int real = placeholder < 0 ? placeholder : reopen_fd(placeholder, O_PATH);
	if (real < 0 || sandbox_of(call)->traps_by_ptrace)
		return reply_fd(call, take_fd(&real), close_on_exec);
	struct verdict verdict;
	if (ASK_HOOKS(fd_reply_instead, call, real, close_on_exec, &verdict))
		return verdict;
	const int number = call_install_fd(call, placeholder, close_on_exec);
	const int socket = number >= 0 && can_be_sent(call) ? install_in_socket(call, real) : -1;
	if (socket >= 0)
		send_on_errand(call, socket, number, close_on_exec);
	return reply_result(number);
}

bool make_way_for_descriptors(const struct call *call)
{
	/* Another thread may be about to receive from that number. */
	const int hidden = call->task->process->thread_count == 1 && can_be_sent(call)
				   ? ASK_HOOKS(fd_to_give_up, call->task)
				   : 0;
	if (hidden)
		send_on_errand(call, hidden, -1, false);
	return hidden;
}

static bool is_crowded(const struct task *task)
{
	return lstat(short_printf("/proc/%d/fd/%d", task->tid, CROWDED_FD).text, &(struct stat){0}) == 0;
}

static bool has_near_limit(const struct task *task)
{
	struct rlimit limit;
	return prlimit(task->tid, RLIMIT_NOFILE, NULL, &limit) == 0 && limit.rlim_cur > CHANNEL_FD &&
	       limit.rlim_cur <= MAX_NEAR_LIMIT;
}

bool may_reach_channel(const struct call *call)
{
	return has_near_limit(call->task) || is_crowded(call->task);
}

static void begin_call(const struct call *call)
{
	if (call->number == SYS_dup && is_crowded(call->task))
		make_way_for_descriptors(call);
}

static void end_call(const struct call *call, struct verdict verdict UNUSED)
{
	const bool sets_limit =
		call->number == SYS_setrlimit
			? arg_int(call, 0) == RLIMIT_NOFILE
			: call->number == SYS_prlimit64 && arg_int(call, 1) == RLIMIT_NOFILE && call->args[2];
	if (sets_limit && has_near_limit(call->task))
		make_way_for_descriptors(call);
}

static void note_filter(const struct call *call)
{
	setting_of(sandbox_of(call))->has_filters = true;
}

struct part errands_part = {
	.sandbox_bytes = sizeof(struct errand_setting),
	.task_bytes = sizeof(struct errand),
	.hooks.task_adds_filter = note_filter,
	.hooks.call_begin = begin_call,
	.hooks.call_end = end_call,
};
