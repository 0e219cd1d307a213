#include "vfs/store/journal/segment.h"

#include "base/message.h"
#include "vfs/store/format.h"
#include "vfs/store/journal/journal.h"
#include "vfs/store/journal/migrate.h"
#include "vfs/store/journal/transaction.h"

/* Of its history, what a guest can have the supervisor hold for a child at one time. */
#define FOREIGN_HISTORY_MAX_BYTES ((size_t)64 << 20)
/* What one counts for, however short it is. */
#define LEAST_SEGMENT_BYTES 16384

struct short_text segment_path(uint64_t number)
{
	return short_printf(HISTORY_FOLDER "/%lu", number);
}

void segment_free(struct segment **segment)
{
	if (!*segment)
		return;
	HASH_FREE_ALL((*segment)->index, free);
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

size_t segments_memory(const struct store *store)
{
	size_t total = 0;
	for (const struct segment *segment = store->segments; segment; segment = segment->hh.next)
		total += sizeof(*segment) + segment->bytes.capacity +
			 HASH_COUNT(segment->index) * sizeof(struct indexed);
	return total;
}

static int report_damage(const char *label, size_t offset)
{
	return report_error("%s: damaged at byte %zu; nothing was changed", label, offset);
}

static bool take_end(const Record *record, void *context)
{
	struct segment *segment = context;
	if (record->kind != RECORD_KIND(END) || record->id >> STORE_ID_BITS)
		return false;
	segment->last_id = MAX(segment->last_id, record->id);
	return true;
}

static void find_end(struct segment *segment)
{
	size_t offset = segment->heading_length, last_start = offset;
	struct slice records, last = {0}, record;
	enum transaction_state state;
	for (size_t start = offset;
	     (state = transaction_take(&segment->bytes, &offset, checksum_of, &records)) == TRANSACTION_WHOLE;
	     start = offset) {
		last = records;
		last_start = start;
	}
	segment->has_tail |= offset < segment->bytes.length;
	segment->has_damaged_tail = state == TRANSACTION_DAMAGED;
	segment->is_ended = message_take(&last, &record) && record_decode(record, take_end, segment);
	buffer_set_length(&segment->bytes, segment->is_ended ? last_start : offset);
}

int segment_parse(struct buffer *bytes, const char *label, struct segment **result)
{
	AUTO_SEGMENT struct segment *segment = NEW(struct segment);
	*segment = (struct segment){.label = xstrdup(label), .bytes = *bytes};
	*bytes = (struct buffer){0};
	size_t offset;
	unsigned long version = format_version(&segment->bytes, JOURNAL_MAGIC, &offset);
	if (!version)
		return report_damage(label, 0);
	if (version > JOURNAL_VERSION)
		return report_error("%s: has format %lu, and this trapbox reads up to %d; use a newer one",
				    label, version, JOURNAL_VERSION);
	if (version < JOURNAL_VERSION) {
		if (!journal_migrate(&segment->bytes, version, &offset, &segment->has_tail))
			return report_damage(label, offset);
		format_version(&segment->bytes, JOURNAL_MAGIC, &offset);
	}
	if (!heading_take(&segment->bytes, &offset, &segment->serial, &segment->epoch))
		return report_damage(label, offset);
	segment->heading_length = offset;
	segment->last_id = segment->epoch.last_id;
	find_end(segment);
	*result = TAKE(segment);
	return 0;
}

static int read_segment(const struct store *store, const char *name, struct segment **segment)
{
	AUTO_FREE char *label = path_join(store->path, name);
	AUTO_BUFFER struct buffer bytes = {0};
	int err = store_entry_read(store->top, name, &bytes);
	if (err == -ENOENT)
		return report_error("%s is missing, so the sandbox is damaged; nothing was changed", label);
	return err ? report_errno(err, "%s", label) : segment_parse(&bytes, label, segment);
}

int segment_read_present(struct store *store, struct segment **segment)
{
	int err = store->journal ? journal_flush(store->journal) : 0;
	return err ? report_errno(err, "%s/" JOURNAL_NAME, store->path)
		   : read_segment(store, JOURNAL_NAME, segment);
}

static bool holds_too_much_history(const struct store *store)
{
	size_t total = 0;
	for (const struct segment *segment = store->is_foreign ? store->segments : NULL; segment;
	     segment = segment->hh.next)
		total += MAX(segment->bytes.length, LEAST_SEGMENT_BYTES);
	return total > FOREIGN_HISTORY_MAX_BYTES;
}

static int add_to_cache(struct store *store, uint64_t number, struct segment **added)
{
	if (holds_too_much_history(store))
		return report_error("%s: inside a sandbox, its snapshots can have at most %zu MiB of records",
				    store->path, FOREIGN_HISTORY_MAX_BYTES >> 20);
	AUTO_SEGMENT struct segment *segment = NULL;
	int err = read_segment(store, segment_path(number).text, &segment);
	if (err)
		return err;
	if (segment->has_tail || (segment->serial && !segment->is_ended))
		return report_damage(segment->label, segment->bytes.length);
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

int segment_find_parent(struct store *store, struct segment *segment)
{
	return segment->epoch.has_parent ? segment_find(store, segment->epoch.parent, &segment->parent) : 0;
}

static int visit_records(const struct segment *segment, bool (*visit)(struct slice record, void *context),
			 void *context)
{
	struct slice rest, record;
	for (size_t offset = segment->heading_length, start = offset;
	     transaction_take(&segment->bytes, &offset, NULL, &rest) == TRANSACTION_WHOLE; start = offset)
		while (rest.size)
			if (!message_take(&rest, &record) || !visit(record, context))
				return report_damage(segment->label, start);
	return 0;
}

static bool replay_one(struct slice record, void *store)
{
	return replay_record(store, record, false);
}

int segment_replay(struct store *store, const struct segment *last)
{
	AUTO_FREE const struct segment **chain = NULL;
	size_t count = 0;
	store->epoch = last->epoch;
	store->last_id = last->last_id;
	for (const struct segment *segment = last; segment; segment = segment->parent)
		APPEND(chain, count) = segment;
	int err = 0;
	replay_begin(store);
	while (!err && count--)
		err = visit_records(chain[count], replay_one, store);
	if (!replay_end(store) && !err)
		err = report_error("%s: damaged: its records do not fit together; nothing was changed",
				   last->label);
	return err;
}

struct indexed *segment_lookup(const struct segment *segment, const struct indexed *key)
{
	struct indexed *record;
	HASH_FIND_BYHASHVALUE(hh, segment->index, key->bytes.data, key->key_size, key->hh.hashv, record);
	return record;
}

static bool describe(const Record *record, void *context)
{
	struct indexed *found = context;
	/* The fields of the key come first. */
	size_t key_size = trapbox__store__record__get_packed_size(
		STORE_MESSAGE(Record, record, .kind = record->kind, .id = record->id, .name = record->name));
	found->key_size = MIN(key_size, found->bytes.size);
	found->kind = record->kind;
	found->has_body = record->value_case == RECORD_VALUE(INODE) && S_ISREG(record->inode->mode);
	found->body = (struct body){record->id, found->has_body ? record->inode->epoch : 0};
	return !(record->id >> STORE_ID_BITS);
}

static bool index_record(struct slice bytes, void *context)
{
	struct segment *segment = context;
	struct indexed found = {.bytes = bytes};
	if (!record_decode(bytes, describe, &found))
		return false;
	segment->last_id = MAX(segment->last_id, found.body.id);
	HASH_VALUE(bytes.data, found.key_size, found.hh.hashv);
	struct indexed *record = segment_lookup(segment, &found);
	if (record) {
		found.hh = record->hh;
		*record = found;
		return true;
	}
	record = NEW(struct indexed);
	*record = found;
	HASH_ADD_KEYPTR_BYHASHVALUE(hh, segment->index, bytes.data, found.key_size, found.hh.hashv, record);
	return true;
}

int segment_index(struct segment *segment)
{
	int err = segment->is_indexed ? 0 : visit_records(segment, index_record, segment);
	segment->is_indexed = !err;
	return err;
}

static struct difference *find_difference(struct difference *differences, const struct indexed *key)
{
	struct difference *difference;
	HASH_FIND_BYHASHVALUE(hh, differences, key->bytes.data, key->key_size, key->hh.hashv, difference);
	return difference;
}

static int add_keys(struct segment *segment, struct difference **differences)
{
	int err = segment_index(segment);
	for (const struct indexed *key = segment->index; !err && key; key = key->hh.next) {
		if (find_difference(*differences, key))
			continue;
		struct difference *difference = NEW(struct difference);
		difference->key = key;
		HASH_ADD_KEYPTR_BYHASHVALUE(hh, *differences, key->bytes.data, key->key_size, key->hh.hashv,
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
	if (HASH_COUNT(differences) < HASH_COUNT(segment->index)) {
		FOR_EACH_DIFFERENCE(difference, differences)
			difference->wanted = difference->wanted ?: segment_lookup(segment, difference->key);
		return 0;
	}
	for (const struct indexed *record = segment->index; record; record = record->hh.next) {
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
