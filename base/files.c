#include "base/files.h"

#include <linux/fs.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/broker.h"
#include "base/sort.h"

struct short_text short_printf(const char *format, ...)
{
	struct short_text result;
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);
	return result;
}

struct short_text decimal(uint64_t number)
{
	struct short_text result;
	size_t length = 1;
	for (uint64_t rest = number; rest >= 10; rest /= 10)
		length++;
	result.text[length] = '\0';
	for (; length; number /= 10)
		result.text[--length] = (char)('0' + number % 10);
	return result;
}

bool parse_decimal(const char *text, uint64_t limit, uint64_t *number)
{
	if (!*text || (text[0] == '0' && text[1]))
		return false;
	for (*number = 0; *text; text++)
		if (*text < '0' || *text > '9' || __builtin_mul_overflow(*number, 10, number) ||
		    __builtin_add_overflow(*number, *text - '0', number))
			return false;
	return *number <= limit;
}

uint64_t number_after(const char *text, const char *label, int base, uint64_t otherwise)
{
	const char *found = strstr(text, label);
	return found ? strtoull(found + strlen(label), NULL, base) : otherwise;
}

struct short_text fd_path(int fd)
{
	return short_printf("/proc/self/fd/%d", fd);
}

int reopen_fd(int fd, int flags)
{
	return or_errno(open(fd_path(fd).text, (flags & ~O_NOFOLLOW) | O_CLOEXEC | O_NOCTTY));
}

bool fds_share_file(int a, int b)
{
	struct stat first, second;
	return fstat(a, &first) == 0 && fstat(b, &second) == 0 &&
	       same_file(file_id_of(&first), file_id_of(&second));
}

int set_nonblocking(int fd, bool nonblocking)
{
	int on = nonblocking;
	return or_errno(ioctl(fd, FIONBIO, &on));
}

void close_all_but(int *fds, size_t count)
{
	qsort(fds, count, sizeof(*fds), compare_ints);
	unsigned first = 0;
	for (size_t i = 0; i < count; first = fds[i++] + 1)
		if ((unsigned)fds[i] > first)
			close_range(first, fds[i] - 1, 0);
	closefrom((int)first);
}

void raise_descriptor_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, (rlim_t)1 << 20));
	setrlimit(RLIMIT_NOFILE, &limit);
}

int write_all(int fd, const void *data, size_t size)
{
	for (const char *next = data; size;) {
		ssize_t written = write(fd, next, size);
		if (written < 0 && errno == EAGAIN) {
			poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
		} else if (written < 0 && errno != EINTR) {
			return or_errno(written);
		} else if (written > 0) {
			next += written;
			size -= written;
		}
	}
	return 0;
}

int read_to_end(int fd, struct buffer *out, size_t limit)
{
	for (size_t total = 0; total <= limit;) {
		size_t room = MAX(4096, MIN(total, 1 << 20));
		int got = or_errno(read(fd, buffer_reserve(out, room), room));
		if (got <= 0)
			return got;
		buffer_set_length(out, out->length + got);
		total += got;
	}
	return -EFBIG;
}

