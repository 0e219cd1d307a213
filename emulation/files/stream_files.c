#include "emulation/files/stream_files.h"

#include <sys/ioctl.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/core/table.h"
#include "emulation/files/inotify.h"

#define NS_PER_SECOND 1000000000
/* So that no sum of a start, an offset and a size overflows. */
#define MAX_OFFSET (INT64_MAX / 4)

struct file_wait {
	struct parked parked;
	struct stream_file *file;
	struct file_request request;
	int64_t start; /* of the file as this descriptor shows it */
	int number;    /* for FILE_REOPEN */
	/* For FILE_WRITE_AT and FILE_READ: what is left of the guest's buffers, and how much is done. */
	struct iovec *vectors;
	size_t first_vector, vector_count, done;
	/* For FILE_STAT. */
	struct stat st;
	stat_giver *give;
	struct file_wait *prev, *next;
};

static void take_turn_soon(struct stream_file *file)
{
	if (file->waits && !file->is_asking && file->turn.state == IO_IDLE)
		reactor_post(file->sandbox->reactor, &file->turn);
}

/* Each chunk is copied only at its turn, so a crowd of writers holds none. */
static long gather(struct stream_file *file, struct file_wait *wait)
{
	file->data = xresize(NULL, MAX_FILE_REQUEST_BYTES, 1);
	const long size =
		guest_gather(&wait->parked.call, wait->vectors + wait->first_vector,
			     wait->vector_count - wait->first_vector, file->data, MAX_FILE_REQUEST_BYTES);
	file->request.offset += (int64_t)wait->done;
	file->request.size = MAX(size, 0);
	return size;
}

static void take_turn(struct io_op *op, int result UNUSED)
{
	struct stream_file *file = CONTAINER_OF(op, struct stream_file, turn);
	struct file_wait *wait = file->asker = file->waits;
	if (!wait)
		return;
	file->is_asking = true;
	file->request = wait->request;
	if (wait->request.operation == FILE_READ) {
		file->request.whence = MIN(wait->vectors->iov_len, MAX_FILE_REQUEST_BYTES);
		file->request.offset += file->request.offset < 0 ? 0 : (int64_t)wait->done;
	}
	if (wait->request.operation == FILE_WRITE_AT && gather(file, wait) <= 0)
		stream_file_answer(file, &(struct file_answer){.result = -EFAULT});
	else
		file->ask(file);
}

/* False if nothing is left. */
static bool advance(struct file_wait *wait, size_t size)
{
	wait->done += size;
	for (; wait->first_vector < wait->vector_count; wait->first_vector++) {
		struct iovec *vector = &wait->vectors[wait->first_vector];
		if (size < vector->iov_len) {
			*vector = (struct iovec){(char *)vector->iov_base + size, vector->iov_len - size};
			return wait->done < MAX_RW_COUNT;
		}
		size -= vector->iov_len;
	}
	return false;
}

/* grep and tar know their own output by its device and inode, when they meet it in the folder that they read.
 */
static dev_t device_in_view(const struct task *task, dev_t device)
{
	const struct vfs_mount *mount = task->fs->cwd->mount;
	return mount->host && mount->device && mount->root->host.device == device ? mount->device : device;
}

static struct verdict give_stat(struct file_wait *wait, const struct file_answer *answer)
{
	struct stat *st = &wait->st;
	if (answer->result >= 0) {
		st->st_dev = device_in_view(wait->parked.call.task, answer->device);
		st->st_ino = answer->inode;
		st->st_mode = S_IFREG | (answer->mode & ACCESSPERMS);
		st->st_size = MAX(answer->result - wait->start, 0);
		st->st_blocks = st->st_size / DEV_BSIZE + (st->st_size % DEV_BSIZE != 0);
		st->st_mtim = st->st_ctim = (struct timespec){answer->modified_ns / NS_PER_SECOND,
							      answer->modified_ns % NS_PER_SECOND};
	}
	return wait->give(&wait->parked.call, st, NULL);
}

struct reopened_files {
	int64_t starts[REOPENED_FD_COUNT];
};

PROCESS_STATE(reopened_files, reopened_files, stream_files_part)

static int64_t *start_at(const struct call *call, int fd)
{
	return &reopened_files(call->task->process)->starts[fd - FIRST_REOPENED_FD];
}

