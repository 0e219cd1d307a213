/*
 * The Unix socket of a kept sandbox that is running. It lies in the state directory, which is the owner's
 * alone and is hidden from every guest; the door also checks who each peer is.
 */
#pragma once

#include <stdbool.h>

/* `sandbox_fd` is the sandbox's folder. ENOENT or ECONNREFUSED if nobody is serving it. */
int control_socket_connect(int sandbox_fd);
int control_socket_listen(int sandbox_fd);
/* Whether an O_PATH descriptor is of such a socket, in any state directory. */
bool is_control_socket(int handle);
