/*
 * Segments: the journal of one epoch, read as a table of records, apart from any layer.
 *
 * The first fields of a record are its key, and the last record with a key gives its value. So the state at
 * the end of an epoch is its segment laid over its parent's state, and two states differ only in the keys of
 * the segments between them.
 *
 * The store's cache owns the segments of ended epochs, and a segment owns its records.
 */
#pragma once

#include "vfs/journal.h"

#define HISTORY_FOLDER "history"

struct record {
	const unsigned char *start;
	uint32_t size, key_size;
	const struct segment *segment;
	enum record_type type;
	uint32_t overridden_for; /* for a sweep: how many of its segment's heirs see a later record */
	UT_hash_handle hh;
};

struct segment {
	struct epoch epoch;
	char *label;
	struct buffer bytes;
	size_t heading_length;
	struct segment *parent;

	bool is_indexed;
	struct record *records;
	uint64_t last_id;

	uint32_t heirs; /* for a sweep: how many snapshots and live states end in it or descend from it */
	UT_hash_handle hh;
};

/* What an inode's record says of its body. */
struct body {
	uint64_t id, epoch;
};

/* All of these report what fails. */

/* That of an ended epoch, with all its ancestors. */
int segment_find(struct store *store, uint64_t number, struct segment **segment);
/* That of the present epoch, without a torn end and with no parent set. It is the caller's. */
int segment_read_present(struct store *store, struct segment **segment);
/* Fills in `records` and `last_id`. */
int segment_index(struct segment *segment);
void segment_free(struct segment **segment);
#define AUTO_SEGMENT CLEANUP(segment_free)
/* Empties the cache. The second spares the ancestors of the present epoch. */
void segments_free(struct store *store);
void segments_trim(struct store *store);
size_t segments_memory(const struct store *store);
struct short_text segment_path(uint64_t number);

struct record *segment_lookup(const struct segment *segment, const struct record *key);
/* Whole, and from after its type and layer. */
struct reader record_reader(const struct record *record);
struct reader record_fields(const struct record *record, uint64_t *layer_id);

struct inode_record {
	struct body body;
	mode_t mode;
	bool has_names;
};
struct inode_record record_as_inode(const struct record *record);
/* False unless it is that of a regular file with a name. */
bool record_names_body(const struct record *record, struct body *body);

/* A key whose value may differ between two states. */
struct difference {
	const struct record *key;
	const struct record *wanted; /* NULL if the second state has no such record */
	struct difference *next_waiting;
	UT_hash_handle hh;
};

/* `from` may be NULL, for the empty state. The result points into both chains. */
int segments_compare(struct segment *from, struct segment *to, struct difference **differences);
void differences_free(struct difference **differences);
#define AUTO_DIFFERENCES CLEANUP(differences_free)
#define FOR_EACH_DIFFERENCE(difference, differences) \
	for (struct difference *difference = (differences); difference; difference = difference->hh.next)
