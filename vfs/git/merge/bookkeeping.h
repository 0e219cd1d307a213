/*
 * The files that git rewrites as it goes. When both the guest and the host have, that is rarely a real
 * conflict, and simply taking one side can lose commits.
 */
#pragma once

#include "base/buffer.h"

#define GIT_MAX_MERGED_BYTES ((size_t)256 << 20)

enum git_file {
	GIT_FILE_ORDINARY,
	GIT_FILE_INDEX,
	GIT_FILE_REFLOG, /* goes by the path, so it may be a folder of them */
	GIT_FILE_PACKED_REFS,
	GIT_FILE_BRANCH, /* a loose ref, or a folder of them */
	GIT_FILE_HEAD,
	GIT_FILE_SCRATCH,        /* a note or a cache: on a conflict the host's version may stand */
	GIT_FILE_OBJECT,         /* a loose object, a pack or their folder: never to be deleted or replaced */
	GIT_FILE_OTHER_WORKTREE, /* at or below COMMON/worktrees/NAME, for a work tree that no mount shows */
};

/*
 * `host_path` is absolute and need not exist, but its git folder has to, on the host. Most paths take no
 * system call. `mounts` are host paths; with NULL, nothing is another worktree's.
 */
enum git_file git_file_kind(const char *host_path, const struct strings *mounts);

/* For a path that is not the host's: any folder whose name ends in ".git" counts. */
enum git_file git_file_kind_by_name(const char *path);

/* The end of a path in a git folder, from "refs/" on; else all of it. */
const char *git_ref_name(const char *path);

/* The path of the loose ref that a HEAD with this text names, or NULL. */
char *git_branch_of_head(const char *head_path, const char *text);

enum git_ref_verdict {
	GIT_REF_OURS, /* the host has not moved it */
	GIT_REF_THEIRS,
	GIT_REF_CONFLICT,
};

/* From what its loose file would hold on each side, which is empty where it does not exist. */
enum git_ref_verdict git_ref_verdict(const char *base, const char *ours, const char *theirs);

/* Adds what the loose file of that ref would hold, if it is packed. */
void git_packed_ref(const struct buffer *packed_refs, const char *name, struct buffer *value);

struct git_merge {
	time_t theirs_written;
	/* Ours is the guest's and theirs the host's. One that does not exist is empty, not NULL. */
	const struct buffer *base, *ours, *theirs;
	/* Adds the file of this name beside it to `out`, for a split index. Gives 0 or -errno. */
	int (*read_sibling)(void *context, const char *name, struct buffer *out);
	/*
	 * Optional. For each packed ref that ours has added or moved, with values as above: whether that is
	 * to be in the result, and not theirs. Without it, a ref that both have moved fails the merge.
	 */
	bool (*keeps_packed)(void *context, const char *name, const char *base, const char *ours,
			     const char *theirs);
	void *context;
};

enum git_merge_result {
	GIT_MERGE_FAILED,
	GIT_MERGE_THEIRS, /* ours adds nothing */
	GIT_MERGE_MADE,
};

/* Merges an index, a reflog or packed refs. `merged` is empty, and stays so unless the result is MADE. */
enum git_merge_result git_merge_file(enum git_file kind, const struct git_merge *merge,
				     struct buffer *merged);
