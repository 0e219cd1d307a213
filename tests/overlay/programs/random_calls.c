/* usage: random_calls SEED COUNT, or random_calls tree */
#include "random_calls.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SLOTS 6
#define MAX_DEPTH 4
#define MAX_OFFSET 20000
#define PICK(array) ((array)[below(ARRAY_SIZE(array))])

struct path {
	int dir_fd;
	char text[128];
};

static struct slot {
	ino_t inode;
	int fd;
	bool is_reader, is_handle;
	/* The one difference that an overlay may show: it keeps the old contents. */
	bool may_be_stale;
} slots[SLOTS];

static uint64_t state;
static const char *const names[] = {"a", "b", "c", "d", "e", "f"};
static const mode_t modes[] = {0755, 0755, 0755, 0700, 0777, 01777, 0750, 0755, 0555, 0644, 0300};

static unsigned below(unsigned limit)
{
	state = state * 6364136223846793005U + 1442695040888963407U;
	return (state >> 33) % limit;
}

static void append(struct path *path, const char *name)
{
	size_t length = strlen(path->text);
	snprintf(path->text + length, sizeof(path->text) - length, "%s%s", length ? "/" : "", name);
}

/* Goes down through what is there, so that most calls succeed. Ends at a random name if `fresh`. */
static struct path choose_from(int dir_fd, bool fresh)
{
	struct path path = {.dir_fd = dir_fd};
	for (int depth = 1;; depth++) {
		struct names found = names_in(dir_fd, *path.text ? path.text : ".");
		const struct dirent *entry = found.count > 0 ? found.entries[below(found.count)] : NULL;
		bool leads_on =
			entry && (entry->d_type == DT_DIR || !below(entry->d_type == DT_LNK ? 2 : 30));
		bool descends = leads_on && depth < MAX_DEPTH && below(4);
		append(&path, descends || (entry && !fresh && below(20)) ? entry->d_name : PICK(names));
		names_free(found);
		if (!descends)
			break;
	}
	static const char *const odd_endings[] = {"", ".", "..", "../a"};
	if (!below(25))
		append(&path, PICK(odd_endings));
	printf(" %s", path.text);
	return path;
}

static struct slot *choose_slot(void)
{
	unsigned index = below(SLOTS);
	printf(" #%u", index);
	return &slots[index];
}

/* Reads and writes do not trap, so on an O_PATH handle they fail with its placeholder's error, not EBADF. */
static const struct slot *choose_slot_for_io(void)
{
	static const struct slot closed = {.fd = -1};
	const struct slot *slot = choose_slot();
	return slot->is_handle ? &closed : slot;
}

static struct path choose(bool fresh)
{
	int fd = below(10) ? -1 : choose_slot()->fd;
	return choose_from(fd < 0 ? AT_FDCWD : fd, fresh);
}

static bool report(long result)
{
	if (result < 0)
		printf(" %s", strerrorname_np(errno));
	else
		printf(" ok");
	return result >= 0;
}

static void note_writing(ino_t inode)
{
	for (int i = 0; i < SLOTS; i++)
		slots[i].may_be_stale |= slots[i].is_reader && slots[i].inode == inode;
}

static void put_in_slot(int fd, int flags)
{
	struct stat st;
	if (!report(fd) || !report(fstat(fd, &st)))
		return;
	if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC))
		note_writing(st.st_ino);
	struct slot *slot = choose_slot();
	close(slot->fd);
	*slot = (struct slot){st.st_ino, fd, (flags & O_ACCMODE) == O_RDONLY, flags & O_PATH, false};
}

static void write_something(int fd, off_t offset)
{
	char data[3000];
	size_t size = below(sizeof(data));
	memset(data, 'a' + (int)below(26), size);
	report(pwrite(fd, data, size, offset));
}

static void call_open(void)
{
	static const int kinds[] = {O_RDONLY,
				    O_RDONLY,
				    O_RDONLY | O_DIRECTORY,
				    O_RDONLY | O_NOFOLLOW,
				    O_PATH,
				    O_PATH | O_NOFOLLOW,
				    O_RDWR,
				    O_RDWR,
				    O_WRONLY,
				    O_WRONLY | O_APPEND,
				    O_RDWR | O_TRUNC};
	struct path path = choose(false);
	int flags = PICK(kinds);
	printf(" %o", flags);
	put_in_slot(openat(path.dir_fd, path.text, flags | O_NONBLOCK), flags);
}

static void call_create(void)
{
	static const int kinds[] = {0, O_EXCL, O_TRUNC, O_APPEND, O_NOFOLLOW};
	struct path path = choose(true);
	int flags = O_CREAT | O_RDWR | PICK(kinds);
	printf(" %o", flags);
	int fd = openat(path.dir_fd, path.text, flags | O_NONBLOCK, PICK(modes));
	if (fd >= 0)
		write_something(fd, 0);
	put_in_slot(fd, flags);
}

