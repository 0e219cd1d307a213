/* What the index of the repository around a path says of it. Reads no more of a large index than it must. */
#pragma once

#include "vfs/git/index/index.h"

#define GIT_CACHED_INDEXES 4

struct git_lookups {
	struct git_cached_index {
		char *git_folder;
		struct stat file;
		bool is_whole;                /* as a split one has to be read */
		struct git_index index;       /* else the part that ends at `marks[part]` */
		struct git_index_mark *marks; /* as far as it has been read */
		size_t mark_count, part;
	} indexes[GIT_CACHED_INDEXES];
	size_t next;
};

void git_lookups_free(struct git_lookups *lookups);

/* Both are good until the next lookup. */
struct git_found {
	const struct git_cached_index *in;
	const struct git_entry *entry; /* for a folder, the first that is in it */
};

/* A repository at a home folder or at /etc is no project's, and does not count. */
bool git_look_up(struct git_lookups *lookups, const struct git_source *source, const char *path,
		 bool is_folder, struct git_found *found);

/* Whether git is at work there, as when it checks out files that its index does not have yet. */
bool git_index_is_locked(const struct git_source *source, const char *path);

/* A git_sibling_reader, and its context. */
struct git_place {
	const struct git_source *source;
	const char *folder;
};

int git_read_in_place(void *place, const char *name, struct buffer *out);
