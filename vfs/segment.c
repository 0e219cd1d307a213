#include "vfs/segment.h"

#include "base/message.h"

/* What one counts for, however short it is. */
#define LEAST_SEGMENT_BYTES 16384

/* The fields after a record's type and layer: n is a number, t is text, and the key ends at the bar. */
static const char *const layouts[] = {
	[RECORD_LAYER] = "|nttnnnn", [RECORD_INODE] = "n|nnnnnnnnnnnnntt", [RECORD_XATTR] = "nt|t",
	[RECORD_NAME] = "nt|nn",     [RECORD_LOWER_LINK] = "nnn|nn",       [RECORD_BASELINE] = "t|nnnnnnnn",
};

struct short_text segment_path(uint64_t number)
{
	return short_printf(HISTORY_FOLDER "/%lu", number);
}

void segment_free(struct segment **segment)
{
	if (!*segment)
		return;
	HASH_FREE_ALL((*segment)->records, free);
	buffer_free(&(*segment)->bytes);
	free((*segment)->label);
	free(TAKE(*segment));
}

static void drop_from_cache(struct store *store, struct segment *segment)
{
	HASH_DEL(store->segments, segment); // NOLINT(clang-analyzer-unix.Malloc)
	segment_free(&segment);
}

void segments_free(struct store *store)
{
	while (store->segments)
		drop_from_cache(store, store->segments);
}

static struct segment *cached(const struct store *store, uint64_t number)
{
	struct segment *segment;
	HASH_FIND(hh, store->segments, &number, sizeof(number), segment);
	return segment;
}

void segments_trim(struct store *store)
{
	struct segment *segment, *next;
	HASH_ITER(hh, store->segments, segment, next)
		segment->heirs = 0;
	for (segment = store->epoch.has_parent ? cached(store, store->epoch.parent) : NULL; segment;
	     segment = segment->parent)
		segment->heirs = 1;
	HASH_ITER(hh, store->segments, segment, next)
		if (!segment->heirs)
			drop_from_cache(store, segment);
}

static int read_segment(const struct store *store, const char *name, bool may_be_torn,
			struct segment **result)
{
	AUTO_SEGMENT struct segment *segment = NEW(struct segment);
	segment->label = path_join(store->path ?: "", name);
	int err = store_entry_read(store_top(store), name, &segment->bytes);
	if (err)
		return report_errno(err, "%s", segment->label);
	size_t length;
	err = journal_read_heading(&segment->bytes, segment->label, &segment->epoch, &segment->heading_length)
		      ?: journal_visit(&segment->bytes, segment->label, &length, NULL, NULL);
	if (err)
		return err;
	if (length < segment->bytes.length && !may_be_torn)
		return report_error("%s: damaged: it is cut short; nothing was changed", segment->label);
	buffer_set_length(&segment->bytes, length);
	*result = TAKE(segment);
	return 0;
}

int segment_read_present(struct store *store, struct segment **segment)
{
	size_t length, heading_length;
	int err = store->journal ? journal_flush(store->journal, &length, &heading_length) : 0;
	return err ? report_errno(err, "%s/" JOURNAL_NAME, store->path)
		   : read_segment(store, JOURNAL_NAME, true, segment);
}

size_t segments_memory(const struct store *store)
{
	size_t total = 0;
	for (const struct segment *segment = store->segments; segment; segment = segment->hh.next)
		total += sizeof(*segment) + segment->bytes.capacity +
			 HASH_COUNT(segment->records) * sizeof(struct record);
	return total;
}

static bool holds_too_much_history(const struct store *store)
{
	size_t total = 0;
	for (const struct segment *segment = store->lender ? store->segments : NULL; segment;
	     segment = segment->hh.next)
		total += MAX(segment->bytes.length, LEAST_SEGMENT_BYTES);
	return total > LENT_HISTORY_MAX_BYTES;
}

static int add_to_cache(struct store *store, uint64_t number, struct segment **added)
{
	if (holds_too_much_history(store))
		return report_error("%s: inside a sandbox, its snapshots can have at most %zu MiB of records",
				    store->path, LENT_HISTORY_MAX_BYTES >> 20);
	AUTO_SEGMENT struct segment *segment = NULL;
	int err = read_segment(store, segment_path(number).text, false, &segment);
	if (err)
		return err;
	if (segment->epoch.number != number)
		return report_error("%s: damaged: it is that of another epoch", segment->label);
	HASH_ADD(hh, store->segments, epoch.number, sizeof(number), segment);
	*added = TAKE(segment);
	return 0;
}

int segment_find(struct store *store, uint64_t number, struct segment **segment)
{
	/* A parent's number is lower than its child's, so this ends. */
	for (struct segment **link = segment; !(*link = cached(store, number)); link = &(*link)->parent) {
		int err = add_to_cache(store, number, link);
		if (err) {
			segments_free(store);
			return err;
		}
		if (!(*link)->epoch.has_parent)
			break;
		number = (*link)->epoch.parent;
	}
	return 0;
}

