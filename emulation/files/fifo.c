/* Opening a FIFO. The supervisor cannot wait in open, so the call is parked until the other end has come. */
#include <poll.h>

#include "emulation/files/open.h"

struct fifo_wait {
	struct parked parked;
	struct vfs_node *node;
	int flags;
	struct vfs_opened end; /* a reader's is open while it waits, which is what lets a writer in */
};

static bool writer_has_come(int fd)
{
	struct pollfd state = {.fd = fd, .events = POLLIN};
	if (poll(&state, 1, 0) > 0)
		return true;
	/* Like a read that takes nothing: an empty FIFO gives EAGAIN with a writer, and 0 without. */
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return false;
	bool has_writer = tee(fd, ends[1], 1, SPLICE_F_NONBLOCK) != 0;
	close(ends[0]);
	close(ends[1]);
	return has_writer;
}

static struct verdict try_to_open(const struct call *call, struct fifo_wait *wait)
{
	const struct verdict not_yet = {VERDICT_PARKED, 0};
	bool blocks = !(wait->flags & O_NONBLOCK);
	int err = wait->end.fd < 0 ? vfs_open(wait->node, wait->flags, &wait->end) : 0;
	if (err)
		return err == -ENXIO && blocks ? not_yet : reply_error(err);
	if (blocks && (wait->flags & O_ACCMODE) == O_RDONLY && !writer_has_come(wait->end.fd))
		return not_yet;
	set_nonblocking(wait->end.fd, !blocks);
	struct vfs_opened end = {take_fd(&wait->end.fd), wait->end.id};
	return reply_opened(call, wait->node, end, wait->flags);
}

static struct verdict retry(struct parked *parked)
{
	return try_to_open(&parked->call, CONTAINER_OF(parked, struct fifo_wait, parked));
}

static void release(struct parked *parked)
{
	struct fifo_wait *wait = CONTAINER_OF(parked, struct fifo_wait, parked);
	close_fd(&wait->end.fd);
	vfs_unref(wait->node);
	free(wait);
}

struct verdict fifo_open(const struct call *call, struct vfs_node *node, int flags)
{
	struct fifo_wait *wait = NEW(struct fifo_wait);
	*wait = (struct fifo_wait){{.retry = retry, .release = release}, vfs_ref(node), flags, {.fd = -1}};
	struct verdict verdict = try_to_open(call, wait);
	parked_retry_now(sandbox_of(call), retry);
	if (verdict.kind == VERDICT_PARKED)
		verdict = try_to_open(call, wait);
	if (verdict.kind == VERDICT_PARKED)
		return call_park(call, &wait->parked);
	release(&wait->parked);
	return verdict;
}
