/*
 * A client's paths. They are walked in the VFS with the rights of the guest's user, so a link that a guest
 * has made leads only where that guest could go itself.
 */
#pragma once

#include "base/clock.h"
#include "supervisor/control/calls.h"

/* It points into itself, so it is never copied. */
struct guest_path {
	char text[PATH_MAX]; /* absolute */
	struct vfs_user user;
	struct vfs_walk walk;
};

struct vfs_user guest_user(const struct sandbox *sandbox);
/* Reports a path that is empty, too long or has a NUL in it. */
int guest_path_begin(struct guest_path *path, struct control_server *server, ProtobufCBinaryData given);
/* Reports `err` with the path, unless it is 0. */
int guest_path_report(const struct guest_path *path, int err);
/* The same after the handler has returned. Ends the call. */
void guest_path_fail(struct control_call *call, const char *path, int err);
/* Only a regular file. Reports what fails. */
int guest_path_may_open(const struct guest_path *path, struct vfs_node *node, int flags);
/* As mkdir -p, for the folders above the last name. */
int guest_path_make_parents(struct guest_path *path);
/* `info` then points to `node`'s name and to `link_target`. */
int describe_node(struct vfs_node *node, const struct vfs_user *user, Trapbox__FileInfo *info,
		  char link_target[PATH_MAX]);
