#include "supervisor/stdio/user_file.h"

#include "base/files.h"

static void keep_all_from_guest(struct user_file *file, off_t position, off_t size)
{
	file->position = position;
	file->size = size;
	file->start = file->least_size = file->counted = MAX(position, size);
}

void user_file_open(struct user_file *file, int fd, bool is_input)
{
	struct stat st = {0};
	fstat(fd, &st);
	*file = (struct user_file){fd, is_input, .appends = !is_input && (fcntl(fd, F_GETFL) & O_APPEND)};
	/* Now, before we are confined. A sandbox around us lets its output be read only along with writing.
	 */
	file->reader = is_input || file->appends ? -EBADF : reopen_fd(fd, O_RDONLY);
	if (file->reader == -EACCES)
		file->reader = reopen_fd(fd, O_RDWR);
	keep_all_from_guest(file, lseek(fd, 0, SEEK_CUR), st.st_size);
	/* As after <>, the user may have asked for what follows to be overwritten. */
	file->start = file->position;
}

void user_file_note_written(struct user_file *file, size_t size)
{
	file->position += (off_t)size;
	file->size = MAX(file->size, file->position);
}

static int look_again(struct user_file *file, struct stat *st)
{
	const off_t position = lseek(file->fd, 0, SEEK_CUR);
	if (position < 0 || fstat(file->fd, st))
		return or_errno(-1);
	if (!file->is_input && (position != file->position || st->st_size != file->size))
		keep_all_from_guest(file, position, st->st_size);
	file->position = position;
	file->size = st->st_size;
	/* Inside a sandbox, stdin may be a file to lseek alone. */
	if (S_ISFIFO(st->st_mode)) {
		file->size = lseek(file->fd, 0, SEEK_END);
		lseek(file->fd, position, SEEK_SET);
	}
	return 0;
}

/* Or a guest could fill the disk past its limit on output, where files have no holes. */
static bool count_hole(struct user_file *file, off_t end, uint64_t room, struct file_answer *answer)
{
	const off_t counted = MAX(file->counted, file->size);
	answer->output_bytes += MAX(end - counted, 0);
	if (answer->output_bytes <= room)
		file->counted = MAX(counted, end);
	return answer->output_bytes <= room;
}

static int64_t seek(struct user_file *file, const struct file_request *request, uint64_t room,
		    struct file_answer *answer)
{
	const off_t bases[] = {[SEEK_SET] = 0, [SEEK_CUR] = file->position, [SEEK_END] = file->size};
	off_t target;
	if (request->whence >= ARRAY_SIZE(bases) ||
	    __builtin_add_overflow(bases[request->whence], request->offset, &target) || target < 0)
		return -EINVAL;
	if (target == file->position)
		return target;
	if (target < file->start && !file->appends)
		return -EPERM;
	if (!file->is_input && !file->appends && !count_hole(file, target, room, answer))
		return -EFBIG;
	const off_t reached = lseek(file->fd, target - file->position, SEEK_CUR);
	if (reached < 0)
		return or_errno(-1);
	/* Someone who shares the offset has written just now. */
	if (reached != target && !file->appends) {
		lseek(file->fd, 0, SEEK_END);
		return -EPERM;
	}
	return file->position = target;
}

/* With O_APPEND it goes to the end, as on Linux. */
static int64_t write_at(struct user_file *file, const struct file_request *request, const void *data,
			uint64_t room, struct file_answer *answer)
{
	if (!file->appends && request->offset < file->start)
		return -EPERM;
	answer->output_bytes = request->size;
	if (!count_hole(file, file->appends ? 0 : request->offset, room, answer))
		return -EFBIG;
	const int written = or_errno(pwrite(file->fd, data, request->size, request->offset));
	if (written > 0)
		file->size = MAX(file->size, request->offset + written);
	return written;
}

static int64_t read_back(struct user_file *file, const struct file_request *request,
			 struct file_answer *answer)
{
	static char data[MAX_FILE_REQUEST_BYTES];
	const off_t offset = request->offset < 0 ? file->position : request->offset;
	if (offset < file->least_size)
		return -EPERM;
	/* What lies past the known size is another writer's. */
	const size_t size = MIN((off_t)MIN(request->whence, sizeof(data)), MAX(file->size - offset, 0));
	const int count = or_errno(pread(file->reader, data, size, offset));
	answer->data = data;
	answer->size = MAX(count, 0);
	if (count <= 0 || request->offset >= 0)
		return count;
	const int64_t reached =
		seek(file, &(struct file_request){.whence = SEEK_CUR, .offset = count}, 0, answer);
	return reached < 0 ? reached : count;
}

static int64_t resize(struct user_file *file, off_t size, uint64_t room, struct file_answer *answer)
{
	if (size < 0 || size == file->size)
		return size < 0 ? -EINVAL : 0;
	/* Others may append at any moment. */
	if (size < file->least_size || file->appends)
		return -EPERM;
	int err = count_hole(file, size, room, answer) ? or_errno(ftruncate(file->fd, size)) : -EFBIG;
	file->size = err ? file->size : size;
	return err;
}

static int64_t perform(struct user_file *file, const struct file_request *request, const void *data,
		       uint64_t room, struct file_answer *answer)
{
	if (file->is_input && request->operation != FILE_SEEK)
		return -EBADF;
	switch (request->operation) {
	case FILE_STAT:
		return file->size;
	case FILE_SEEK:
		return seek(file, request, room, answer);
	case FILE_WRITE_AT:
		return write_at(file, request, data, room, answer);
	case FILE_TRUNCATE:
		return resize(file, request->offset, room, answer);
	case FILE_SYNC:
		return or_errno(fsync(file->fd));
	case FILE_READ:
		return read_back(file, request, answer);
	case FILE_REOPEN:
		return file->appends ? -ESPIPE : seek(file, request, room, answer);
	default:
		return -EINVAL;
	}
}

struct file_answer user_file_serve(struct user_file *file, const struct file_request *request,
				   const void *data, uint64_t room)
{
	struct stat st = {0};
	const int err = look_again(file, &st);
	struct file_answer answer = {
		.device = st.st_dev,
		.inode = st.st_ino,
		.mode = st.st_mode,
		.modified_ns = (int64_t)(st.st_mtim.tv_sec * 1000000000ULL + st.st_mtim.tv_nsec)};
	answer.result = err ?: perform(file, request, data, room, &answer);
	return answer;
}