static void call_tmpfile(void)
{
	int flags = O_TMPFILE | O_RDWR | (below(4) ? 0 : O_EXCL);
	put_in_slot(open(choose_from(AT_FDCWD, false).text, flags, 0644), flags);
}

static void call_write(void)
{
	int fd = choose_slot_for_io()->fd;
	struct stat st;
	if (fstat(fd, &st) || !S_ISREG(st.st_mode) || st.st_size < 5 * MAX_OFFSET)
		write_something(fd, below(MAX_OFFSET));
}

static void call_read(void)
{
	char data[4096];
	const struct slot *slot = choose_slot_for_io();
	ssize_t size = pread(slot->fd, data, sizeof(data), below(3000));
	if (report(size) && !slot->may_be_stale)
		printf(" %zd %x", size, checksum(data, size));
}

static void call_mmap(void)
{
	int fd = choose_slot_for_io()->fd;
	struct stat st;
	if (fstat(fd, &st) || !S_ISREG(st.st_mode))
		return;
	char *mapped = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (!report(mapped == MAP_FAILED ? -1 : 0))
		return;
	if (st.st_size)
		*mapped = (char)('A' + below(26));
	/* Whether a store through a mapping moves the time is up to the file system. */
	futimens(fd, NULL);
	munmap(mapped, 1);
}

static void call_ftruncate(void)
{
	int fd = choose_slot_for_io()->fd;
	report(ftruncate(fd, below(MAX_OFFSET)));
}

static void call_truncate(void)
{
	struct path path = choose_from(AT_FDCWD, false);
	struct stat st;
	if (report(truncate(path.text, below(2) * below(MAX_OFFSET))) && stat(path.text, &st) == 0) {
		note_writing(st.st_ino);
		/* So is whether a truncate to the same size does. */
		utimensat(AT_FDCWD, path.text, NULL, 0);
	}
}

static void call_mkdir(void)
{
	struct path path = choose(true);
	report(mkdirat(path.dir_fd, path.text, below(8) ? 0755 : PICK(modes)));
}

static void call_mkfifo(void)
{
	struct path path = choose(true);
	report(mkfifoat(path.dir_fd, path.text, 0644));
}

static void call_symlink(void)
{
	struct path target = {0};
	for (unsigned i = 1 + below(2); i; i--)
		append(&target, PICK(names));
	struct path path = choose(true);
	report(symlinkat(target.text, path.dir_fd, path.text));
}

static void call_link(void)
{
	struct path from = choose(false), to = choose(true);
	report(linkat(from.dir_fd, from.text, to.dir_fd, to.text, below(3) ? 0 : AT_SYMLINK_FOLLOW));
}

static void call_link_descriptor(void)
{
	char from[32];
	snprintf(from, sizeof(from), "/proc/self/fd/%d", choose_slot()->fd);
	struct path to = choose(true);
	report(linkat(AT_FDCWD, from, to.dir_fd, to.text, AT_SYMLINK_FOLLOW));
}

static void call_unlink(void)
{
	struct path path = choose(false);
	report(unlinkat(path.dir_fd, path.text, 0));
}

static void call_rmdir(void)
{
	struct path path = choose(false);
	report(unlinkat(path.dir_fd, path.text, AT_REMOVEDIR));
}

static void remove_tree(int dir_fd, const char *name)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
	struct names found = names_in(fd, ".");
	for (int i = 0; i < found.count; i++)
		remove_tree(fd, found.entries[i]->d_name);
	names_free(found);
	close(fd);
	report(unlinkat(dir_fd, name, fd < 0 ? 0 : AT_REMOVEDIR));
}

static void call_remove_tree(void)
{
	struct path path = choose(false);
	if (strchr(path.text, '/') && !strchr(path.text, '.'))
		remove_tree(path.dir_fd, path.text);
}

static void call_rename(void)
{
	static const unsigned kinds[] = {0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE};
	unsigned flags = PICK(kinds);
	printf(" %u", flags);
	struct path from = choose(false), to = choose(flags != RENAME_EXCHANGE);
	int result = renameat2(from.dir_fd, from.text, to.dir_fd, to.text, flags);
	/* Kernels differ in whether a slash after a file's name is found before a loop. */
	bool has_slash = strrchr(from.text, 0)[-1] == '/' || strrchr(to.text, 0)[-1] == '/';
	if (result && has_slash && (errno == ENOTEMPTY || errno == EINVAL))
		errno = ENOTDIR;
	report(result);
}

