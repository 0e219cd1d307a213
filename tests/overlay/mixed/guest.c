// Makes the file call on each line of stdin, and answers with a line: what it found, then "ok" or an errno.
// Answers are held back until the line "end".
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int held = -1;

static int put(int fd, const char *text)
{
	return write(fd, text, strlen(text)) == (ssize_t)strlen(text) ? 0 : -1;
}

static int write_file(const char *path, int flags, const char *text)
{
	int fd = open(path, O_WRONLY | flags, 0644);
	if (fd < 0 || (*text && put(fd, text) < 0))
		return -1;
	return close(fd);
}

static int print_contents(const char *path)
{
	int fd = open(path, O_RDONLY);
	if (fd < 0)
		return -1;
	char data[4096];
	ssize_t size;
	while ((size = read(fd, data, sizeof data)) > 0)
		fwrite(data, 1, size, stdout);
	return size < 0 ? -1 : close(fd);
}

static int print_status(const char *path)
{
	struct stat status;
	if (lstat(path, &status) < 0)
		return -1;
	printf("%o:%ld", status.st_mode, S_ISDIR(status.st_mode) ? 0 : (long)status.st_size);
	return 0;
}

static int print_folder(const char *path, bool whole);

static int print_node(const char *path)
{
	struct stat status;
	if (lstat(path, &status) < 0)
		return -1;
	printf(" %s:%o:", path + strlen("./"), status.st_mode);
	if (S_ISDIR(status.st_mode))
		return print_folder(path, true);
	if (S_ISREG(status.st_mode))
		return print_contents(path);
	char target[PATH_MAX] = "";
	if (readlink(path, target, sizeof target - 1) < 0)
		return -1;
	return fputs(target, stdout);
}

static int is_modelled(const struct dirent *entry)
{
	const char *name = entry->d_name;
	return strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strncmp(name, ".git", 4) != 0;
}

static int print_folder(const char *path, bool whole)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_modelled, alphasort), result = 0;
	if (count < 0)
		return -1;
	for (int i = 0; i < count; i++) {
		char child[PATH_MAX];
		snprintf(child, sizeof child, "%s/%s", path, entries[i]->d_name);
		if (result >= 0)
			result = whole ? print_node(child) : printf("%s,", entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return result;
}

static int call(const char *verb, const char *path, const char *other)
{
	if (!strcmp(verb, "create"))
		return write_file(path, O_CREAT | O_EXCL, other);
	if (!strcmp(verb, "overwrite"))
		return write_file(path, O_TRUNC, other);
	if (!strcmp(verb, "append"))
		return write_file(path, O_APPEND, other);
	if (!strcmp(verb, "open"))
		return write_file(path, 0, "");
	if (!strcmp(verb, "truncate"))
		return truncate(path, strtol(other, NULL, 10));
	if (!strcmp(verb, "chmod"))
		return chmod(path, strtol(other, NULL, 8));
	if (!strcmp(verb, "unlink"))
		return unlink(path);
	if (!strcmp(verb, "mkdir"))
		return mkdir(path, 0755);
	if (!strcmp(verb, "rmdir"))
		return rmdir(path);
	if (!strcmp(verb, "rename"))
		return rename(path, other);
	if (!strcmp(verb, "link"))
		return link(path, other);
	if (!strcmp(verb, "symlink"))
		return symlink(other, path);
	if (!strcmp(verb, "hold"))
		return (held = open(path, O_WRONLY | O_APPEND)) < 0 ? -1 : put(held, other);
	if (!strcmp(verb, "put"))
		return put(held, other);
	if (!strcmp(verb, "release"))
		return close(held);
	if (!strcmp(verb, "read"))
		return print_contents(path);
	if (!strcmp(verb, "stat"))
		return print_status(path);
	if (!strcmp(verb, "list"))
		return print_folder(path, false);
	if (!strcmp(verb, "look"))
		return print_folder(".", true);
	abort();
}

int main(void)
{
	char line[1024];
	umask(022);
	while (fgets(line, sizeof line, stdin)) {
		char verb[16] = "", path[256] = "", other[256] = "";
		sscanf(line, "%15s %255s %255s", verb, path, other);
		if (!strcmp(verb, "end")) {
			puts("end");
			fflush(stdout);
		} else if (call(verb, path, other) < 0) {
			printf(" errno %d\n", errno);
		} else {
			puts(" ok");
		}
	}
}
