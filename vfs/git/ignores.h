/*
 * Which paths `git status --ignored` would call ignored, going only by the host's files.
 *
 * The innermost repository around a path decides. What cannot be read errs toward "not ignored".
 */
#pragma once

#include "base/buffer.h"

/*
 * `top` is an absolute folder or file with no link in it. It may be anywhere in a work tree. Outside one,
 * the .gitignore files at and below it count.
 */
struct git_ignores *git_ignores_open(const char *top);
/*
 * `path` is absolute, at or below `top`, and need not exist. Any order works, and depth first is fast.
 * An ignored folder can hold a repository, so what is in it has to be asked about too.
 */
bool git_ignores_path(struct git_ignores *ignores, const char *path, bool is_folder);
void git_ignores_close(struct git_ignores *ignores);

/* Adds the files outside `top` that this may read. Returns the git folder that it needs as well, or NULL. */
char *git_ignores_list_sources(const char *top, struct strings *files);
