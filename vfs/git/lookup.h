/* What the index of the repository around a path says of it. Reads no more of a large index than it must. */
#pragma once

#include "vfs/git/index.h"

#define GIT_CACHED_INDEXES 4

struct git_lookups {
	struct git_cached_index {
		char *git_folder;
		struct stat file;
		struct git_index index;
		size_t bytes_read;
	} indexes[GIT_CACHED_INDEXES];
	size_t next;
};

void git_lookups_free(struct git_lookups *lookups);

/* Both are good until the next lookup. */
struct git_found {
	const struct git_cached_index *in;
	const struct git_entry *entry; /* for a folder, the first that is in it */
};

/*
 * `path` is at or below `top`. Above that, the search stops short of a home folder and of /etc, whose
 * repositories are no project's.
 */
bool git_look_up(struct git_lookups *lookups, const struct git_source *source, const char *top,
		 const char *path, bool is_folder, struct git_found *found);

/* A git_sibling_reader, and its context. */
struct git_place {
	const struct git_source *source;
	const char *folder;
};

int git_read_in_place(void *place, const char *name, struct buffer *out);
