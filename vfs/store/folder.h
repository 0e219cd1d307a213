/*
 * The folder that a store is in. That is one of the host's, or a foreign one in another VFS.
 * A running sandbox reaches its store only through these, so that they work for either kind.
 *
 * Names are ours, with at most one folder before the last. No link is followed.
 */
#pragma once

#include "base/files.h"

struct store_folder {
	const struct folder_ops *ops;
	int fd;       /* -1 unless it is the host's */
	void *owner;  /* the operations' own */
	void *handle; /* of a foreign one, its node */
};

struct folder_ops {
	int (*open)(struct store_folder folder, const char *name, int flags);
	/* Unless the folder is the host's, the device and the inode number are not the host's either. */
	int (*stat)(struct store_folder folder, const char *name, struct stat *st);
	int (*remove)(struct store_folder folder, const char *name);
	int (*rename)(struct store_folder folder, const char *name, const char *new_name);
	int (*link)(struct store_folder folder, const char *name, const char *new_name);
	int (*make_folder)(struct store_folder folder, const char *name);
	int (*make_link)(struct store_folder folder, const char *name, const char *target);
	int (*read_link)(struct store_folder folder, const char *name, char target[PATH_MAX]);
	/* These two take the name of a folder, which may be ".". */
	int (*visit)(struct store_folder folder, const char *name, entry_visitor *visit, void *context);
	int (*sync)(struct store_folder folder, const char *name);
	/* Puts all of its file system on disk. */
	int (*sync_all)(struct store_folder folder);
	void (*close)(struct store_folder folder);
	size_t max_read_bytes;
};

/* `fd` is closed by the operation of that name, if anybody calls it. */
struct store_folder host_store_folder(int fd);

static inline int store_entry_open(struct store_folder folder, const char *name, int flags)
{
	return folder.ops->open(folder, name, flags);
}

static inline int store_entry_stat(struct store_folder folder, const char *name, struct stat *st)
{
	return folder.ops->stat(folder, name, st);
}

static inline int store_entry_remove(struct store_folder folder, const char *name)
{
	return folder.ops->remove(folder, name);
}

static inline int store_entry_rename(struct store_folder folder, const char *name, const char *new_name)
{
	return folder.ops->rename(folder, name, new_name);
}

static inline bool store_entry_exists(struct store_folder folder, const char *name)
{
	return store_entry_stat(folder, name, &(struct stat){0}) != -ENOENT;
}

int store_entry_read(struct store_folder folder, const char *name, struct buffer *bytes);
/* By way of a draft, so that it is whole or as it was. */
int store_entry_replace(struct store_folder folder, const char *name, const struct buffer *bytes, bool syncs);
/* True as well if it is missing. */
bool store_folder_is_empty(struct store_folder folder, const char *name);

#define SNAPSHOTS_FOLDER "snapshots"
/* Gives a descriptor with that flock. A fork holds a shared one while it links to bodies. */
int snapshots_lock(int folder_fd, int operation);
