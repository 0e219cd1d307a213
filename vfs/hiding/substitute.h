/*
 * Git's own files, which a guest sees in another form than the host has: settings and logs without their
 * credentials, and an index with the owners that the files have for the guest. What the guest makes of them
 * gets the host's form back on its way there.
 *
 * They are known by their names and contents, so a folder's rename does not change that. Knows no nodes.
 */
#pragma once

#include "vfs/git/index/index.h"
#include "vfs/hiding/host_tree.h"

enum substitute_kind {
	SUBSTITUTE_NONE,
	SUBSTITUTE_INDEX,
	SUBSTITUTE_SETTINGS,
	SUBSTITUTE_LOG,    /* a reflog or FETCH_HEAD. Git needs no credential there, so none is put back */
	SUBSTITUTE_SECRET, /* see secrets.h; never the result of substitute_kind_of() */
};

#define HELD_SUBSTITUTES 16

struct substitutes {
	bool has_listed_includes;
	struct strings included;   /* the files that settings include */
	struct strings guests_own; /* credentials that it has written to a write-through mount, sorted */
	struct held_substitute {
		char *key;
		struct version version;
		uint32_t checksum;
		int fd;
		size_t size;
	} held[HELD_SUBSTITUTES]; /* the last that were opened, the newest first */
};

struct substitutes *substitutes_new(void);
void substitutes_free(struct substitutes *substitutes);

/* Two quick looks. Unless one is true, substitute_kind_of() finds nothing. */
bool substitute_may_be_named(const struct host_tree *tree, const char *name);
bool substitute_may_be_in(const char *folder);
/* Paths are the host's. Goes by the path alone. */
enum substitute_kind substitute_kind_of(const struct host_tree *tree, const char *path);
bool substitutes_allow_moving(const struct host_tree *tree, const char *from, const char *to);

struct conversion {
	const struct host_tree *tree;
	const char *path;
	enum substitute_kind kind;
	git_sibling_reader *read_sibling; /* NULL for the host's */
	void *sibling_context;
};

/*
 * These read their descriptors to the end. They give 1 and fill `out` if the other form differs, else 0 or
 * an error. `original` is the host's file that is to be replaced, or negative.
 */
int substitute_for_guest(const struct conversion *conversion, int fd, struct buffer *out);
int substitute_for_host(const struct conversion *conversion, int fd, int original, struct buffer *out);
/* Credentials that the guest has written are no secret from it. Reads `fd` to the end. */
void substitute_note_written(const struct host_tree *tree, int fd);

/* substitute_index.c. As git_index_edit(). */
int index_for_guest(const struct conversion *conversion, struct buffer *index);
int index_for_host(const struct conversion *conversion, struct buffer *index, struct buffer *original);
