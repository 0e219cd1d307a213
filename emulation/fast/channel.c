#include "emulation/fast/channel.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include "emulation/core/fd/errands.h"
#include "emulation/core/sandbox.h"
#include "emulation/fast/fast_path.h"
#include "guest/protocol.h"

#define MARK_ARGUMENT 4

static struct channel *channel_of(const struct sandbox *sandbox)
{
	return fast_path_of(sandbox) ? fast_path_of(sandbox)->channel : NULL;
}

void channel_start(struct sandbox *sandbox)
{
	AUTO_FREE struct channel *channel = NEW(struct channel);
	if (one_way_socket(&channel->sender, &channel->receiver, &channel->id))
		return;
	fast_path_of(sandbox)->cache->channel_device = channel->id.device;
	fast_path_of(sandbox)->cache->channel_inode = channel->id.inode;
	fast_path_of(sandbox)->channel = TAKE(channel);
}

void channel_destroy(struct sandbox *sandbox)
{
	AUTO_FREE struct channel *channel = TAKE(fast_path_of(sandbox)->channel);
	if (!channel)
		return;
	close(channel->sender);
	close(channel->receiver);
}

bool call_asks_for_channel(const struct call *call)
{
	bool is_request = call->number == SYS_prctl && arg_int(call, 0) == PRCTL_TRAPBOX;
	return (call->number == SYS_openat || call->number == SYS_open || is_request) &&
	       (call->args[MARK_ARGUMENT] == CHANNEL_MARK ||
		call->args[MARK_ARGUMENT] == CHANNEL_MARK_LACKING);
}

bool marked_open_has_effects(const struct call *call)
{
	return arg_int(call, call->number == SYS_openat ? 2 : 1) & (O_CREAT | O_TRUNC | KERNEL_O_TMPFILE);
}

/* With one thread and no table shared, nothing can have taken the number since the guest saw it free. */
static bool give_socket(const struct call *call, int fd)
{
	return call->task->process->thread_count == 1 && !may_reach_channel(call) &&
	       call_place_fd(call, fd, CHANNEL_FD) >= 0;
}

bool channel_has_unread(const struct sandbox *sandbox)
{
	int waiting;
	return channel_of(sandbox) && (ioctl(channel_of(sandbox)->receiver, FIONREAD, &waiting) || waiting);
}

bool channel_is_ready(const struct call *call)
{
	const struct sandbox *sandbox = sandbox_of(call);
	const struct channel *channel = channel_of(sandbox);
	fast_process(call->task->process)->uses_channel |= call->number != SYS_prctl;
	/* Once tasks differ in their rights, one must not be able to take another's file. */
	if (!channel || fast_path_of(sandbox)->cache->checks_tasks || channel_has_unread(sandbox))
		return false;
	return call->args[MARK_ARGUMENT] == CHANNEL_MARK || give_socket(call, channel->receiver);
}

int channel_send(const struct call *call, const int *fds, size_t count)
{
	struct channel *channel = channel_of(sandbox_of(call));
	channel->last_recipient = call->task->tid;
	return send_fds(channel->sender, (struct iovec){"", 1}, fds, count) ? CHANNEL_DECLINED : CHANNEL_SENT;
}

void channel_recall(const struct task *task)
{
	const struct channel *channel = channel_of(task->sandbox);
	/* With no room for them, the kernel closes the descriptors. */
	if (channel && channel->last_recipient == task->tid)
		(void)recv(channel->receiver, &(char){0}, 1, MSG_DONTWAIT);
}

bool is_hidden_socket(const struct task *task, int fd, const struct stat *st)
{
	const struct channel *channel = channel_of(task->sandbox);
	return fd == CHANNEL_FD && (!st || (channel && same_file(file_id_of(st), channel->id)));
}

int find_hidden_socket(struct task *task)
{
	struct stat st;
	return descriptor_host_stat(task, CHANNEL_FD, &st) == 0 && is_hidden_socket(task, CHANNEL_FD, &st)
		       ? CHANNEL_FD
		       : 0;
}
