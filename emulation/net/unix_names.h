/* The names of Unix sockets: files in the VFS, and an abstract space that is the sandbox's own. */
#pragma once

#include "emulation/net/bindings.h"

/* The length that the kernel gives an address with this path. */
socklen_t unix_path_length(const struct socket_address *address);
int unix_bind(const struct call *call, struct socket *socket, const struct socket_address *address);

/* What a name leads to. */
struct unix_target {
	struct binding_key key;
	int host_handle; /* borrowed; -1 unless the user has allowed this socket of the host */
};

int unix_resolve(const struct call *call, const struct socket *socket, const struct socket_address *address,
		 struct unix_target *target);
/* The guest's socket there, if it is of the same type as `socket`. */
int unix_find(const struct socket *socket, const struct unix_target *target, struct socket **found);
/* A non-blocking connection to a socket of the host. */
int unix_connect_host(const struct socket *socket, int handle);
/* The handle of the host's socket that a mount leads to, or -1. */
int host_socket_of(const struct vfs_mount *mount);
