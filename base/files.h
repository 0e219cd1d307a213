/* Small operations on host files and path strings. None of them is given a guest's path. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/buffer.h"

/* What tells one host file from another. */
struct file_id {
	dev_t device;
	ino_t inode;
};

static inline struct file_id file_id_of(const struct stat *st)
{
	return (struct file_id){st->st_dev, st->st_ino};
}

static inline bool same_file(struct file_id a, struct file_id b)
{
	return a.device == b.device && a.inode == b.inode;
}

/* A short string by value, for a number or a path under /proc. */
struct short_text {
	char text[64];
};

struct short_text short_printf(const char *format, ...) PRINTF_LIKE(1);
struct short_text decimal(uint64_t number);
/* Accepts only the plain spelling: digits, with no sign and no leading zero. */
bool parse_decimal(const char *text, uint64_t limit, uint64_t *number);

/*
 * The number that follows `label` in text such as a file of /proc, or `otherwise` if there is no such label.
 */
uint64_t number_after(const char *text, const char *label, int base, uint64_t otherwise);

/* The name under which calls that take no descriptor reach the file behind `fd`. */
struct short_text fd_path(int fd);
/* A new description of the file behind `fd`. */
int reopen_fd(int fd, int flags);
bool fds_share_file(int a, int b);
int set_nonblocking(int fd, bool nonblocking);
/* For a forked helper: a copy of a socket or a pipe would keep its other end from seeing it closed. */
void close_all_but(int *fds, size_t count);
void raise_descriptor_limit(void);

int write_all(int fd, const void *data, size_t size);
/* These append to `out`, and fail with EFBIG past `limit` bytes. */
int read_to_end(int fd, struct buffer *out, size_t limit);
int read_file_at(int dir_fd, const char *path, struct buffer *out, size_t limit);
int read_link_at(int dir_fd, const char *path, char target[PATH_MAX]);
/* Copies a whole regular file into an empty one: by reflink where possible, and keeping holes. */
int copy_contents(int from, int to);
/* Whether two regular files of that size have the same bytes. Reads no hole that both have. */
bool contents_are_equal(int a, int b, off_t size);
int copy_with_times(int from, int to, bool with_contents);
/* Makes a private file with the times of `from`, or leaves nothing. */
int copy_to_new_file(int from, int dir_fd, const char *name, bool with_contents);
/* Takes a lease on a read-only `fd` and gives it back. F_RDLCK gives EAGAIN if the file is open or mapped for
 * writing anywhere, and F_WRLCK if it has any other description at all. */
int probe_lease(int fd, int type);
/* A read-only descriptor of an anonymous file with these contents. */
int open_text_file(const char *name, const void *data, size_t size);

/* Calls `visit` for each entry but "." and "..", until it returns something other than 0. */
typedef int entry_visitor(const struct dirent64 *entry, void *context);
int visit_folder(int dir_fd, entry_visitor *visit, void *context);
int list_folder(int dir_fd, struct strings *names);

/* removal.c. Removes a tree of our own making. Follows no link. */
int remove_tree(int dir_fd, const char *name);
int empty_folder(int fd);
/* Unlinks as many of them as it can. */
void unlink_all(int dir_fd, const struct strings *names);

/* Puts the names in a folder on disk. */
int sync_folder_at(int dir_fd, const char *name);
bool exists_in(const char *folder, const char *name);
int make_folders(const char *path, mode_t mode);

bool is_dot_or_dot_dot(const char *name);
/* What is left of `path` below `folder`: "" if they are the same, NULL if it is not inside. */
const char *path_below(const char *path, const char *folder);
bool path_is_below_any(const char *path, const struct strings *folders);
char *path_join(const char *folder, const char *name);
/* Replaces a path that is at or below `from`. */
void path_relocate(char **path, const char *from, const char *to);
/* Makes `*folder`, which may be NULL, the deepest one that holds both itself and `path`. */
void path_widen(char **folder, const char *path);
const char *path_last_name(const char *path);
char *path_parent(const char *path);
/* Takes ".", ".." and repeated slashes out of an absolute path, without looking at any file. */
char *path_normalize(const char *path);
