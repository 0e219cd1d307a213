/* Where a descriptor leads on the host, and in which write-through mount that is. */
#pragma once

#include "helpers/broker/server.h"

/*
 * The path of `name` in the folder `fd`, or of `fd` itself if the name is empty. One that would be longer
 * than PATH_MAX lacks the folders that lie beyond that.
 */
int host_path_at(int fd, const char *name, struct buffer *path);
/* Call it after each rename. */
void host_paths_forget(void);
/* What is left of `path` below the mount's top, wherever the host has moved that. NULL if it is not there. */
const char *path_in_mount(const struct writable_mount *mount, const char *path);
