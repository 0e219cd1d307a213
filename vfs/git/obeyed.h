/* The files that git on the host would run or obey. Paths are absolute, and need not exist. */
#pragma once

#include "base/buffer.h"

/*
 * If `top` is a work tree, adds its hooks, its settings, the scripts that those name, and the pointers to its
 * git folder. The same for its other worktrees and its submodules.
 */
void git_list_obeyed(const char *top, struct strings *paths);
/* The user's and the system's settings are read once. A supervisor calls this before it is confined. */
void git_note_obeyed_by_user(void);

/* Adds where a path leads, and each link on the way. For a folder, the same for the links in it. */
void add_with_links(struct strings *paths, const char *path);
