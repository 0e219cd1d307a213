/*
 * sendfile, splice and copy_file_range on proxied files. Between two files, the supervisor copies. It cannot
 * reach the guest's pipes and sockets, so there the kernel runs the call, on a range of the placeholder that
 * has been staged for it.
 */
#include "emulation/core/dispatch.h"
#include "emulation/core/memory.h"
#include "emulation/proxied/file.h"

/* These calls may always do less than was asked. */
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
	if (call->number == SYS_copy_file_range && from->open.file == to->open.file &&
	    (size_t)labs(from->offset - to->offset) < size)
		return -EINVAL;
	long count = clamp_to_size_limit(call->task, to->offset, &size)
			     ?: copy_range_between(source_of(from->open.file), from->offset,
						   to->open.file->writer, to->offset, size);
	if (count <= 0)
		return count;
	err = contents_refresh(to->open.file, to->offset, count);
	err = err ?: move_offset(call, from, count) ?: move_offset(call, to, count);
	return err ?: count;
}

static int find_sides(const struct call *call, int from_index, struct side *from, int to_index,
		      struct side *to)
{
	return proxied_open_find(call->task, arg_int(call, from_index), &from->open)
		       ?: proxied_open_find(call->task, arg_int(call, to_index), &to->open);
}

struct verdict proxied_copy_file_range(struct call *call)
{
	struct side from = {.offset_address = call->args[1]}, to = {.offset_address = call->args[3]};
	int err = find_sides(call, 0, &from, 2, &to);
	if (err)
		return reply_error(err);
	const bool has_from = from.open.file, has_to = to.open.file;
	if (!has_from && !has_to)
		return dispatch_by_table(call);
	if (has_from != has_to) {
		struct descriptor other;
		err = descriptor_find(call->task, arg_int(call, has_from ? 2 : 0), &other);
		return reply_error(err
					   ?: S_ISDIR(other.host.st_mode) ? -EISDIR
				      : S_ISREG(other.host.st_mode)       ? -EXDEV
									  : -EINVAL);
	}
	if (arg_flags(call, 5))
		return reply_error(-EINVAL);
	if (!may_read(&from.open) || !may_write(&to.open) || (to.open.flags & O_APPEND))
		return reply_error(-EBADF);
	return reply_result(copy_between_files(call, &from, &to, call->args[4]));
}

struct staging {
	struct side side;
	struct file_id placeholder; /* the file may be gone by the time that the call returns */
	bool is_write;
};

static void after_staged_call(struct call *call, long *result, void *data)
{
	struct staging *staging = data;
	struct side *side = &staging->side;
	struct proxied_file *file = side->open.file =
		proxied_file_of(guest_file_find(sandbox_of(call), staging->placeholder));
	if (!file)
		return;
	if (*result > 0 && staging->is_write)
		*result = copy_range_between(file->placeholder, side->offset, file->writer, side->offset,
					     *result);
	if (*result > 0)
		*result = contents_refresh(file, 0, 0) ?: move_offset(call, side, *result) ?: *result;
	contents_unstage(file);
}

/* `places` has the indexes of the arguments: the file's offset, the size, and the other descriptor. */
static struct verdict continue_staged(struct call *call, struct proxied_open open, bool is_write,
				      const int places[3])
{
	AUTO_FREE struct staging *staging = NEW(struct staging);
	*staging = (struct staging){{open, call->args[places[0]], 0}, open.file->file.id, is_write};
	struct side *side = &staging->side;
	if (!(is_write ? may_write(&open) : may_read(&open)))
		return reply_error(-EBADF);
	bool waits = !(descriptor_flags(call->task, arg_int(call, places[2])) & O_NONBLOCK);
	size_t size = MIN(call->args[places[1]],
			  waits && call->number == SYS_sendfile ? MAX_COPY_BYTES : MAX_NONBLOCKING_BYTES);
	uint64_t scratch = call_scratch(call, sizeof(off_t));
	int err = find_offset(call, side) ?: guest_write(call, scratch, &side->offset, sizeof(off_t));
	if (!err && !is_write) {
		const off_t end = host_size_of(open.file);
		if (end < 0)
			return reply_error((int)end);
		size = MIN(size, (size_t)MAX(end - side->offset, 1));
	}
	err = err ?: contents_stage(open.file, is_write ? -1 : side->offset, size);
	if (err)
		return reply_error(err);
	call->args[places[0]] = scratch;
	call->args[places[1]] = size;
	return reply_continue_then(call, after_staged_call, TAKE(staging));
}

struct verdict proxied_sendfile(struct call *call)
{
	struct side from = {.offset_address = call->args[2]}, to = {0};
	int err = find_sides(call, 1, &from, 0, &to);
	if (err)
		return reply_error(err);
	if (!to.open.file)
		return from.open.file ? continue_staged(call, from.open, false, (int[]){2, 3, 0})
				      : dispatch_by_table(call);
	struct descriptor source;
	if (!from.open.file)
		return reply_error(descriptor_find(call->task, arg_int(call, 1), &source) ?: -EINVAL);
	if (!may_read(&from.open) || !may_write(&to.open))
		return reply_error(-EBADF);
	return reply_result(to.open.flags & O_APPEND ? -EINVAL
						     : copy_between_files(call, &from, &to, call->args[3]));
}

struct verdict proxied_splice(struct call *call)
{
	struct side from = {0}, to = {0};
	int err = find_sides(call, 0, &from, 2, &to);
	if (err)
		return reply_error(err);
	/* The kernel refuses the call unless the other end is a pipe. */
	if (from.open.file)
		return continue_staged(call, from.open, false, (int[]){1, 4, 2});
	if (to.open.file)
		return continue_staged(call, to.open, true, (int[]){3, 4, 0});
	return dispatch_by_table(call);
}
