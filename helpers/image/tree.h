/*
 * An image as a host folder, which a sandbox mounts as it would any other. Each file in it is a hard link to
 * a layer's, so images share their disk and their page cache.
 */
#pragma once

#include "helpers/image/merge.h"

#define TREE_ROOT "root"
#define TREE_MANIFEST "manifest"
#define TREE_CONFIG "config"

/*
 * Makes TREE_ROOT in `folder`. Beside it go "passwd" and "group", so that they can be read with no link to
 * follow. `layers` has the folder of each. Reports what fails.
 */
int tree_write(struct merge *merge, const int *layers, int folder, uint64_t seed);
/* Makes a file that only the user can read, and nobody write. */
int write_new_file(int folder, const char *name, const struct buffer *bytes);
