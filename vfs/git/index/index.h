/* Git's index, versions 2 to 4, as gitformat-index(5) describes it. */
#pragma once

#include <endian.h>

#include "vfs/git/hash.h"
#include "vfs/git/repository.h"
#include "vfs/git/source.h"

#define GIT_INDEX_MAX_BYTES (256 << 20) /* of a file, and of its paths once they are spelled out */
#define GIT_INDEX_HEADER_SIZE 12
#define GIT_MODE_SUBMODULE 0160000

enum {
	GIT_ENTRY_LENGTH = 0x0fff,
	GIT_ENTRY_STAGE = 0x3000,
	GIT_ENTRY_EXTENDED = 0x4000,
	GIT_ENTRY_ASSUMED_UNCHANGED = 0x8000,
};

/* As in the file: big-endian. */
struct git_stat {
	uint32_t changed[2], modified[2], device, inode, mode, uid, gid, size;
};

struct git_entry {
	char *path; /* ends in a slash if it stands for a whole folder of a sparse index */
	struct git_stat stat;
	unsigned char id[GIT_MAX_HASH_SIZE];
	uint16_t flags;      /* the stage and "assume unchanged" */
	uint16_t more_flags; /* "skip worktree" and "intent to add" */
};

struct git_index {
	size_t hash_size;
	uint32_t version;
	struct git_entry *entries; /* by path, then stage */
	size_t count;
	struct buffer resolve_undo; /* the one extension that is no cache */
};

/* Reads the file of this name beside the index. */
typedef int git_sibling_reader(void *context, const char *name, struct buffer *out);

/* Joins a split index. Gives EBADMSG for what git would not take. Whatever the result, free the index. */
int git_index_parse(struct git_index *index, const struct buffer *file, size_t hash_size,
		    git_sibling_reader *read_sibling, void *context);
/* The same from the host. It takes what it reads off `*budget`, and gives EFBIG if that is too little. */
int git_index_load(struct git_index *index, const struct git_repository *repository, size_t *budget);

/* A place between two entries of an index that is not split. All zeros is its start. */
struct git_index_mark {
	off_t offset;
	uint32_t entries_left;
	char *last_path;
};

/*
 * Reads some hundred entries from a mark, and with `keeps` adds them to `index`, which has its hash size.
 * False if there are none. Otherwise `next` is set, and the caller frees its path.
 */
bool git_index_read_part(struct git_index *index, int fd, const struct git_index_mark *mark, bool keeps,
			 struct git_index_mark *next);

/* May change the stat data, and "assume unchanged". */
typedef void git_entry_editor(struct git_entry *entry, void *context);
/*
 * Edits an index in place, so that its size and its caches stay; but a split one is joined. Gives 1 if
 * anything has changed, else 0 or an error.
 */
int git_index_edit(struct buffer *file, size_t hash_size, git_sibling_reader *read_sibling,
		   void *sibling_context, git_entry_editor *edit, void *context);
void git_index_free(struct git_index *index);
#define AUTO_GIT_INDEX CLEANUP(git_index_free)
/* index_write.c. Not split, and with no cache. `out` is empty. */
void git_index_write(const struct git_index *index, struct buffer *out);

/* index_write.c. Writes the hash of the rest over the last bytes. */
void git_index_seal(struct buffer *file, size_t hash_size);

/* The number of the first entry whose path does not sort before this. */
size_t git_entries_before(const struct git_entry *entries, size_t count, const char *path);
int git_entry_compare(const struct git_entry *a, const struct git_entry *b);

static inline bool git_entry_is_folder(const struct git_entry *entry)
{
	return S_ISDIR(be32toh(entry->stat.mode));
}

/* The rest is for the readers of indexes and packs. */

/* What is left to read of a file. */
struct git_bytes {
	const char *data;
	size_t length;
};

/* These fail, and take nothing, if too little is left. */
bool git_bytes_take(struct git_bytes *bytes, void *out, size_t size);
bool git_bytes_take_word(struct git_bytes *bytes, uint32_t *word);
/* Git's form for a distance. Gives UINT64_MAX if there is none. */
uint64_t git_bytes_take_offset(struct git_bytes *bytes);
/* Moves the entries of `shared` into `index`, as the two bitmaps of the "link" extension say. */
bool git_index_join(struct git_index *index, struct git_index *shared, struct git_bytes bitmaps);