int read_file_at(int dir_fd, const char *path, struct buffer *out, size_t limit)
{
	/* O_NONBLOCK: a FIFO in the file's place must not stall us. */
	AUTO_CLOSE int fd = or_errno(openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
	return fd < 0 ? fd : read_to_end(fd, out, limit);
}

int read_link_at(int dir_fd, const char *path, char target[PATH_MAX])
{
	int length = or_errno(readlinkat(dir_fd, path, target, PATH_MAX - 1));
	target[MAX(length, 0)] = '\0';
	return MIN(length, 0);
}

static int copy_range(int from, int to, off_t start, off_t end)
{
	NOT_ZEROED char chunk[65536];
	while (start < end) {
		off_t in = start, out = start;
		ssize_t copied = copy_file_range(from, &in, to, &out, end - start, 0);
		if (copied < 0) {
			copied = pread(from, chunk, MIN((off_t)sizeof(chunk), end - start), start);
			if (copied > 0)
				copied = pwrite(to, chunk, copied, start);
		}
		if (copied <= 0)
			return or_errno(copied);
		start += copied;
	}
	return 0;
}

int copy_contents(int from, int to)
{
	struct stat st;
	if (fstat(from, &st))
		return or_errno(-1);
	if (st.st_blocks && st.st_size <= SMALLEST_PAGE_BYTES)
		return copy_range(from, to, 0, st.st_size);
	if (!st.st_size || ioctl(to, FICLONE, from) == 0)
		return 0;
	off_t position = 0;
	while (position < st.st_size) {
		off_t start = lseek(from, position, SEEK_DATA);
		if (start < 0 && errno == ENXIO)
			break;
		off_t end = start < 0 ? -1 : lseek(from, start, SEEK_HOLE);
		if (end <= start) {
			start = position;
			end = st.st_size;
		}
		int err = copy_range(from, to, start, end);
		if (err)
			return err;
		position = end;
	}
	return position == st.st_size ? 0 : or_errno(ftruncate(to, st.st_size));
}

/* Where holes cannot be found, there are none. */
static off_t next_data(int fd, off_t position, off_t size)
{
	off_t start = lseek(fd, position, SEEK_DATA);
	return start >= 0 ? start : errno == ENXIO ? size : position;
}

bool contents_are_equal(int a, int b, off_t size)
{
	NOT_ZEROED char first[32 << 10], second[sizeof(first)];
	for (off_t position = 0; position < size;) {
		const ssize_t length = MIN(size - position, (off_t)sizeof(first));
		if (pread(a, first, length, position) != length ||
		    pread(b, second, length, position) != length || memcmp(first, second, length) != 0)
			return false;
		position += length;
		if (position < size && !first[length - 1]) {
			const off_t in_a = next_data(a, position, size), in_b = next_data(b, position, size);
			position = MIN(in_a, in_b);
		}
	}
	return true;
}

int copy_with_times(int from, int to, bool with_contents)
{
	struct stat st;
	int err = or_errno(fstat(from, &st)) ?: with_contents ? copy_contents(from, to) : 0;
	return err ?: broker_set_times(to, NULL, (struct timespec[]){st.st_atim, st.st_mtim});
}

int copy_to_new_file(int from, int dir_fd, const char *name, bool with_contents)
{
	AUTO_CLOSE int to = or_errno(openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
	if (to < 0)
		return to;
	int err = copy_with_times(from, to, with_contents);
	if (err)
		unlinkat(dir_fd, name, 0);
	return err;
}

int probe_lease(int fd, int type)
{
	/* A host process that opens the file now breaks the lease, and SIGIO would end us. */
	fcntl(fd, F_SETSIG, SIGURG);
	int err = or_errno(fcntl(fd, F_SETLEASE, type));
	if (!err)
		fcntl(fd, F_SETLEASE, F_UNLCK);
	return err;
}

int open_text_file(const char *name, const void *data, size_t size)
{
	AUTO_CLOSE int fd = or_errno(memfd_create(name, MFD_CLOEXEC));
	if (fd < 0)
		return fd;
	return write_all(fd, data, size) ?: reopen_fd(fd, O_RDONLY);
}

int visit_folder(int dir_fd, entry_visitor *visit, void *context)
{
	int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
	AUTO_CLOSE int fd = or_errno(openat(dir_fd, ".", flags | O_NOATIME));
	if (fd == -EPERM)
		fd = or_errno(openat(dir_fd, ".", flags));
	/* Finding "." takes the right to search the folder, which listing it does not. */
	if (fd == -EACCES)
		fd = reopen_fd(dir_fd, flags);
	if (fd < 0)
		return fd;
	NOT_ZEROED _Alignas(struct dirent64) char chunk[16384];
	int size;
	while ((size = or_errno(getdents64(fd, chunk, sizeof(chunk)))) > 0) {
		for (int offset = 0; offset < size;) {
			const struct dirent64 *entry = (const struct dirent64 *)(chunk + offset);
			int result = is_dot_or_dot_dot(entry->d_name) ? 0 : visit(entry, context);
			if (result)
				return result;
			offset += entry->d_reclen;
		}
	}
	return size;
}

static int collect_name(const struct dirent64 *entry, void *names)
{
	strings_add(names, entry->d_name);
	return 0;
}

int list_folder(int dir_fd, struct strings *names)
{
	return visit_folder(dir_fd, collect_name, names);
}

int sync_folder_at(int dir_fd, const char *name)
{
	AUTO_CLOSE int fd = or_errno(openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	return fd < 0 ? fd : or_errno(fsync(fd));
}

bool exists_in(const char *folder, const char *name)
{
	AUTO_FREE char *path = path_join(folder, name);
	return access(path, F_OK) == 0;
}

int make_folders(const char *path, mode_t mode)
{
	int err = or_errno(mkdir(path, mode));
	if (err == -ENOENT && strchr(path + 1, '/')) {
		AUTO_FREE char *parent = path_parent(path);
		err = make_folders(parent, mode) ?: or_errno(mkdir(path, mode));
	}
	return err == -EEXIST ? 0 : err;
}

bool is_dot_or_dot_dot(const char *name)
{
	return name[0] == '.' && (!name[1] || (name[1] == '.' && !name[2]));
}

const char *path_below(const char *path, const char *folder)
{
	size_t length = streq(folder, "/") ? 0 : strlen(folder);
	if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length + (path[length] == '/');
}

bool path_is_below_any(const char *path, const struct strings *folders)
{
	for (size_t i = 0; i < folders->count; i++)
		if (path_below(path, folders->items[i]))
			return true;
	return false;
}

char *path_join(const char *folder, const char *name)
{
	bool needs_slash = *folder && *name && folder[strlen(folder) - 1] != '/';
	return xprintf("%s%s%s", folder, needs_slash ? "/" : "", name);
}

void path_relocate(char **path, const char *from, const char *to)
{
	const char *rest = path_below(*path, from);
	if (!rest)
		return;
	AUTO_FREE char *old = *path;
	*path = path_join(to, rest);
}

const char *path_last_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

char *path_parent(const char *path)
{
	const char *slash = strrchr(path, '/');
	return xstrndup(path, slash ? MAX(slash - path, 1) : 0);
}

char *path_normalize(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	struct buffer out = {0};
	char *rest;
	for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
		if (!is_dot_or_dot_dot(name))
			buffer_printf(&out, "/%s", name);
		else if (name[1] && out.length)
			buffer_set_length(&out, strrchr(out.data, '/') - out.data);
	}
	if (!out.length)
		buffer_add_text(&out, "/");
	return buffer_take(&out);
}

void path_widen(char **folder, const char *path)
{
	*folder = *folder ?: xstrdup(path);
	while (!path_below(path, *folder)) {
		AUTO_FREE char *too_deep = *folder;
		*folder = path_parent(too_deep);
	}
}