static int64_t start_of(const struct call *call, int fd)
{
	return IS_REOPENED_FD(fd) ? *start_at(call, fd) : 0;
}

static void conclude(struct file_wait *wait, const struct file_answer *answer)
{
	int64_t result = (int64_t)wait->done ?: answer->result;
	if (wait->request.operation == FILE_SEEK && result >= 0)
		result = result < wait->start ? -EINVAL : result - wait->start;
	if (wait->request.operation == FILE_REOPEN) {
		*start_at(&wait->parked.call, wait->number) =
			wait->request.whence == SEEK_END ? MIN(result, MAX_OFFSET) : MIN(result, 0);
		result = wait->number;
	}
	parked_finish(&wait->parked, wait->give ? give_stat(wait, answer) : reply_result(result));
}

void stream_file_answer(struct stream_file *file, const struct file_answer *given)
{
	if (!file->is_asking)
		return;
	/* The holder may be a guest, and the kernel's own codes would restart the call. */
	struct file_answer answer = *given;
	answer.result = answer.result <= -ERESTARTSYS ? -EIO : answer.result;
	struct file_wait *wait = TAKE(file->asker);
	file->is_asking = false;
	free(TAKE(file->data));
	if (wait && wait->request.operation == FILE_READ && answer.result > 0) {
		file->request.size = MIN(answer.size, file->request.whence);
		answer.result = guest_write(&wait->parked.call, (uintptr_t)wait->vectors->iov_base,
					    answer.data, file->request.size)
					?: (int64_t)file->request.size;
	}
	const bool has_more = wait && wait->vectors && answer.result > 0 &&
			      advance(wait, MIN((uint64_t)answer.result, file->request.size));
	if (wait && !has_more)
		conclude(wait, &answer);
	take_turn_soon(file);
}

void stream_file_add(struct stream_file *file, struct sandbox *sandbox, struct file_id pipe)
{
	file->sandbox = sandbox;
	file->pipe = pipe;
	file->turn.done = take_turn;
	DL_APPEND(stream_files_of(sandbox)->all, file);
	CALL_HOOKS(streams_changed, sandbox, stream_files_of(sandbox)->all);
}

void stream_file_remove(struct stream_file *file)
{
	struct sandbox *sandbox = TAKE(file->sandbox);
	if (!sandbox)
		return;
	while (file->waits)
		conclude(file->waits, &(struct file_answer){.result = -ESPIPE});
	file->is_asking = false;
	free(TAKE(file->data));
	reactor_cancel(sandbox->reactor, &file->turn);
	DL_DELETE(stream_files_of(sandbox)->all, file);
	CALL_HOOKS(streams_changed, sandbox, stream_files_of(sandbox)->all);
}

static void release_wait(struct parked *parked)
{
	AUTO_FREE struct file_wait *wait = CONTAINER_OF(parked, struct file_wait, parked);
	if (wait->file->asker == wait)
		wait->file->asker = NULL;
	DL_DELETE(wait->file->waits, wait);
	free(wait->vectors);
}

static struct verdict wait_for_holder(const struct call *call, struct stream_file *file,
				      struct file_wait model)
{
	struct file_wait *wait = NEW(struct file_wait);
	*wait = model;
	wait->file = file;
	wait->parked = (struct parked){.release = release_wait, .ignores_signals = true};
	DL_APPEND(file->waits, wait);
	take_turn_soon(file);
	return call_park(call, &wait->parked);
}

static struct verdict ask_for(const struct call *call, struct stream_file *file, struct file_request request)
{
	const int64_t start = start_of(call, arg_int(call, 0));
	if (request.whence == SEEK_SET && request.offset >= 0)
		request.offset += request.offset > MAX_OFFSET ? 0 : start;
	return wait_for_holder(call, file, (struct file_wait){.request = request, .start = start});
}

static struct verdict seek(const struct call *call, struct stream_file *file)
{
	return ask_for(call, file,
		       (struct file_request){FILE_SEEK, arg_flags(call, 2), (int64_t)call->args[1], 0});
}

static struct verdict resize(const struct call *call, struct stream_file *file)
{
	return ask_for(call, file, (struct file_request){FILE_TRUNCATE, .offset = (int64_t)call->args[1]});
}

