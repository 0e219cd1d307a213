/* One side of a patch as git sees it: a mode and a run of bytes. */
#pragma once

#include "base/buffer.h"
#include "vfs/review/patch.h"

#define BLOB_CHUNK_BYTES ((size_t)64 << 10)

struct blob {
	unsigned mode; /* as git spells it; 0 where git sees nothing */
	uint64_t size; /* what a file gains after this was taken is left out */
	int fd;
	const char *link_target;
};

int blob_of_side(const struct patch_side *side, struct blob *blob);
/* Gives EAGAIN if the file no longer has all of these bytes. */
int blob_read(const struct blob *blob, uint64_t offset, void *bytes, size_t size);
int blob_load(const struct blob *blob, struct buffer *out);
int blobs_compare(const struct blob *a, const struct blob *b, bool *same_bytes);
