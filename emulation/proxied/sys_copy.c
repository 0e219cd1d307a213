/*
 * sendfile on proxied files. Between two files, the supervisor copies. It cannot reach the guest's pipes and
 * sockets, so there the kernel runs the call, on a range of the placeholder that has been staged for it.
 */
#include "emulation/core/dispatch.h"
#include "emulation/core/memory.h"
#include "emulation/proxied/file.h"

/* The call may always do less than was asked. */
#define MAX_COPY_BYTES ((size_t)16 << 20)
#define MAX_NONBLOCKING_BYTES ((size_t)256 << 10)

/* One end of a copy. */
struct side {
	struct proxied_open open;
	uint64_t offset_address; /* 0 to use the descriptor's own */
	off_t offset;
};

static int find_offset(const struct call *call, struct side *side)
{
	side->offset = *offset_of(&side->open);
	int err = side->offset_address ? guest_read(call, side->offset_address, &side->offset, sizeof(off_t))
				       : 0;
	return err ?: side->offset < 0 || side->offset > INT64_MAX - (off_t)MAX_COPY_BYTES ? -EINVAL : 0;
}

static int move_offset(const struct call *call, const struct side *side, long count)
{
	off_t moved = side->offset + count;
	if (side->offset_address)
		return guest_write(call, side->offset_address, &moved, sizeof(moved));
	*offset_of(&side->open) = moved;
	return 0;
}

static long copy_between_files(const struct call *call, struct side *from, struct side *to, size_t size)
{
	size = MIN(size, MAX_COPY_BYTES);
	int err = find_offset(call, from) ?: find_offset(call, to);
	if (err)
		return err;
	const off_t end = host_size_of(from->open.file);
	if (end < 0)
		return end;
	size = MIN(size, (size_t)MAX(end - from->offset, 0));
	long count = clamp_to_size_limit(call->task, to->offset, &size)
			     ?: copy_range_between(source_of(from->open.file), from->offset,
						   to->open.file->writer, to->offset, size);
	if (count <= 0)
		return count;
	err = contents_refresh(to->open.file, to->offset, count);
	err = err ?: move_offset(call, from, count) ?: move_offset(call, to, count);
	return err ?: count;
}

struct staging {
	struct side side;
	struct file_id placeholder; /* the file may be gone by the time that the call returns */
};

static void after_staged_call(struct call *call, long *result, void *data)
{
	struct staging *staging = data;
	struct side *side = &staging->side;
	struct proxied_file *file = side->open.file =
		proxied_file_of(guest_file_find(sandbox_of(call), staging->placeholder));
	if (!file)
		return;
	if (*result > 0)
		*result = contents_refresh(file, 0, 0) ?: move_offset(call, side, *result) ?: *result;
	contents_unstage(file);
}

static struct verdict continue_staged(struct call *call, struct side from)
{
	if (!may_read(&from.open) || !call_may_run(call))
		return reply_error(may_read(&from.open) ? -EINVAL : -EBADF);
	const bool waits = !(descriptor_flags(call->task, arg_int(call, 0)) & O_NONBLOCK);
	const uint64_t scratch = call_scratch(call, sizeof(off_t));
	int err = find_offset(call, &from) ?: guest_write(call, scratch, &from.offset, sizeof(off_t));
	const off_t end = err ?: host_size_of(from.open.file);
	if (end < 0)
		return reply_error((int)end);
	size_t size = MIN(call->args[3], waits ? MAX_COPY_BYTES : MAX_NONBLOCKING_BYTES);
	size = MIN(size, (size_t)MAX(end - from.offset, 1));
	err = contents_stage(from.open.file, from.offset, size);
	if (err)
		return reply_error(err);
	struct staging *staging = NEW(struct staging);
	*staging = (struct staging){from, from.open.file->file.id};
	call->args[2] = scratch;
	call->args[3] = size;
	return reply_continue_then(call, after_staged_call, staging);
}

struct verdict proxied_sendfile(struct call *call)
{
	struct side from = {.offset_address = call->args[2]}, to = {0};
	int err = proxied_open_find(call->task, arg_int(call, 1), &from.open)
			  ?: proxied_open_find(call->task, arg_int(call, 0), &to.open);
	if (err)
		return reply_error(err);
	if (!to.open.file)
		return from.open.file ? continue_staged(call, from) : dispatch_by_table(call);
	struct descriptor source;
	if (!from.open.file)
		return reply_error(descriptor_find(call->task, arg_int(call, 1), &source) ?: -EINVAL);
	if (!may_read(&from.open) || !may_write(&to.open))
		return reply_error(-EBADF);
	return reply_result(to.open.flags & O_APPEND ? -EINVAL
						     : copy_between_files(call, &from, &to, call->args[3]));
}