/* As some file systems say, so callers fall back on writing or on ftruncate. */
static struct verdict cannot_reserve(const struct call *call UNUSED, struct stream_file *file UNUSED)
{
	return reply_error(-EOPNOTSUPP);
}

static struct verdict synchronize(const struct call *call, struct stream_file *file)
{
	return ask_for(call, file, (struct file_request){.operation = FILE_SYNC});
}

static struct verdict write_at(const struct call *call, struct stream_file *file)
{
	const int64_t offset = (int64_t)call->args[3];
	const size_t count = call->number == SYS_pwrite64 ? 1 : call->args[2];
	if (count > IOV_MAX || offset < 0 || offset > MAX_OFFSET)
		return reply_error(-EINVAL);
	AUTO_FREE struct iovec *vectors = xresize(NULL, count + 1, sizeof(*vectors));
	*vectors = (struct iovec){(void *)call->args[1], call->args[2]};
	int err = call->number == SYS_pwrite64
			  ? 0
			  : guest_read(call, call->args[1], vectors, count * sizeof(*vectors));
	struct file_wait wait = {
		.request = {FILE_WRITE_AT, .offset = offset + start_of(call, arg_int(call, 0))},
		.vectors = vectors,
		.vector_count = count};
	if (err || !advance(&wait, 0))
		return reply_result(err);
	vectors = NULL;
	return wait_for_holder(call, file, wait);
}

static struct verdict read_back(const struct call *call, struct stream_file *file)
{
	const bool has_offset = call->number == SYS_pread64;
	if (has_offset && call->args[3] > MAX_OFFSET)
		return reply_error(-EINVAL);
	if (!call->args[2])
		return reply_result(0);
	struct iovec *vector = NEW(struct iovec);
	*vector = (struct iovec){(void *)call->args[1], call->args[2]};
	const int64_t offset = has_offset ? (int64_t)call->args[3] + start_of(call, arg_int(call, 0)) : -1;
	return wait_for_holder(call, file,
			       (struct file_wait){.request = {FILE_READ, .offset = offset},
						  .vectors = vector,
						  .vector_count = 1});
}

/* O_NONBLOCK means nothing to a file, but would make a write to the pipe short. Any descriptor's flags may be
 * set. */
static struct verdict keep_blocking(const struct call *call, struct stream_file *file UNUSED)
{
	return call->number == SYS_ioctl || (arg_int(call, 2) & O_NONBLOCK) ? reply_result(0)
									    : reply_continue_at_once();
}

static const struct stream_call {
	int number, command;
	struct verdict (*handle)(const struct call *call, struct stream_file *file);
} stream_calls[] = {
#define STREAM_CALL(name, command, handler) {SYS_##name, command, handler},
#include "emulation/files/stream_calls.def"
#undef STREAM_CALL
};

static const struct stream_call *stream_call_of(int number, const uint64_t args[6])
{
	const bool is_reopened = IS_REOPENED_FD((int)args[0]);
	for (size_t i = 0;
	     ((uint32_t)args[0] <= STDERR_FILENO || is_reopened) && i < ARRAY_SIZE(stream_calls); i++) {
		const int command = stream_calls[i].command;
		if (stream_calls[i].number == number &&
		    (command == IF_REOPENED ? is_reopened
					    : command == ANY_COMMAND || command == (int)args[1]))
			return &stream_calls[i];
	}
	return NULL;
}

bool is_stream_call(int number, const uint64_t args[6])
{
	return stream_call_of(number, args);
}

/* A child sandbox may have been handed its parent's stdin as it is. */
static struct stream_file *find(struct sandbox *sandbox, const struct stat *st)
{
	FOR_SELF_AND_ANCESTORS(each, sandbox)
		for (struct stream_file *file = stream_files_of(each)->all; file; file = file->next)
			if (same_file(file->pipe, file_id_of(st)))
				return file;
	return NULL;
}

static bool has_any(struct sandbox *sandbox)
{
	FOR_SELF_AND_ANCESTORS(each, sandbox)
		if (stream_files_of(each)->all)
			return true;
	return false;
}

