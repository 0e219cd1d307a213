/* Seeking, sizing, mapping, locking and closing proxied files. */
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "emulation/core/dispatch.h"
#include "emulation/core/host_maps.h"
#include "emulation/core/memory.h"
#include "emulation/proxied/file.h"

static off_t sought_offset(const struct proxied_open *open, off_t offset, int whence)
{
	if (whence == SEEK_CUR && __builtin_add_overflow(offset, *offset_of(open), &offset))
		return -EINVAL;
	if (whence == SEEK_DATA || whence == SEEK_HOLE)
		contents_write_back(open->file, 0, INT64_MAX);
	/* The host knows its own limits and holes. Nothing else uses the position of its description. */
	offset = lseek(host_fd_of(open->file), offset, whence == SEEK_CUR ? SEEK_SET : whence);
	return offset < 0 ? or_errno(-1) : offset;
}

struct verdict proxied_lseek(struct call *call)
{
	struct proxied_open open;
	FIND_OR_DISPATCH(open, 0);
	off_t offset = sought_offset(&open, (off_t)call->args[1], arg_int(call, 2));
	if (offset >= 0)
		*offset_of(&open) = offset;
	return reply_result(offset);
}

static int may_grow_to(struct task *task, const struct proxied_file *file, off_t size)
{
	size_t last_byte = 1;
	return size > host_size_of(file) ? clamp_to_size_limit(task, size - 1, &last_byte) : 0;
}

struct verdict proxied_ftruncate(struct call *call)
{
	struct proxied_open open;
	FIND_OR_DISPATCH(open, 0);
	off_t size = (off_t)call->args[1];
	int err = size < 0 || !may_write(&open) ? -EINVAL : may_grow_to(call->task, open.file, size);
	return reply_result(err ?: or_errno(ftruncate(open.file->writer, size)) ?: contents_refresh(open.file, 0, 0));
}

struct verdict proxied_fallocate(struct call *call)
{
	struct proxied_open open;
	FIND_OR_DISPATCH(open, 0);
	int mode = arg_int(call, 1);
	off_t offset = (off_t)call->args[2], length = (off_t)call->args[3], end;
	if (offset < 0 || length <= 0 || !may_write(&open))
		return reply_error(offset < 0 || length <= 0 ? -EINVAL : -EBADF);
	if (__builtin_add_overflow(offset, length, &end))
		return reply_error(-EFBIG);
	/* It continues if the limits have room. */
	struct verdict verdict = dispatch_by_table(call);
	if (verdict.kind != VERDICT_CONTINUE)
		return verdict;
	bool changes_contents = mode & ~FALLOC_FL_KEEP_SIZE;
	int err = (mode & FALLOC_FL_KEEP_SIZE ? 0 : may_grow_to(call->task, open.file, end))
			  ?: (changes_contents ? contents_write_back(open.file, offset, INT64_MAX) : 0)
			  ?: or_errno(fallocate(open.file->writer, mode, offset, length));
	return reply_result(err ?: contents_refresh(open.file, offset, changes_contents ? SSIZE_MAX : 0));
}

struct verdict proxied_mmap(struct call *call)
{
	struct proxied_open open = {0};
	int flags = arg_int(call, 3);
	int err = flags & MAP_ANONYMOUS ? 0 : proxied_open_find(call->task, arg_int(call, 4), &open);
	/* Whatever its protection now, mprotect can widen it. */
	if (open.file && may_read(&open))
		err = contents_fill(open.file, (flags & MAP_SHARED) && may_write(&open));
	if (err)
		return reply_error(err);
	struct verdict verdict = dispatch_by_table(call);
	return verdict.kind == VERDICT_CONTINUE ? reply_continue_at_once() : verdict;
}

/* Which files the range maps is not known, so it syncs all that may have changed. */
struct verdict proxied_msync(struct call *call)
{
	int err = 0;
	for (struct proxied_file *file = proxied_io_of(sandbox_of(call))->by_host; file && !err;
	     file = file->hh.next) {
		err = contents_write_back(file, 0, INT64_MAX);
		if (!err && file->may_be_newer && (arg_int(call, 2) & MS_SYNC))
			err = or_errno(fdatasync(file->writer));
	}
	/* The kernel checks the arguments, and has nothing to do for a memfd. */
	if (!err && call_may_run(call))
		return reply_continue_at_once();
	const unsigned flags = arg_flags(call, 2) & ~MS_INVALIDATE;
	if (call->args[0] % page_bytes() || (flags && flags != MS_ASYNC && flags != MS_SYNC))
		return reply_error(-EINVAL);
	return reply_result(err ?: host_range_check(call->task->tid, call->args[0], call->args[1]));
}

struct verdict proxied_ioctl(struct call *call)
{
	struct proxied_open open;
	if (arg_flags(call, 1) != FIONREAD)
		return dispatch_by_table(call);
	int err = proxied_open_find(call->task, arg_int(call, 0), &open);
	/* FIONREAD changes nothing. */
	if (!open.file)
		return err ? reply_error(err) : reply_continue_at_once();
	const off_t size = host_size_of(open.file);
	int left = (int)(size - *offset_of(&open));
	return reply_result(size < 0 ? size : guest_write(call, call->args[2], &left, sizeof(left)));
}

/*
 * Locks are the kernel's, on the placeholder, whose position and size mean nothing. So spell the range out.
 */
static struct verdict lock_from_start(struct call *call, const struct proxied_open *open)
{
	struct flock lock;
	if (guest_read(call, call->args[2], &lock, sizeof(lock)) ||
	    (lock.l_whence != SEEK_CUR && lock.l_whence != SEEK_END))
		return dispatch_by_table(call);
	/* Only a query may write to the program's own description. */
	const bool is_query = arg_int(call, 1) == F_GETLK || arg_int(call, 1) == F_OFD_GETLK;
	if (!is_query && !call_is_retraced(call))
		return reply_retrace(call);
	const off_t base = lock.l_whence == SEEK_CUR ? *offset_of(open) : host_size_of(open->file);
	if (base < 0 || __builtin_add_overflow(lock.l_start, base, &lock.l_start))
		return reply_error(base < 0 ? (int)base : -EOVERFLOW);
	lock.l_whence = SEEK_SET;
	call->args[2] = is_query ? call->args[2] : call_scratch(call, sizeof(lock));
	const int err = guest_write(call, call->args[2], &lock, sizeof(lock));
	return err ? reply_error(err) : dispatch_by_table(call);
}

struct verdict proxied_fcntl(struct call *call)
{
	struct proxied_open open = {0};
	int command = arg_int(call, 1);
	bool is_lock = (command >= F_GETLK && command <= F_SETLKW) ||
		       (command >= F_OFD_GETLK && command <= F_OFD_SETLKW);
	int err = is_lock ? proxied_open_find(call->task, arg_int(call, 0), &open) : 0;
	if (err)
		return reply_error(err);
	return open.file ? lock_from_start(call, &open) : dispatch_by_table(call);
}

struct verdict proxied_close(struct call *call)
{
	struct descriptor descriptor;
	if (descriptor_find(call->task, arg_int(call, 0), &descriptor) == 0 &&
	    proxied_file_of(descriptor.file))
		proxied_file_note_close(proxied_file_of(descriptor.file), call->task->tid);
	/* Any descriptor may be closed. */
	return reply_continue_at_once();
}
