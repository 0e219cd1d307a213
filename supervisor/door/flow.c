#include "supervisor/door/flow.h"

#include <fcntl.h>

/* Little, so that most of a large frame is spliced. */
#define LOOK_BYTES (16 << 10)
#define MOVE_BYTES (256 << 10)

static bool never_blocks(const struct user_stream *stream)
{
	return fcntl(stream->fd, F_GETFL) & O_NONBLOCK;
}

struct flow flow_new(struct user_stream from, struct user_stream to)
{
	return (struct flow){from, to, .may_splice = never_blocks(&from) && never_blocks(&to)};
}

void flow_end(struct flow *flow)
{
	user_stream_close(&flow->from);
	user_stream_close(&flow->to);
	buffer_free(&flow->held);
	flow->cleared = 0;
	flow->is_full = false;
}

void flow_clear(struct flow *flow, uint64_t size)
{
	const size_t of_held = MIN(size, flow->held.length - flow->cleared);
	flow->cleared += of_held;
	flow->unseen = size - of_held;
}

static int splice_unseen(struct flow *flow)
{
	const int count = or_errno(splice(flow->from.fd, NULL, flow->to.fd, NULL,
					  MIN(flow->unseen, MOVE_BYTES), SPLICE_F_NONBLOCK));
	flow->unseen -= MAX(count, 0);
	flow->is_full = count == -EAGAIN;
	/* Where the fault is not splice's own, a read or a write will meet it too. */
	flow->may_splice = count >= 0 || flow->is_full;
	return count ? 0 : -EPIPE;
}

int flow_read(struct flow *flow)
{
	if (flow->unseen && flow->may_splice && !flow->held.length)
		return splice_unseen(flow);
	const size_t size = flow->unseen ? MOVE_BYTES : LOOK_BYTES;
	const int count = user_stream_read(&flow->from, buffer_reserve(&flow->held, size), size);
	if (count <= 0)
		return count == -EAGAIN ? 0 : count ?: -EPIPE;
	buffer_set_length(&flow->held, flow->held.length + count);
	flow_clear(flow, flow->unseen);
	return 0;
}

int flow_write(struct flow *flow)
{
	const int count = flow->cleared ? user_stream_write(&flow->to, flow->held.data, flow->cleared) : 0;
	if (count > 0) {
		buffer_drop_front(&flow->held, count);
		flow->cleared -= count;
	}
	flow->is_full = flow->cleared;
	return count == -EAGAIN ? 0 : MIN(count, 0);
}
