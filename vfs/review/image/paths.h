/* The part of a store that lies over a cached image, by the guest's paths. For a store with none, these do
 * nothing. */
#pragma once

#include "vfs/review/diff.h"

/* Replaces each path by where the guest's links lead it. A last link is followed if it is the image's own,
 * and leads to a folder. */
void image_resolve_paths(struct store *store, struct strings *paths);
/* A descriptor of a regular file, if the sandbox has made or changed it. Else an error, which is not
 * reported. */
int image_open_changed(struct store *store, const char *path);
/* Reports a path that is nowhere, since a harness would take an empty diff for no change. */
int diff_check_image_paths(const struct diff *diff, const struct strings *paths);
/* Groups the changes at or below these paths as a project's are. */
void diff_open_projects(struct diff *diff, const struct strings *paths);