static struct stream_file *find_at(struct task *task, int fd)
{
	struct stat st;
	return has_any(task->sandbox) && descriptor_host_stat(task, fd, &st) == 0 ? find(task->sandbox, &st)
										  : NULL;
}

bool is_output_file(struct task *task, int fd)
{
	const struct stream_file *file = find_at(task, fd);
	return file && !file->is_input;
}

bool is_pipe_of_output_file(struct sandbox *sandbox, const struct stat *st)
{
	const struct stream_file *file = S_ISFIFO(st->st_mode) ? find(sandbox, st) : NULL;
	return file && !file->is_input;
}

static bool is_free(const struct call *call, int fd)
{
	struct stat st;
	return descriptor_host_stat(call->task, fd, &st) == -EBADF;
}

/* None if the program is refilling a standard stream, or has so many open that another thread may get there
 * first. */
static int choose_number(const struct call *call)
{
	if (is_free(call, STDIN_FILENO) || is_free(call, STDOUT_FILENO) || is_free(call, STDERR_FILENO) ||
	    !is_free(call, FIRST_REOPENED_FD / 2) || !is_free(call, FIRST_REOPENED_FD - 1))
		return -1;
	int number = FIRST_REOPENED_FD;
	while (IS_REOPENED_FD(number) &&
	       (!is_free(call, number) || ASK_HOOKS(fd_is_hidden, call->task, number, NULL)))
		number++;
	return IS_REOPENED_FD(number) ? number : -1;
}

int install_where_reads_trap(const struct call *call, int fd, bool close_on_exec)
{
	return call_replace_fd(call, fd, choose_number(call), close_on_exec);
}

struct verdict stream_file_reply_reopened(const struct call *call, const struct stat *st, int fd, int flags)
{
	const int number = flags & O_APPEND ? -1 : install_where_reads_trap(call, fd, flags & O_CLOEXEC);
	if (number < 0)
		return reply_fd(call, fd, flags & O_CLOEXEC);
	set_nonblocking(fd, false);
	close(fd);
	const struct file_request request = {FILE_REOPEN,
					     .whence = flags & (O_CREAT | O_TRUNC) ? SEEK_END : SEEK_CUR};
	return wait_for_holder(call, find(sandbox_of(call), st),
			       (struct file_wait){.request = request, .number = number});
}

static bool serve(struct call *call, struct verdict *verdict)
{
	const struct stream_call *kind = stream_call_of(call->number, call->args);
	struct stream_file *file = kind && kind->handle ? find_at(call->task, arg_int(call, 0)) : NULL;
	if (!file || (file->is_input ? kind->handle != seek || IS_REOPENED_FD(arg_int(call, 0))
				     : arg_int(call, 0) == STDIN_FILENO))
		return false;
	if (start_of(call, arg_int(call, 0)) < 0) {
		/* It stays a pipe, but a copy onto it begins by emptying it. */
		*verdict = reply_result(0);
		return kind->handle == resize && !call->args[1];
	}
	*verdict = kind->handle(call, file);
	return true;
}

bool stream_file_stat(const struct call *call, int fd, const struct stat *st, stat_giver *give,
		      struct verdict *verdict)
{
	struct stream_file *file = S_ISFIFO(st->st_mode) ? find(sandbox_of(call), st) : NULL;
	if (!file || file->is_input || start_of(call, fd) < 0)
		return false;
	*verdict = wait_for_holder(call, file,
				   (struct file_wait){.request.operation = FILE_STAT,
						      .start = start_of(call, fd),
						      .st = *st,
						      .give = give});
	return true;
}

static bool intercept(struct call *call)
{
	struct verdict verdict;
	if (!inotify_serve(call, &verdict) && !serve(call, &verdict))
		return false;
	if (verdict.kind != VERDICT_PARKED)
		call_answer(call, verdict);
	return true;
}

static void inherit(struct task *parent, struct task *task, uint64_t clone_flags UNUSED)
{
	if (parent && parent->process != task->process)
		*reopened_files(task->process) = *reopened_files(parent->process);
}

struct part stream_files_part = {
	.sandbox_bytes = sizeof(struct stream_files),
	.process_bytes = sizeof(struct reopened_files),
	.hooks.task_birth = inherit,
	.hooks.call_intercept = intercept,
	.hooks.is_output_pipe = is_pipe_of_output_file,
};