struct record *segment_lookup(const struct segment *segment, const struct record *key)
{
	struct record *record;
	HASH_FIND_BYHASHVALUE(hh, segment->records, key->start, key->key_size, key->hh.hashv, record);
	return record;
}

static bool skip_record(struct reader *in, struct record *record)
{
	record->start = in->next;
	uint64_t type = get_number(in);
	get_number(in);
	if (type < RECORD_LAYER || type >= ARRAY_SIZE(layouts))
		return false;
	for (const char *field = layouts[type]; *field; field++) {
		if (*field == '|')
			record->key_size = in->next - record->start;
		else if (*field == 'n')
			get_number(in);
		else
			get_bytes(in, NULL);
	}
	if (type == RECORD_INODE && in->names_bodies)
		get_number(in);
	record->type = type;
	record->size = in->next - record->start;
	return !in->damaged;
}

static bool index_record(struct reader *in, void *context)
{
	struct segment *segment = context;
	struct record found = {.segment = segment};
	if (!skip_record(in, &found))
		return false;
	HASH_VALUE(found.start, found.key_size, found.hh.hashv);
	struct record *record = segment_lookup(segment, &found);
	if (record) {
		record->start = found.start;
		record->size = found.size;
		return true;
	}
	record = NEW(struct record);
	*record = found;
	HASH_ADD_KEYPTR_BYHASHVALUE(hh, segment->records, found.start, found.key_size, found.hh.hashv,
				    record);
	if (found.type == RECORD_INODE)
		segment->last_id = MAX(segment->last_id, record_as_inode(record).body.id);
	return !(segment->last_id >> JOURNAL_ID_BITS);
}

int segment_index(struct segment *segment)
{
	if (segment->is_indexed)
		return 0;
	size_t length;
	segment->last_id = segment->epoch.last_id;
	int err = journal_visit(&segment->bytes, segment->label, &length, index_record, segment);
	segment->is_indexed = !err;
	return err;
}

struct reader record_reader(const struct record *record)
{
	return (struct reader){.next = record->start,
			       .end = record->start + record->size,
			       .names_bodies = record->segment->epoch.number};
}

struct reader record_fields(const struct record *record, uint64_t *layer_id)
{
	struct reader in = record_reader(record);
	get_number(&in);
	*layer_id = get_number(&in);
	return in;
}

struct inode_record record_as_inode(const struct record *record)
{
	uint64_t layer_id;
	struct reader in = record_fields(record, &layer_id);
	struct inode_record inode = {.body.id = get_number(&in)};
	inode.mode = get_number(&in);
	get_number(&in);
	get_number(&in);
	inode.has_names = get_number(&in);
	for (const char *field = "nnnnnnnnntt"; in.names_bodies && *field; field++)
		*field == 'n' ? get_number(&in) : get_bytes(&in, NULL);
	inode.body.epoch = in.names_bodies ? get_number(&in) : 0;
	return inode;
}

bool record_names_body(const struct record *record, struct body *body)
{
	if (record->type != RECORD_INODE)
		return false;
	struct inode_record inode = record_as_inode(record);
	*body = inode.body;
	return S_ISREG(inode.mode) && inode.has_names;
}

static struct difference *find_difference(struct difference *differences, const struct record *key)
{
	struct difference *difference;
	HASH_FIND_BYHASHVALUE(hh, differences, key->start, key->key_size, key->hh.hashv, difference);
	return difference;
}

static int add_keys(struct segment *segment, struct difference **differences)
{
	int err = segment_index(segment);
	for (const struct record *key = segment->records; !err && key; key = key->hh.next) {
		if (find_difference(*differences, key))
			continue;
		struct difference *difference = NEW(struct difference);
		difference->key = key;
		HASH_ADD_KEYPTR_BYHASHVALUE(hh, *differences, key->start, key->key_size, key->hh.hashv,
					    difference);
	}
	return err;
}

/* Goes through the smaller of the two tables. */
static int add_values(struct segment *segment, struct difference *differences)
{
	int err = segment_index(segment);
	if (err)
		return err;
	if (HASH_COUNT(differences) < HASH_COUNT(segment->records)) {
		FOR_EACH_DIFFERENCE(difference, differences)
		difference->wanted = difference->wanted ?: segment_lookup(segment, difference->key);
		return 0;
	}
	for (const struct record *record = segment->records; record; record = record->hh.next) {
		struct difference *difference = find_difference(differences, record);
		if (difference && !difference->wanted)
			difference->wanted = record;
	}
	return 0;
}

int segments_compare(struct segment *from, struct segment *to, struct difference **differences)
{
	int err = 0;
	for (struct segment *other = to; !err && from != other;) {
		struct segment **later =
			!other || (from && from->epoch.number > other->epoch.number) ? &from : &other;
		err = add_keys(*later, differences);
		*later = (*later)->parent;
	}
	for (; !err && to && *differences; to = to->parent)
		err = add_values(to, *differences);
	return err;
}

void differences_free(struct difference **differences)
{
	HASH_FREE_ALL(*differences, free);
}
