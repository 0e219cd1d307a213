#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "random_calls.h"

#define MAX_FILES 65536

static int is_not_dots(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

struct names names_in(int dir_fd, const char *path)
{
	struct names names = {0};
	names.count = scandirat(dir_fd, path, &names.entries, is_not_dots, alphasort);
	return names;
}

void names_free(struct names names)
{
	for (int i = 0; i < names.count; i++)
		free(names.entries[i]);
	free(names.entries);
}

uint32_t checksum(const void *data, size_t size)
{
	uint32_t sum = 5381;
	for (size_t i = 0; i < size; i++)
		sum = sum * 33 + ((const unsigned char *)data)[i];
	return sum;
}

void print_attributes(const struct stat *st, bool exact)
{
	printf(" mode=%o", st->st_mode);
	if (!S_ISDIR(st->st_mode))
		printf(" size=%ld", st->st_size);
	/* File systems differ in how they count a folder's links. */
	if (exact && !S_ISDIR(st->st_mode))
		printf(" links=%lu", (unsigned long)st->st_nlink);
	if (exact && st->st_mtime < MAX_SET_TIME)
		printf(" mtime=%ld", st->st_mtime);
}

void print_xattrs(const char *path)
{
	static const char *const names[] = {"user.a", "user.b"};
	char value[64];
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		ssize_t size = lgetxattr(path, names[i], value, sizeof(value));
		if (size >= 0)
			printf(" %s=%.*s", names[i], (int)size, value);
	}
}

static void print_contents(const char *path, mode_t mode)
{
	static char data[1 << 18];
	if (S_ISLNK(mode)) {
		ssize_t size = readlink(path, data, sizeof(data));
		printf(" -> %.*s", (int)(size < 0 ? 0 : size), data);
	} else if (S_ISREG(mode)) {
		int fd = open(path, O_RDONLY);
		ssize_t size = read(fd, data, sizeof(data));
		printf(" read=%zd sum=%x", size, checksum(data, size < 0 ? 0 : size));
		close(fd);
	}
}

/* Numbers files in the order in which they are met, which is the same on any file system. */
static size_t file_number(ino_t inode)
{
	static ino_t seen[MAX_FILES];
	static size_t count;
	size_t number = 0;
	while (number < count && seen[number] != inode)
		number++;
	if (number == count && count < MAX_FILES)
		seen[count++] = inode;
	return number;
}

static void print_entry(const char *path, const struct dirent *entry, bool exact)
{
	struct stat st;
	if (lstat(path, &st)) {
		printf("%s: %m\n", path);
		return;
	}
	printf("%s", path);
	print_attributes(&st, exact);
	if (entry && (entry->d_ino != st.st_ino || (mode_t)DTTOIF(entry->d_type) != (st.st_mode & S_IFMT)))
		printf(" (the listing disagrees)");
	if (exact)
		printf(" file=%zu", file_number(st.st_ino));
	mode_t needed = S_ISDIR(st.st_mode) ? 0500 : 0400;
	if ((st.st_mode & needed) != needed)
		chmod(path, (st.st_mode & ALLPERMS) | needed);
	print_xattrs(path);
	print_contents(path, st.st_mode);
	putchar('\n');
	if (!S_ISDIR(st.st_mode))
		return;
	struct names names = names_in(AT_FDCWD, path);
	for (int i = 0; i < names.count; i++) {
		char child[PATH_MAX];
		snprintf(child, sizeof(child), "%s/%s", path, names.entries[i]->d_name);
		print_entry(child, names.entries[i], exact);
	}
	names_free(names);
}

void print_tree(bool exact)
{
	print_entry(".", NULL, exact);
}
