/* The copy of a file in its placeholder, which is what the guest maps. */
#include "emulation/core/signals.h"
#include "emulation/proxied/file.h"

#define CHUNK_BYTES 65536
/* For all placeholders together: the memory limit, but no less and no more than these. */
#define LEAST_BUDGET ((uint64_t)512 << 20)
#define GREATEST_BUDGET ((uint64_t)4 << 30)

off_t host_size_of(const struct proxied_file *file)
{
	struct stat st;
	return fstat(host_fd_of(file), &st) ? or_errno(-1) : st.st_size;
}

int source_of(const struct proxied_file *file)
{
	return file->may_be_newer ? file->placeholder : file->reader;
}

static uint64_t budget_of(const struct sandbox *sandbox)
{
	return MAX(MIN(THE_HOOK(most_memory, sandbox) ?: UINT64_MAX, GREATEST_BUDGET), LEAST_BUDGET);
}

/* All the sandboxes inside another share one more budget like its own, so they cannot starve it. */
static bool has_room(const struct proxied_io *io, uint64_t growth)
{
	const struct sandbox *top = sandbox_outermost(io->sandbox);
	uint64_t held_inside = 0;
	if (io->sandbox != top)
		FOR_EACH_IN_TREE(member, top)
			held_inside += member != top && proxied_io_of(member)
					       ? proxied_io_of(member)->held_bytes
					       : 0;
	return io->held_bytes + growth <= budget_of(io->sandbox) && held_inside + growth <= budget_of(top);
}

int contents_charge(struct proxied_file *file, uint64_t bytes)
{
	struct proxied_io *io = file->io;
	bool grows = bytes > file->held_bytes;
	if (grows && !has_room(io, bytes - file->held_bytes))
		proxied_io_drop_idle_files(io, 0);
	if (grows && !has_room(io, bytes - file->held_bytes))
		return -ENOMEM;
	io->held_bytes += bytes - file->held_bytes;
	file->held_bytes = bytes;
	return 0;
}

uint64_t proxied_io_stray_bytes(const struct sandbox *sandbox)
{
	uint64_t total = 0;
	for (const struct proxied_file *file = proxied_io_of(sandbox) ? proxied_io_of(sandbox)->by_host
								      : NULL;
	     file; file = file->hh.next) {
		struct stat st;
		if (!file->was_writable || fstat(file->placeholder, &st))
			continue;
		const uint64_t used = MIN(st.st_size, st.st_blocks * DEV_BSIZE);
		total += used - MIN(used, file->held_bytes);
	}
	return total;
}

long copy_range_between(int from, off_t from_offset, int to, off_t to_offset, size_t size)
{
	NOT_ZEROED char chunk[CHUNK_BYTES];
	long copied = 0;
	while ((size_t)copied < size) {
		int count =
			or_errno(pread(from, chunk, MIN(size - copied, sizeof(chunk)), from_offset + copied));
		if (count > 0)
			count = or_errno(pwrite(to, chunk, count, to_offset + copied));
		if (count <= 0)
			return copied ?: count;
		copied += count;
	}
	return copied;
}

int contents_fill(struct proxied_file *file, bool for_writing)
{
	const off_t size = file->is_filled ? 0 : host_size_of(file);
	int err = (int)MIN(size, 0);
	if (!err && !file->is_filled)
		err = contents_charge(file, size) ?: copy_contents(file->reader, file->placeholder);
	if (err)
		return err;
	file->is_filled = true;
	file->may_be_newer |= for_writing;
	return contents_refresh(file, 0, 0);
}

int contents_refresh(struct proxied_file *file, off_t offset, size_t size)
{
	if (!file->is_filled)
		return 0;
	off_t host_size = host_size_of(file);
	int err = (int)MIN(host_size, 0);
	if (!err && (uint64_t)host_size != file->held_bytes)
		err = contents_charge(file, host_size) ?: or_errno(ftruncate(file->placeholder, host_size));
	if (err || !size)
		return err;
	/*
	 * An idle file that is opened only for writing has no reader. Nobody has it mapped, so start afresh.
	 */
	if (file->reader < 0) {
		file->is_filled = false;
		return or_errno(ftruncate(file->placeholder, 0)) ?: contents_charge(file, 0);
	}
	long copied = copy_range_between(file->reader, offset, file->placeholder, offset, size);
	return (int)MIN(copied, 0);
}

int contents_stage(struct proxied_file *file, off_t offset, size_t size)
{
	int err = file->is_filled ? 0 : contents_charge(file, file->held_bytes + size + 2 * page_bytes());
	if (err)
		return err;
	file->stagings++;
	long copied = file->is_filled
			      ? 0
			      : copy_range_between(file->reader, offset, file->placeholder, offset, size);
	if (copied < 0)
		contents_unstage(file);
	return (int)MIN(copied, 0);
}

/* Pages that are still on their way through a pipe or a socket outlive this. */
void contents_unstage(struct proxied_file *file)
{
	if (file->stagings && !--file->stagings && !file->is_filled && ftruncate(file->placeholder, 0) == 0)
		contents_charge(file, 0);
}

/* Only the pages that differ, which leaves holes and times alone if nothing changed. */
static int write_back_chunk(const struct proxied_file *file, off_t offset, size_t size)
{
	NOT_ZEROED char mapped[CHUNK_BYTES], stored[CHUNK_BYTES];
	int count = or_errno(pread(file->placeholder, mapped, size, offset));
	count = count > 0 ? or_errno(pread(file->reader, stored, count, offset)) : count;
	for (int page = 0; page < count; page += SMALLEST_PAGE_BYTES) {
		int length = MIN(count - page, SMALLEST_PAGE_BYTES);
		bool differs = memcmp(mapped + page, stored + page, length) != 0;
		int written = differs ? or_errno(pwrite(file->writer, mapped + page, length, offset + page))
				      : length;
		if (written != length)
			return written < 0 ? written : -ENOSPC;
	}
	return MIN(count, 0);
}

int contents_write_back(struct proxied_file *file, off_t offset, off_t end)
{
	const off_t size = file->may_be_newer ? host_size_of(file) : 0;
	int err = (int)MIN(size, 0);
	end = MIN(end, size);
	for (; !err && offset < end; offset += CHUNK_BYTES)
		err = write_back_chunk(file, offset, MIN(end - offset, CHUNK_BYTES));
	return err;
}

int clamp_to_size_limit(struct task *task, off_t offset, size_t *size)
{
	struct rlimit limit;
	if (!*size || prlimit(task->tid, RLIMIT_FSIZE, NULL, &limit))
		return 0;
	if ((rlim_t)offset >= limit.rlim_cur) {
		signal_process(task->process, SIGXFSZ, task->process->pid);
		return -EFBIG;
	}
	*size = MIN(*size, limit.rlim_cur - offset);
	return 0;
}
