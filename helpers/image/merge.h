/*
 * Layers laid on each other, in memory. This is where an archive's paths are resolved: ".." stops at the top,
 * and a link leads where it would for the guest. The result is a tree of single names, so nothing in it can
 * lead out.
 */
#pragma once

#include "helpers/image/pieces.h"

struct merged_file {
	struct piece_heading attributes;
	unsigned layer, links;
	uint64_t number;        /* in that layer */
	uint32_t shared_number; /* for tree_write() */
	size_t extra_bytes;
	char extra[]; /* a link's target, or a folder's extended attributes */
};

struct merged_name {
	struct merged_name *parent, *children;
	struct merged_file *file;
	unsigned made_in, cleared_in; /* one more than the last layer that has put it there, and that has made
					 it opaque */
	size_t path_length;
	UT_hash_handle hh;
	char name[];
};

struct merge {
	struct merged_name *top;
	size_t name_count, entry_count, name_bytes;
	uint64_t steps;
	unsigned layer_count;
};

void merge_begin(struct merge *merge);
/* Lays the layer in that folder on top, and gives the digest of its plain tar. Reports what fails. */
int merge_add(struct merge *merge, int folder, const char *label, struct digest *diff_id);
/* Follows links. NULL unless there is a regular file. */
const struct merged_file *merge_find(struct merge *merge, const char *path);
void merge_free(struct merge *merge);
