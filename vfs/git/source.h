/* A place to read git's files from: the host, or the view of the sandbox around a child. */
#pragma once

#include "base/files.h"

struct git_source {
	/*
	 * A regular file, for reading: a folder gives EISDIR and `st`, and any other kind ENXIO. `*real`,
	 * which the caller frees, is its path with no link in it.
	 */
	int (*open)(void *context, const char *path, struct stat *st, char **real);
	int (*list)(void *context, const char *folder, struct strings *names);
	void *context;
};

extern const struct git_source git_host_source;

/* `st` may be NULL. */
int git_source_open(const struct git_source *source, const char *folder, const char *name, struct stat *st);
int git_source_read(const struct git_source *source, const char *folder, const char *name, struct buffer *out,
		    size_t limit);
/* The absolute path that a one-line file gives after `prefix`, or NULL. */
char *git_source_follow(const struct git_source *source, const char *folder, const char *name,
			const char *prefix);
/* From a file of settings, without those that it includes. NULL if it is not set. */
char *git_source_setting(const struct git_source *source, const char *folder, const char *name,
			 const char *key);

/* These three ask for no proof that a folder is what it says. */
char *git_source_common_folder(const struct git_source *source, const char *git_folder);
/* NULL for a bare repository. */
char *git_source_work_tree(const struct git_source *source, const char *git_folder);
size_t git_source_hash_size(const struct git_source *source, const char *git_folder);

/* Adds the git folder that `top` is or has as ".git", and those of the worktrees and submodules in that. */
void git_source_list_folders(const struct git_source *source, const char *top, struct strings *folders);
