/* The folders of objects that a repository borrows, as after `git clone --shared`. */
#pragma once

#include "base/buffer.h"

/*
 * Whoever made the repository could have named any folder. So one counts only if it has, or borrows, a commit
 * of this repository's history, which nobody can name without having seen it.
 */
void git_list_alternates(const char *git_folder, struct strings *folders);
