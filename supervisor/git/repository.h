/*
 * The little of git's files that trapbox reads. It never runs git, which would run what a repository's
 * configuration tells it to. A repository may be hostile, so nothing in it is believed unchecked.
 */
#pragma once

#include "base/files.h"

#define GIT_CONFIG_MAX_BYTES (1 << 20)
#define GIT_MAX_CONFIG_FILES 32 /* with those that they include */
#define GIT_INDEX_MAX_BYTES (256 << 20)

struct git_repository {
	char *own;      /* has HEAD and the index */
	char *common;   /* has the objects, hooks and config; for a worktree, not the same folder */
	bool is_linked; /* .git is a file that names `own` */
};

/* `top` has no link in it. A git folder outside it counts only if it points back. */
bool git_repository_find(const char *top, struct git_repository *repository);
void git_repository_free(struct git_repository *repository);
#define AUTO_GIT_REPOSITORY CLEANUP(git_repository_free)

/* config.c. `key` is as git prints it: "user.name", "includeif.gitdir:~/work/.path". */
typedef void git_setting_visitor(const char *key, const char *value, void *context);
/* Follows no include. A file that cannot be read has no settings. */
void git_config_visit(const char *path, git_setting_visitor *visit, void *context);
void git_list_user_configs(const char *home, struct strings *files);
/* A configuration with nothing but the user's name and email, or NULL. `git_folder` may be NULL. */
char *git_identity(const char *home, const char *git_folder);

/* obeyed.c. Adds the absolute paths of hooks, monitors and included settings, if `top` is a work tree. */
void git_list_obeyed(const char *top, struct strings *paths);
/* Those of the user's and the system's settings. Read once: a supervisor calls it before it is confined. */
const struct strings *git_obeyed_by_user(void);

/* index.c. Stops at the first thing that it does not understand, or when `visit` returns false. */
typedef bool git_path_visitor(const char *path, void *context);
void git_index_visit(const struct buffer *index, size_t hash_size, git_path_visitor *visit, void *context);
/* 20, or 32 in a repository that uses SHA-256. */
size_t git_hash_size(const char *common_folder);
