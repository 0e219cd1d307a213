/* The difference between two files as `git apply` reads it, and as `git diff --numstat` counts it. */
#pragma once

#include <sys/stat.h>

#include "base/base.h"

/* A larger file is taken for binary, because a diff by lines holds both sides in memory. */
#define PATCH_MAX_TEXT_BYTES ((size_t)16 << 20)

struct patch_side {
	mode_t mode; /* st_mode; 0, or any type but a file or link, where git sees nothing */
	int fd;      /* of a regular file; its offset is neither used nor moved */
	const char *link_target;
};

struct patch_sink {
	/* Gets whole lines, with no NUL in them. Gives 0 or a negative errno. */
	int (*write)(struct patch_sink *sink, const void *bytes, size_t size);
};

/* With either of these, nothing has been written. */
enum {
	PATCH_NOTHING = 1,  /* git records no difference */
	PATCH_REFUSED_PATH, /* git would refuse the whole patch for this path */
};

/*
 * `label` is the path from the top of the work tree, and `hash_size` is that of the repository's object
 * names: 20 or 32. A file of 2 GiB or more gives EFBIG at once. Two errors can come part of the way: EFBIG
 * when this file alone makes the patch longer than git reads, and EAGAIN when it changes under the reader.
 */
int patch_write(struct patch_sink *sink, const char *label, const struct patch_side *before,
		const struct patch_side *after, size_t hash_size);
/* "# KIND LABEL: WHAT: WHY", which git skips. */
int patch_comment(struct patch_sink *sink, char kind, const char *label, const char *what, const char *why);

struct line_counts {
	uint64_t added, removed; /* 0 if it is binary */
	bool is_binary;
};

int patch_count_lines(const struct patch_side *before, const struct patch_side *after,
		      struct line_counts *counts);
