/*
 * The files of one mount, as the host has them or as a layer of a store shows them. This is plain data and
 * descriptors: it needs no VFS, and no user's permissions are in the way.
 *
 * Nothing in a layer is trusted. Every host call names one entry of a folder that was reached without
 * following a link, and what the policy hides does not exist.
 */
#pragma once

#include "vfs/hiding/host_tree.h"
#include "vfs/hiding/substitute.h"
#include "vfs/store/store.h"

/* The mode bits that leave the sandbox. */
#define CARRIED_MODE_BITS (ACCESSPERMS | S_ISVTX)
#define OPEN_FOLDERS 8

/* The host's folder or file behind a mount. Paths below it are "" for the top, else "/a/b". */
struct host_files {
	struct host_tree tree;
	int fd;
	struct version top;
	struct open_folder {
		char *path;
		int fd;
	} folders[OPEN_FOLDERS]; /* most recently used first */
};

/* Reports what fails. Whatever the result, end with host_files_close(). */
int host_files_open(struct host_files *host, const struct layer_spec *spec, const struct hide_rules *hidden);
void host_files_close(struct host_files *host);
/* A handle that stays open until the next few calls. */
int host_files_folder(struct host_files *host, const char *path);
/* The same for the folder that has the last name of `path`, which it gives. The top's is outside the mount.
 */
int host_files_parent(struct host_files *host, const char *path, const char **name);
/* After a folder has been renamed or removed. */
void host_files_forget_folders(struct host_files *host);
/* A new handle. */
int host_files_handle(struct host_files *host, const char *path);
enum substitute_kind host_files_kind(const struct host_files *host, const char *path,
				     struct buffer *host_path);

/* A host folder that is to be renamed. */
struct rename {
	char *from, *to;
	uint64_t number;
	bool is_in_the_way; /* of something that arrives, so it is parked first */
	UT_hash_handle by_from, by_to;
};

struct renames {
	struct rename *by_from, *by_to;
};

struct file_view {
	struct host_files *host;
	struct store *store;
	const struct layer *layer;     /* NULL shows the host alone */
	const struct renames *renames; /* may be NULL. Shows the host as it will be after them */
};

/* What a view has at one path. */
struct file {
	struct version version; /* the mode is 0 for nothing */
	struct inode *inode;    /* if the store has it */
	char *source;           /* the host's file that it is, or whose names or copy it shows; or NULL */
	bool is_damaged;        /* its body is missing */
};

void file_free(struct file *file);
#define AUTO_FILE CLEANUP(file_free)

static inline bool file_exists(const struct file *file)
{
	return file->version.mode;
}

static inline bool file_is_folder(const struct file *file)
{
	return S_ISDIR(file->version.mode);
}

static inline bool files_have_one_source(const struct file *a, const struct file *b)
{
	return a->source && b->source && streq(a->source, b->source);
}

void view_top(const struct file_view *view, struct file *top);
/* `path` is that of the result, and ends in its name. `folder` need not be one. */
int view_look_up(const struct file_view *view, const struct file *folder, const char *path,
		 struct file *found);
/* Of a file over a cached image: its owner, group and device, which a version lacks. */
struct stat view_owner(const struct file_view *view, const struct file *file);
/* A regular file, for reading, as the guest sees it. */
int view_open(const struct file_view *view, const struct file *file);
/* Whether it is the host's, and that may differ. */
bool view_may_substitute(const struct file_view *view, const struct file *file);
/* One of the host's, as it is. */
int view_open_real(const struct file_view *view, const struct file *file);
int view_read_link(const struct file_view *view, const struct file *file, char target[PATH_MAX]);

/* compare.c. By type, mode, extended attributes and contents, but not by what is in a folder. */
bool files_are_alike(const struct file_view *a_view, const struct file *a, const struct file_view *b_view,
		     const struct file *b);
typedef int xattr_visitor(const char *name, const struct buffer *value, void *context);
/* Those of a file on the host, of any kind. `path` leads to it. */
int host_xattrs_visit(const char *path, xattr_visitor *visit, void *context);
/* Only the guest's kind, user.*. */
int view_xattrs_visit(const struct file_view *view, const struct file *file, xattr_visitor *visit,
		      void *context);
