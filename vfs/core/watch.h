/*
 * Watching files, for inotify.
 *
 * In an overlay, names and attributes change in our memory, and we tell of that ourselves. Reads and writes
 * pass us by, so one host inotify instance listens to the stores and to the host files that are watched.
 * Its events are taken in before each of ours, which keeps them in order. A stacked VFS watches its lower
 * files in the VFS below instead.
 */
#pragma once

#include "vfs/core/vfs.h"

#define CONTENT_EVENTS (IN_ACCESS | IN_MODIFY | IN_ATTRIB | IN_OPEN | IN_CLOSE)
#define VFS_MAX_WATCHES 200000

/* The listener's side of one watch. It owns this. */
struct watcher {
	/*
	 * IN_IGNORED says that the watch has ended and is removed already, and IN_EXCL_UNLINK that the file
	 * was used by a name that has gone.
	 */
	void (*deliver)(struct watcher *watcher, uint32_t mask, uint32_t cookie, const char *name);
	void *owner;
	uint32_t mask; /* it hears of others too, unless they cost extra or name a removed file */

	struct watched *watched;
	struct watcher *prev, *next;
};

struct watcher *watch_find(struct vfs_node *node, const void *owner);
int watch_add(struct vfs_node *node, struct watcher *watcher);
struct file_id watch_file(const struct watcher *watcher);
void watch_remove(struct watcher *watcher);
void watch_catch_up(struct vfs *vfs);
void watches_destroy(struct vfs *vfs);

/* Whether a watcher of the node or of its folder has asked for that. */
bool watch_is_for(const struct vfs_node *node, uint32_t mask);
/*
 * The host's events for the file of `fd` count as the node's; with IN_ONESHOT, only the first. Gives a number
 * for watch_is_awaiting(), or 0 if that file has a watch already, or the host has none to spare.
 */
int watch_await(struct vfs_node *node, int fd, uint32_t mask);
bool watch_is_awaiting(struct vfs *vfs, int number);

/* For overlays, and for the use of folders, which the host does not see. `node` may be NULL if `mask` has the
 * type. */
void watch_notify_self(struct vfs_node *node, uint32_t mask);
void watch_notify_name(struct vfs_node *dir, const char *name, const struct vfs_node *node, uint32_t mask,
		       uint32_t cookie);
/* To the node and to its folder. */
void watch_notify(struct vfs_node *node, uint32_t mask);
void watch_note_new_file(struct vfs_node *node);
/* Call after a node has been given another inode number, or another folder of the lower layer. */
void watch_follow(struct vfs_node *node, struct file_id old);
bool watch_is_on(const struct vfs_node *node);
uint32_t watch_new_cookie(struct vfs *vfs);
/* What a copy-up does between these two is not the guest's doing. */
void watch_mute(struct vfs_node *node);
void watch_unmute(struct vfs_node *node);
/* Before a body is opened or changed by that name. */
void watch_note_use(struct vfs_node *node, bool writes);
