/*
 * The little of git's files that trapbox reads. It never runs git, which would run what a repository's
 * configuration tells it to. A repository may be hostile, so nothing in it is believed unchecked.
 */
#pragma once

#include "base/files.h"

#define GIT_CONFIG_MAX_BYTES (1 << 20)
#define GIT_MAX_CONFIG_FILES 32 /* with those that they include */
#define GIT_SYSTEM_CONFIG "/etc/gitconfig"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct git_repository {
	char *own;      /* has HEAD and the index */
	char *common;   /* has the objects, hooks and config; for a worktree, not the same folder */
	bool is_linked; /* .git is a file that names `own` */
};

/* `top` has no link in it. A git folder outside it counts only if it points back. */
bool git_repository_find(const char *top, struct git_repository *repository);
/* Goes wherever git would. That is no proof, so nothing may be mounted or granted for it. */
bool git_repository_follow(const char *top, struct git_repository *repository);
void git_repository_free(struct git_repository *repository);
#define AUTO_GIT_REPOSITORY CLEANUP(git_repository_free)
/* Also without proof: the common folder if git would take this for a git folder, else NULL. */
char *git_common_folder(const char *git_folder);
/* The top of the work tree at or above an absolute path with no link in it, or NULL. */
char *git_work_tree_around(const char *path);
/* For COMMON/worktrees/NAME: the path by which it knows its work tree's .git file, if that exists, or NULL.
 */
char *git_worktree_marker(const char *git_folder);

/* read.c. As read_file_at(), for regular files only. */
int git_read_file(const char *path, struct buffer *out, size_t limit);
/* Follows no link in the last name. `type` is S_IFREG or the like. */
bool git_has_type(const char *path, mode_t type);
/* Keeps a small file as it is now, for when reading it is no longer allowed. Returns whether it could. */
bool git_remember_file(const char *path);

/* config.c. `key` is as git prints it: "user.name", "includeif.gitdir:~/work/.path". */
typedef void git_setting_visitor(const char *key, const char *value, void *context);
/* Follows no include. A file that cannot be read has no settings. */
void git_config_visit(const char *path, git_setting_visitor *visit, void *context);

/* A setting, and where it stands in the text. */
struct git_statement {
	const char *key, *value;
	const char *start, *end;
};

typedef void git_statement_visitor(const struct git_statement *statement, void *context);
void git_config_scan(const char *text, git_statement_visitor *visit, void *context);
/* The last, or NULL. */
char *git_config_value(const char *text, const char *key);
/* Under any condition. */
bool git_is_include(const char *key);

/* settings.c. These two follow includes. `git_folder` and `repository` may be NULL. */
void git_user_settings_visit(const char *home, const char *git_folder, git_setting_visitor *visit,
			     void *context);
/* With `possible_files`, it takes every condition to hold, and adds each file that it tries. */
void git_settings_visit(const struct git_repository *repository, struct strings *possible_files,
			git_setting_visitor *visit, void *context);
void git_list_user_configs(const char *home, struct strings *files);
/* The path of a file in ~/.config/git, or wherever the user keeps that. */
char *git_user_file(const char *home, const char *name);
/* A setting's path, made absolute. `home` may be NULL. */
char *git_expand_path(const char *home, const char *folder, const char *path);
bool git_is_true(const char *value);
