/*
 * How much the guest has stored. It writes to its files without us, so they are measured, not counted.
 *
 * The disk figure is the stores, plus what the guest has added to files in write-through mounts. A file with
 * no name (unlinked, O_TMPFILE, a memfd) is kept open here for as long as anyone else has it open or mapped,
 * so it cannot be hidden by closing it or by sending it through a socket. memfds and /dev/shm make the memory
 * figure.
 *
 * Every function does nothing for a VFS that has no quota.
 */
#pragma once

#include <sys/statfs.h>

#include "vfs/core/vfs.h"

#define QUOTA_MAX_TRACKED_FILES 1000000

struct quota {
	uint64_t disk_limit;            /* 0 for none */
	uint64_t disk_used;             /* when last measured, and what has been admitted since */
	bool lacked_descriptors;        /* so the last measurement has old sizes in it */
	struct vfs_mount *memory_mount; /* may be NULL */
	void (*on_refusal)(struct vfs *vfs, bool for_memory);
	/* A number for whoever is making the present call, or 0 if nobody will ask. */
	uint64_t (*find_writer)(struct vfs *vfs);
	/* Each gives ENOSPC; the last for both, but only in `memory_mount`. */
	bool refuses_new_files, refuses_writers, memory_is_full;

	uint64_t draft_bytes;
	bool has_free_draft;

	struct tracked_file *files;
	struct tracked_file *nameless;
	size_t nameless_count, prune_threshold;
	size_t own_descriptors; /* of those; the rest are with `holders` */
	struct fd_holder *holders;
};

void quota_destroy(struct vfs *vfs);
/* Needs no quota. At the start it gives what a kept sandbox holds already. */
uint64_t quota_measure_stores(struct vfs *vfs);
/* The files in the stores that nobody has opened for writing since then. */
uint64_t quota_measure_unwritten(struct vfs *vfs);
uint64_t quota_measure_disk(struct vfs *vfs);
uint64_t quota_measure_memory(struct vfs *vfs);

/* Hears of each file by how much it had grown, when last measured, since its latest writer first opened it.
 */
struct quota_visitor {
	void (*visit)(struct quota_visitor *visitor, uint64_t writer, uint64_t bytes);
};
void quota_visit_disk(struct vfs *vfs, struct quota_visitor *visitor);
void quota_visit_memory(struct vfs *vfs, struct quota_visitor *visitor);

/*
 * Of the host's file systems that the guest can write to. It falls when the guest's use grows, and is cheap.
 */
uint64_t quota_free_space(struct vfs *vfs);
/* Lets go of the nameless files that nobody uses any more. */
void quota_prune(struct vfs *vfs);
/* Before the supervisor or one call takes this much of the disk at once. ENOSPC if it does not fit. */
int quota_admit(struct vfs *vfs, uint64_t bytes);
/* How much of the limits would be free again if the file were emptied. */
uint64_t quota_bytes_of(struct vfs_node *node);

/* New contents that wait outside the VFS. For one draft at a time, as much is free as the file has now. */
struct quota_draft {
	uint64_t bytes, free_bytes;
};
void quota_draft_begin(struct vfs_node *node, struct quota_draft *draft);
int quota_draft_grow(struct vfs *vfs, struct quota_draft *draft, uint64_t bytes);
/* Harmless for one that is all zero, as it is afterwards. */
void quota_draft_end(struct vfs *vfs, struct quota_draft *draft);

/* Counts a memfd as memory. `fd` stays the caller's. ENFILE if there are too many nameless files. */
int quota_adopt_memory(struct vfs *vfs, int fd);

/* For the VFS itself. */
int quota_may_create(const struct vfs_node *dir);
/* These two close `opened` if they fail. */
int quota_note_created(struct vfs_node *node, struct vfs_opened *opened);
int quota_open_for_writing(struct vfs_node *node, int flags, struct vfs_opened *opened);
/* A restore has brought back a file, which took nothing from the host's free space. */
void quota_note_restored(struct vfs *vfs, uint64_t bytes);
/* Around taking a name away. The first gives `*handle` a descriptor if the file is in use, else -1. */
int quota_begin_removal(struct vfs_node *node, int *handle);
void quota_end_removal(struct vfs_node *node, int handle, bool removed);
/* The same for a body that is losing its name in another way. */
void quota_note_losing_body(struct vfs_node *node);
void quota_present(const struct vfs_mount *mount, struct statfs *st);
