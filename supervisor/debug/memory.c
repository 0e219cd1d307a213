/*
 * One guest's way into another's memory: process_vm_readv and process_vm_writev, and /proc/PID/mem.
 *
 * That file is the host's, but only ever open for reading, since a write to it would go through any page's
 * protection. So the calls of a process that has asked to write to it are watched, and we do the writing.
 */
#include <sys/uio.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/exec/state.h"
#include "emulation/exec/swaps.h"
#include "supervisor/debug/arch/registers.h"
#include "supervisor/debug/debuggee.h"

#define CHUNK_BYTES (64 << 10)
/* Of one call, so that it cannot hold up the others. */
#define MAX_TRANSFER_BYTES (64 << 20)
/* Code takes a host call for each word. */
#define MAX_FORCED_BYTES (512 << 10)
/* Each thread has a file of its own, and no close is seen. Past this, a write to an old one gives EBADF. */
#define MAX_WRITTEN_MEMORIES 1024
/* Marks a description that was opened for writing. fcntl cannot change it. */
#define WAS_FOR_WRITING O_DSYNC

struct written_memory {
	struct file_id file;
	pid_t pid;
	uint64_t memory_id;
};

/* See swaps.h: such a process is trusted not to have the loader's path changed under it. */
static bool is_in_guarded_exec(const struct process *process)
{
	if (!process_exec(process)->may_swap)
		return false;
	FOR_EACH_TASK(task, process->sandbox)
		if (task->process->memory_id == process->memory_id && is_in_exec(task))
			return true;
	return false;
}

static bool may_write_memory(const struct task *task, uint64_t address, size_t size)
{
	return !has_unchecked_image(task->process) && !is_in_guarded_exec(task->process) &&
	       !ASK_HOOKS(memory_is_sealed, task, address, size);
}

/* These two stop at the first page that the task itself could not use. */
static size_t plain_write(const struct task *task, uint64_t address, const void *bytes, size_t size)
{
	const struct iovec local = {(void *)bytes, size}, remote = {(void *)address, size};
	const ssize_t count = may_write_memory(task, address, 1)
				      ? process_vm_writev(task->tid, &local, 1, &remote, 1, 0)
				      : 0;
	return MAX(count, 0);
}

static size_t plain_read(const struct task *task, uint64_t address, void *bytes, size_t size)
{
	const struct iovec local = {bytes, size}, remote = {(void *)address, size};
	const ssize_t count = has_unchecked_image(task->process)
				      ? 0
				      : process_vm_readv(task->tid, &local, 1, &remote, 1, 0);
	return MAX(count, 0);
}

size_t debuggee_read(const struct task *task, uint64_t address, void *bytes, size_t size)
{
	/* Older kernels take no tag in a debugger's address, though they do in that call. */
	if (address == untagged(address) && plain_read(task, address, bytes, size) == size)
		return size;
	AUTO_CLOSE int fd =
		has_unchecked_image(task->process)
			? -1
			: open(short_printf("/proc/%d/mem", task->tid).text, O_RDONLY | O_CLOEXEC);
	const ssize_t count = fd < 0 ? 0 : pread(fd, bytes, size, (off_t)address);
	return MAX(count, 0);
}

/* Only through a stopped task can a tracer write to code. Words are aligned, so none lies in two pages. */
static size_t force_write(const struct task *task, uint64_t address, const char *bytes, size_t size)
{
	size_t done = 0;
	while (done < size) {
		uint64_t word;
		const size_t skipped = (address + done) % sizeof(word);
		const size_t part = MIN(size - done, sizeof(word) - skipped);
		const uint64_t place = address + done - skipped;
		if (!may_write_memory(task, place, sizeof(word)) ||
		    (part < sizeof(word) && debuggee_read(task, place, &word, sizeof(word)) != sizeof(word)))
			break;
		memcpy((char *)&word + skipped, bytes + done, part);
		if (code_word_set(task->tid, place, word))
			break;
		done += part;
	}
	return done;
}

