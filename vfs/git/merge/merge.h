/* The parts of git_merge_file(). */
#pragma once

#include "vfs/git/merge/bookkeeping.h"

#define GIT_MERGE_MAX_TEXT_BYTES (64 << 20)

enum git_side {
	GIT_BASE,
	GIT_OURS,
	GIT_THEIRS,
	GIT_SIDE_COUNT
};

static inline const struct buffer *git_merge_side(const struct git_merge *merge, enum git_side side)
{
	return side == GIT_BASE ? merge->base : side == GIT_OURS ? merge->ours : merge->theirs;
}

/* The length of the SHA-1 or SHA-256 that `text` starts with, or 0. */
static inline size_t git_id_length(const char *text)
{
	size_t length = strspn(text, "0123456789abcdef");
	return length == 40 || length == 64 ? length : 0;
}

enum git_merge_result git_merge_index(const struct git_merge *merge, struct buffer *merged);
enum git_merge_result git_merge_reflog(const struct git_merge *merge, struct buffer *merged);
enum git_merge_result git_merge_packed_refs(const struct git_merge *merge, struct buffer *merged);
