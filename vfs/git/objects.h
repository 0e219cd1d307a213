/* Reads single objects, loose or packed, as gitformat-pack(5) describes them. */
#pragma once

#include "vfs/git/hash.h"
#include "vfs/git/source.h"

#define GIT_OBJECT_MAX_BYTES ((size_t)64 << 20)
#define GIT_MAX_ALTERNATES 16

enum git_object_type {
	GIT_COMMIT = 1,
	GIT_BLOB = 3,
};

struct git_objects {
	const struct git_source *source;
	size_t hash_size;
	struct strings folders; /* each is an "objects" */
};

/* Adds a folder, and the alternates that it names. */
void git_objects_add(struct git_objects *objects, const char *folder);
void git_objects_free(struct git_objects *objects);
#define AUTO_GIT_OBJECTS CLEANUP(git_objects_free)

/* ENOENT also stands for an object of another type. `out` is empty. */
int git_object_read(const struct git_objects *objects, const struct git_id *id, enum git_object_type type,
		    struct buffer *out);

/* pack.c. These give the type, or an error. */
int git_pack_read(const struct git_objects *objects, const char *folder, const struct git_id *id,
		  struct buffer *out);
/* The zlib stream at an offset. */
int git_inflate(int fd, off_t offset, struct buffer *out);
/* `out` is empty. */
bool git_apply_delta(const struct buffer *base, const struct buffer *delta, struct buffer *out);