size_t debuggee_write(const struct task *task, uint64_t address, const void *bytes, size_t size)
{
	/* Only a tracer's write clears the cache of instructions. */
	size_t done = CODE_CACHE_IS_COHERENT ? plain_write(task, address, bytes, size) : 0;
	for (const struct task *each = task->process->threads; each && done < size; each = each->next_thread)
		if (tracee_of(each)->state != TRACEE_RUNNING && tracee_of(each)->state != TRACEE_LISTENING)
			done += force_write(each, address + done, (const char *)bytes + done, size - done);
	if (!CODE_CACHE_IS_COHERENT && !done && debuggee_read(task, address, &(char){0}, 1))
		done = plain_write(task, address, bytes, size);
	return done;
}

/* A first thread that has exited has no memory. */
static const struct task *task_with_memory(const struct task *task)
{
	return task->tid == task->process->pid ? process_any_task(task->process) : task;
}

static int read_ranges(const struct call *call, int index, struct iovec **ranges)
{
	const size_t count = call->args[index + 1];
	if (count > IOV_MAX)
		return -EINVAL;
	*ranges = xresize(NULL, count + 1, sizeof(**ranges));
	int err = guest_read(call, call->args[index], *ranges, count * sizeof(**ranges));
	for (size_t i = 0; !err && i < count; i++)
		err = (*ranges)[i].iov_len > SSIZE_MAX ? -EINVAL : 0;
	return err;
}

struct cursor {
	struct iovec *next, *end;
};

static bool has_more(struct cursor *cursor)
{
	while (cursor->next < cursor->end && !cursor->next->iov_len)
		cursor->next++;
	return cursor->next < cursor->end;
}

static void advance(const struct cursor *cursor, size_t size)
{
	*cursor->next = (struct iovec){(void *)((uint64_t)cursor->next->iov_base + size),
				       cursor->next->iov_len - size};
}

static long copy_between(const struct task *from, struct cursor source, const struct task *to,
			 struct cursor destination)
{
	AUTO_FREE char *chunk = xresize(NULL, CHUNK_BYTES, 1);
	long total = 0;
	while (total < MAX_TRANSFER_BYTES && has_more(&source) && has_more(&destination)) {
		const size_t size = MIN(CHUNK_BYTES, MIN(source.next->iov_len, destination.next->iov_len));
		const size_t count = plain_read(from, (uint64_t)source.next->iov_base, chunk, size);
		const size_t copied = plain_write(to, (uint64_t)destination.next->iov_base, chunk, count);
		total += (long)copied;
		if (copied < size)
			return total ?: -EFAULT;
		advance(&source, size);
		advance(&destination, size);
	}
	return total;
}

static struct verdict transfer(struct call *call)
{
	AUTO_FREE struct iovec *local = NULL, *remote = NULL;
	int err = call->args[5] ? -EINVAL : read_ranges(call, 1, &local);
	struct cursor own = {local, err ? local : local + call->args[2]};
	if (err || !has_more(&own))
		return reply_result(err);
	err = read_ranges(call, 3, &remote);
	struct cursor other = {remote, err ? remote : remote + call->args[4]};
	if (err || !has_more(&other))
		return reply_result(err);
	const struct task *target =
		task_find(sandbox_of(call), pid_on_host(sandbox_of(call), arg_int(call, 0)));
	if (!target || !may_inspect(call->task, target))
		return reply_error(target ? -EPERM : -ESRCH);
	if (has_unchecked_image(target->process))
		return (struct verdict){.kind = VERDICT_PARKED};
	return reply_result(call->number == SYS_process_vm_readv
				    ? copy_between(target, other, call->task, own)
				    : copy_between(call->task, own, target, other));
}

struct verdict sys_process_vm_readv(struct call *call)
{
	return call_try_until_done(call, transfer);
}

struct verdict sys_process_vm_writev(struct call *call)
{
	return call_try_until_done(call, transfer);
}

/* NULL once the process has gone, or has another program. */
static const struct task *find_written(const struct sandbox *sandbox, const struct written_memory *memory)
{
	const struct task *task = task_find(sandbox, memory->pid);
	return task && task->process->memory_id == memory->memory_id ? task_with_memory(task) : NULL;
}

