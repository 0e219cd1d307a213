/*
 * A made-up file system, described by constant tables of entries. /proc and /sys are two of them.
 *
 * A node remembers only its entry and some numbers, so it cannot outlive what it shows: each operation finds
 * the process afresh. A file's contents are made at open, into a memfd. No host descriptor is given out.
 */
#pragma once

#include "emulation/core/sandbox.h"

/* Of one file that is read from the host. smaps is the one that gets long. */
#define TREE_MAX_FILE_BYTES ((size_t)32 << 20)

/* One file, as an entry's functions see it. Good for one request. */
struct proc_location {
	struct sandbox *sandbox;
	struct vfs_node *node; /* while a name is looked up, its folder */
	const struct entry *entry;
	pid_t pid, tid; /* 0 outside a process's folder */
	int number;     /* of the nearest numbered entry: a descriptor or a CPU */

	struct process *process;
	struct task *task;   /* NULL for a zombie */
	struct task *caller; /* only for a link's text */
};

struct numbers {
	int *items;
	size_t count;
};

typedef int entry_writer(const struct proc_location *location, struct buffer *out);

struct entry {
	const char *name; /* of a numbered entry, what comes before the number */
	mode_t mode;
	bool needs_host_file; /* exists only if the host has the same path */
	entry_writer *write;  /* makes a file's contents or a link's text; if NULL, that is `text` */
	const char *text;
	const struct entry *children; /* up to one with no name */

	/*
	 * A numbered entry has both. `select` gives ENOENT, or notes in `location` what its number stands
	 * for.
	 */
	int (*enumerate)(const struct proc_location *folder, struct numbers *numbers);
	int (*select)(struct proc_location *location);

	int (*follow)(const struct proc_location *location,
		      struct vfs_node **target); /* makes it a magic link */
	void (*adjust_stat)(const struct proc_location *location, struct stat *st);
	int (*open)(const struct proc_location *location,
		    int flags); /* gives a descriptor, in place of made-up contents */
	int (*open_for_writing)(const struct proc_location *location); /* gives a descriptor */
};

// clang-format off
#define ENTRIES(...) ((const struct entry[]){__VA_ARGS__, {0}})
#define FOLDER(called, entries) {.name = (called), .mode = S_IFDIR | 0555, .children = (entries)}
#define FOLDER_IF_ON_HOST(called, entries) \
	{.name = (called), .mode = S_IFDIR | 0555, .children = (entries), .needs_host_file = true}
#define MADE(called, writer) {.name = (called), .mode = S_IFREG | 0444, .write = (writer)}
#define FIXED(called, contents) {.name = (called), .mode = S_IFREG | 0444, .text = (contents)}
#define COPIED(called) {.name = (called), .mode = S_IFREG | 0444, .write = read_host_twin, .needs_host_file = true}
#define LINK(called, target) {.name = (called), .mode = S_IFLNK | 0777, .text = (target)}
// clang-format on

/* `top` is a folder whose name is the host's path of the real thing. */
struct vfs_mount *tree_mount(struct sandbox *sandbox, const struct entry *top, const char *type, long magic);

/* As it was at the lookup, so only its entry and numbers are good. NULL for another kind of mount. */
const struct proc_location *tree_place_of(const struct vfs_node *node);

/* Reads the host's file of the same path. That is made of names from the tables and of selected numbers. */
entry_writer read_host_twin;
/* The same for another file in that folder. */
int read_host_sibling(const struct proc_location *location, const char *name, struct buffer *out);
