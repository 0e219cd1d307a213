#include "emulation/fast/channel.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include "emulation/core/sandbox.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/open_queues.h"
#include "guest/protocol.h"

#define MARK_ARGUMENT 4

static struct courier *courier_of(const struct sandbox *sandbox)
{
	return fast_path_of(sandbox) ? fast_path_of(sandbox)->courier : NULL;
}

void courier_start(struct sandbox *sandbox)
{
	AUTO_FREE struct courier *courier = NEW(struct courier);
	if (one_way_socket(&courier->sender, &courier->receiver, &courier->id))
		return;
	fast_path_of(sandbox)->cache->courier_device = courier->id.device;
	fast_path_of(sandbox)->cache->courier_inode = courier->id.inode;
	fast_path_of(sandbox)->courier = TAKE(courier);
}

void courier_destroy(struct sandbox *sandbox)
{
	AUTO_FREE struct courier *courier = TAKE(fast_path_of(sandbox)->courier);
	if (!courier)
		return;
	close(courier->sender);
	close(courier->receiver);
}

bool call_asks_for_courier(const struct call *call)
{
	bool is_request = call->number == SYS_prctl && arg_int(call, 0) == PRCTL_TRAPBOX;
	return (call->number == SYS_openat || call->number == SYS_open || is_request) &&
	       (call->args[MARK_ARGUMENT] == COURIER_MARK ||
		call->args[MARK_ARGUMENT] == COURIER_MARK_LACKING);
}

bool marked_open_has_effects(const struct call *call)
{
	return arg_int(call, call->number == SYS_openat ? 2 : 1) & (O_CREAT | O_TRUNC | KERNEL_O_TMPFILE);
}

/* With one thread and no table shared, nothing can have taken the number since the guest saw it free. */
bool give_hidden_socket(const struct call *call, int fd, int number)
{
	return call->task->process->thread_count == 1 && call_place_fd(call, fd, number) >= 0;
}

bool courier_has_parcel(const struct sandbox *sandbox)
{
	int waiting;
	return courier_of(sandbox) && (ioctl(courier_of(sandbox)->receiver, FIONREAD, &waiting) || waiting);
}

bool courier_is_ready(const struct call *call)
{
	const struct sandbox *sandbox = sandbox_of(call);
	const struct courier *courier = courier_of(sandbox);
	struct foresight *foresight = foresight_of(call->task->process);
	foresight->uses_courier |= call->number != SYS_prctl;
	/* Whatever closed the courier has most likely closed these too. */
	foresight->has_lanes &= call->args[MARK_ARGUMENT] == COURIER_MARK;
	/* Once tasks differ in their rights, one must not be able to take another's file. */
	if (!courier || fast_path_of(sandbox)->cache->checks_tasks || courier_has_parcel(sandbox))
		return false;
	return call->args[MARK_ARGUMENT] == COURIER_MARK ||
	       give_hidden_socket(call, courier->receiver, COURIER_FD);
}

int courier_send(const struct call *call, const int *fds, size_t count)
{
	struct courier *courier = courier_of(sandbox_of(call));
	courier->last_recipient = call->task->tid;
	return send_fds(courier->sender, (struct iovec){"", 1}, fds, count) ? COURIER_DECLINED : COURIER_SENT;
}

void courier_recall(const struct task *task)
{
	const struct courier *courier = courier_of(task->sandbox);
	/* With no room for them, the kernel closes the descriptors. */
	if (courier && courier->last_recipient == task->tid)
		(void)recv(courier->receiver, &(char){0}, 1, MSG_DONTWAIT);
}

bool is_hidden_socket(const struct sandbox *sandbox, int fd, const struct stat *st)
{
	return fd == COURIER_FD ? courier_of(sandbox) && same_file(file_id_of(st), courier_of(sandbox)->id)
				: is_lane(sandbox, fd, st);
}

int find_hidden_socket(struct task *task)
{
	struct stat st;
	for (int fd = COURIER_FD; is_hidden_number(fd); fd++)
		if (descriptor_host_stat(task, fd, &st) == 0 && is_hidden_socket(task->sandbox, fd, &st))
			return fd;
	return 0;
}