static void note_writer(const struct process *writer, struct written_memory memory)
{
	struct debug_process *state = debug_process(writer);
	if (!state->written_count)
		debugger_begin_watching(writer);
	for (size_t i = state->written_count; i--;)
		if (same_file(state->written[i].file, memory.file) ||
		    !find_written(writer->sandbox, &state->written[i]))
			state->written[i] = state->written[--state->written_count];
	if (state->written_count == MAX_WRITTEN_MEMORIES)
		memmove(state->written, state->written + 1, --state->written_count * sizeof(memory));
	state->written = xresize(state->written, state->written_count + 1, sizeof(memory));
	state->written[state->written_count++] = memory;
}

/* The description keeps to the memory that the process has now, whatever it goes on to run. */
int memory_file_open(struct task *target, int flags)
{
	const struct task *caller = task_find(target->sandbox, current_request.caller);
	const bool writes = (flags & O_ACCMODE) != O_RDONLY;
	struct stat st;
	if (!caller || !may_inspect(caller, target) || has_unchecked_image(target->process))
		return -EACCES;
	AUTO_CLOSE int fd = or_errno(open(short_printf("/proc/%d/mem", target->tid).text,
					  O_RDONLY | O_CLOEXEC | (writes ? WAS_FOR_WRITING : 0)));
	const int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (!err && writes)
		note_writer(caller->process, (struct written_memory){file_id_of(&st), target->process->pid,
								     target->process->memory_id});
	return err ?: take_fd(&fd);
}

static const struct written_memory *written_by(struct task *task, int fd)
{
	const struct debug_process *state = debug_process(task->process);
	struct stat st;
	if (!state->written_count || descriptor_host_stat(task, fd, &st))
		return NULL;
	for (size_t i = 0; i < state->written_count; i++)
		if (same_file(state->written[i].file, file_id_of(&st)))
			return &state->written[i];
	return NULL;
}

bool is_memory_file(struct task *task, int fd)
{
	return written_by(task, fd);
}

static long write_memory(const struct call *call, const struct task *target, uint64_t address)
{
	AUTO_FREE char *chunk = xresize(NULL, CHUNK_BYTES, 1);
	const size_t wanted = MIN(call->args[2], MAX_FORCED_BYTES);
	size_t total = 0;
	while (total < wanted) {
		const size_t size = MIN(CHUNK_BYTES, wanted - total);
		if (guest_read(call, call->args[1] + total, chunk, size))
			return -EFAULT;
		const size_t written = debuggee_write(target, address + total, chunk, size);
		total += written;
		if (written < size)
			return (long)total ?: -EIO;
	}
	return (long)total;
}

static void give_count(struct call *call UNUSED, long *result, void *count)
{
	*result = *(long *)count;
}

struct verdict serve_memory_write(struct call *call)
{
	const int fd = arg_int(call, 0);
	const struct written_memory *memory = written_by(call->task, fd);
	struct fd_info info;
	if (!memory || fd_info_read(call->task, fd, &info) || !(info.flags & WAS_FOR_WRITING))
		return reply_error(-EBADF);
	const bool has_offset = call->number == SYS_pwrite64;
	if (has_offset && (off_t)call->args[3] < 0)
		return reply_error(-EINVAL);
	const struct task *target = find_written(sandbox_of(call), memory);
	const long count =
		target ? write_memory(call, target, has_offset ? call->args[3] : info.position) : 0;
	if (has_offset || count <= 0)
		return reply_result(count);
	/* Any descriptor may be moved. */
	call->number = SYS_lseek;
	memcpy(call->args, (uint64_t[6]){fd, count, SEEK_CUR}, sizeof(call->args));
	long *kept = NEW(long);
	*kept = count;
	return reply_continue_then(call, give_count, kept);
}

void memory_files_inherit(const struct process *parent, const struct process *child)
{
	const struct debug_process *from = debug_process(parent);
	for (size_t i = 0; i < from->written_count; i++)
		APPEND(debug_process(child)->written, debug_process(child)->written_count) = from->written[i];
}

void memory_files_forget(const struct process *process)
{
	free(TAKE(debug_process(process)->written));
	debug_process(process)->written_count = 0;
}