static void print_slots_holding(ino_t inode)
{
	for (int i = 0; i < SLOTS; i++)
		if (slots[i].fd >= 0 && slots[i].inode == inode)
			printf(" is#%d", i);
}

static void call_stat(void)
{
	struct path path = choose(false);
	struct stat st;
	if (!report(fstatat(path.dir_fd, path.text, &st, below(2) ? 0 : AT_SYMLINK_NOFOLLOW)))
		return;
	print_attributes(&st, true);
	print_slots_holding(st.st_ino);
}

static void call_fstat(void)
{
	const struct slot *slot = choose_slot();
	struct stat st;
	if (!report(fstat(slot->fd, &st)))
		return;
	if (slot->may_be_stale)
		st.st_size = st.st_mtime = 0;
	print_attributes(&st, true);
	print_slots_holding(st.st_ino);
}

static void call_access(void)
{
	struct path path = choose(false);
	report(faccessat(path.dir_fd, path.text, (int)below(8), 0));
}

static void call_readlink(void)
{
	char target[64] = "";
	struct path path = choose(false);
	report(readlinkat(path.dir_fd, path.text, target, sizeof(target) - 1));
	printf(" %s", target);
}

static void call_list(void)
{
	struct path path = choose(false);
	struct names found = names_in(path.dir_fd, path.text);
	report(found.count);
	for (int i = 0; i < found.count; i++)
		printf(" %s:%d", found.entries[i]->d_name, found.entries[i]->d_type);
	names_free(found);
}

/* "name/.." may be the top, which must stay open to us. */
static mode_t mode_for(int dir_fd, const char *path)
{
	struct stat st, top;
	mode_t mode = PICK(modes);
	bool is_top = fstatat(dir_fd, path, &st, AT_EMPTY_PATH) == 0 && stat(".", &top) == 0 &&
		      st.st_ino == top.st_ino;
	return is_top ? mode | S_IRWXU : mode;
}

static void call_chmod(void)
{
	struct path path = choose(false);
	report(fchmodat(path.dir_fd, path.text, mode_for(path.dir_fd, path.text), 0));
}

static void call_fchmod(void)
{
	int fd = choose_slot()->fd;
	report(fchmod(fd, mode_for(fd, "")));
}

static void call_utimes(void)
{
	struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = below(MAX_SET_TIME)}};
	if (below(3)) {
		struct path path = choose(false);
		report(utimensat(path.dir_fd, path.text, times, below(2) ? 0 : AT_SYMLINK_NOFOLLOW));
	} else {
		report(futimens(choose_slot()->fd, times));
	}
}

static void call_xattr(void)
{
	struct path path = choose_from(AT_FDCWD, false);
	const char *name = below(2) ? "user.a" : "user.b", *value = PICK(names);
	report(below(3) ? setxattr(path.text, name, value, 1, (int)below(3)) : removexattr(path.text, name));
	print_xattrs(path.text);
}

#define CALL(name, weight)                 \
	{                                  \
#name, call_##name, weight \
	}
static const struct call {
	const char *name;
	void (*make)(void);
	unsigned weight;
} calls[] = {
	CALL(open, 10),
	CALL(create, 10),
	CALL(tmpfile, 1),
	CALL(write, 5),
	CALL(read, 4),
	CALL(mmap, 2),
	CALL(ftruncate, 2),
	CALL(truncate, 2),
	CALL(mkdir, 12),
	CALL(mkfifo, 1),
	CALL(symlink, 3),
	CALL(link, 5),
	CALL(link_descriptor, 2),
	CALL(unlink, 7),
	CALL(rmdir, 4),
	CALL(remove_tree, 1),
	CALL(rename, 10),
	CALL(stat, 6),
	CALL(fstat, 4),
	CALL(access, 1),
	CALL(readlink, 1),
	CALL(list, 3),
	CALL(chmod, 3),
	CALL(fchmod, 1),
	CALL(utimes, 3),
	CALL(xattr, 3),
};

static const struct call *choose_call(void)
{
	unsigned total = 0;
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		total += calls[i].weight;
	const struct call *call = calls;
	for (unsigned point = below(total); point >= call->weight; call++)
		point -= call->weight;
	return call;
}

int main(int argc, char **argv)
{
	if (argc == 3) {
		state = strtoull(argv[1], NULL, 10) * 0x9e3779b97f4a7c15U;
		for (int i = 0; i < SLOTS; i++)
			slots[i].fd = -1;
		for (unsigned long left = strtoul(argv[2], NULL, 10); left; left--) {
			const struct call *call = choose_call();
			fputs(call->name, stdout);
			call->make();
			putchar('\n');
		}
	}
	print_tree(argc == 3);
	return 0;
}
