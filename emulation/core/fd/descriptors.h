/*
 * What the guest's descriptors stand for.
 *
 * close and dup do not trap, so nothing is known by number. A descriptor is identified by a stat of the
 * host's /proc/TID/fd/N, and looked up by that device and inode among the files that were handed out.
 * Records that no guest holds are found by a scan (collector.h), which runs between requests when the table
 * has grown and when the sandbox is idle.
 *
 * Another thread can change what a number means at any time. So act on the record, never again on the number.
 */
#pragma once

#include "emulation/core/call.h"
#include "emulation/core/fd/collector.h"

/* Counts records, not descriptors: all opens of one file share a record. */
#define MAX_GUEST_FILES (1 << 20)

struct guest_file;

struct guest_file_kind {
	/* Frees the record, which has left the table. */
	void (*release)(struct guest_file *file);
	/*
	 * What /proc/PID/fd shows for a file with no node. NULL leaves the host's "pipe:[N]" or "socket:[N]".
	 */
	const char *link_text;
	bool is_costly;      /* a record keeps host descriptors open, so scans come sooner */
	bool never_expires;  /* its owner calls guest_file_remove() itself */
	bool is_placeholder; /* the host file is not the node's: an open folder or an O_PATH handle */
	bool is_path_only;
	/* Optional: the host file that a placeholder stands for, to be looked at in its place. */
	int (*backing_fd)(const struct guest_file *file);
	/* Optional: adds the lines that only this kind has in /proc/PID/fdinfo. */
	void (*describe)(struct guest_file *file, struct buffer *out);
	/* Optional: a scan has met it there. An error makes the scan count for nothing. */
	int (*note_held)(struct guest_file *file, struct task *task, int fd);
};

/* Other kinds embed this. */
struct guest_file {
	struct file_id id;
	const struct guest_file_kind *kind;
	struct vfs_node *node;           /* NULL if no path ever led to it */
	struct vfs_node *node_elsewhere; /* the last that it was opened as in another mount, or NULL */
	struct sighting sighting;
	bool is_outdated;      /* its node got another file while a descriptor may have been in flight */
	bool may_be_anywhere;  /* it has been opened with no trap, by who knows which process */
	bool is_exhausted;     /* an open folder that has been read to its end */
	bool is_read_by_guest; /* an open folder that the guest may read to its end with no trap */
	UT_hash_handle hh;
};

/* Takes the place of any record with the same id, which is released. ENFILE if the table is full. */
int guest_file_add(struct sandbox *sandbox, struct guest_file *file);
struct guest_file *guest_file_find(const struct sandbox *sandbox, struct file_id id);
/* Takes it out of the table and releases it. */
void guest_file_remove(struct sandbox *sandbox, struct guest_file *file);
/* It has been opened again, as `node`. */
void guest_file_set_node(struct guest_file *file, struct vfs_node *node);
/* Records that a file from vfs_open() is `node`. */
int guest_file_add_node(struct sandbox *sandbox, struct file_id id, struct vfs_node *node);
/* The same for a read-only copy of the node's contents. */
int guest_file_add_stand_in(struct sandbox *sandbox, struct file_id id, struct vfs_node *node);
/* A descriptor to stand for an O_PATH handle of `node`. It can be neither read nor written. */
int path_handle_open(struct sandbox *sandbox, struct vfs_node *node);
/* Records a pipe or file of the user's that the guest inherits. It can be reopened only for `access_mode`. */
int guest_file_add_inherited(struct sandbox *sandbox, int fd, int access_mode);
void guest_file_note_sent(struct sandbox *sandbox, struct guest_file *file);
/* Scans if records have piled up. One is released when two scans in a row miss it. */
void guest_files_tidy(struct sandbox *sandbox);
/* Scans now, for when nothing presses. */
void guest_files_collect_carefully(struct sandbox *sandbox);
/* For when a limit is at stake: releases now all that no table shows, even what may be in flight. */
void guest_files_collect_all(struct sandbox *sandbox);

struct descriptor {
	struct stat host;
	struct guest_file *file; /* NULL for what the guest made itself, such as a pipe */
};

/* All of these give EBADF for a number that is not open. */
int descriptor_find(struct task *task, int fd, struct descriptor *descriptor);
/* The same for a call that an O_PATH handle is no good for. */
static inline int descriptor_find_open(struct task *task, int fd, struct descriptor *descriptor)
{
	const int err = descriptor_find(task, fd, descriptor);
	return err ?: descriptor->file && descriptor->file->kind->is_path_only ? -EBADF : 0;
}

/* What the host has at that number, even if it is hidden from the guest. */
int descriptor_host_stat(struct task *task, int fd, struct stat *st);
/* A file with no path gets a node with no parent, good for this request. */
int descriptor_node(struct task *task, int fd, struct vfs_node **node);
int descriptor_node_of(struct task *task, int fd, const struct descriptor *descriptor,
		       struct vfs_node **node);
int descriptor_stat(struct task *task, int fd, struct stat *st, struct vfs_node **node);
/* A new description of the guest's file, checked to be `id`. Sockets cannot be reopened. */
int descriptor_reopen(struct task *task, int fd, struct file_id id, int flags);
/* /proc/PID/mem must never be opened anew: it would be that of whatever the process has gone on to run. */
bool may_be_memory(int handle);
/* The status flags and O_CLOEXEC, as the guest would see them. */
int descriptor_flags(struct task *task, int fd);
int descriptor_link_text(struct task *task, int fd, struct buffer *text);
/* The host's /proc/TID/fd, to list. The task keeps it. */
int task_fd_folder(struct task *task);
/* Whether an open would find a free number. */
bool task_has_free_descriptor(struct task *task);
