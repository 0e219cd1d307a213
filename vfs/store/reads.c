#include "vfs/store/reads.h"

#include <time.h>

#define READS_NAME "reads"
#define READS_HEADING "trapbox reads 1\n"
#define SNAPSHOT_READS_FOLDER "snapshot-reads"
#define FIRST_CAPACITY 256
/* In a child's file. A guest could choose hashes that collide. */
#define MAX_FOREIGN_BYTES (512 << 10)

struct read {
	uint64_t path;    /* 0 for a free slot, and on disk for the mark of a snapshot */
	uint64_t version; /* 0 if it has been forgotten */
};

struct reads {
	struct read *slots;
	size_t capacity, count;
	size_t count_on_disk;
	time_t full_since;
	struct buffer unsaved;
};

static uint64_t hash_more(uint64_t hash, const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3; /* FNV-1a */
	return hash;
}

static uint64_t hash_path(const char *top, const char *path)
{
	return hash_more(hash_more(0xcbf29ce484222325, top, strlen(top)), path, strlen(path)) ?: 1;
}

/* The change time also moves when another name of the file comes or goes. */
static uint64_t hash_version(const struct version *version)
{
	const struct timespec changed = version->links > 1 ? (struct timespec){0} : version->changed;
	const uint64_t fields[] = {version->number,           version->size,  version->modified.tv_sec,
				   version->modified.tv_nsec, changed.tv_sec, changed.tv_nsec};
	return hash_more(0xcbf29ce484222325, fields, sizeof(fields)) ?: 1;
}

/* It may have had other names when it was read. */
static bool is_hash_of(uint64_t hash, const struct version *version)
{
	struct version linked = *version;
	linked.links = 2;
	return hash == hash_version(version) || hash == hash_version(&linked);
}

static struct read *slot_for(const struct reads *reads, uint64_t path)
{
	size_t i = (path ^ path >> 32) & (reads->capacity - 1);
	while (reads->slots[i].path && reads->slots[i].path != path)
		i = (i + 1) & (reads->capacity - 1);
	return &reads->slots[i];
}

static void grow(struct reads *reads)
{
	AUTO_FREE struct read *old = reads->slots;
	const size_t old_capacity = reads->capacity;
	reads->capacity = MAX(FIRST_CAPACITY, 2 * old_capacity);
	reads->slots = xalloc(reads->capacity * sizeof(*old));
	for (size_t i = 0; i < old_capacity; i++)
		if (old[i].path)
			*slot_for(reads, old[i].path) = old[i];
}

/* Returns whether that was news. */
static bool put(struct store *store, struct read read)
{
	struct reads *reads = store->reads = store->reads ?: NEW(struct reads);
	if (2 * reads->count >= reads->capacity && reads->count < MAX_READS_NOTED)
		grow(reads);
	struct read *slot = slot_for(reads, read.path);
	if (!read.path || slot->version == read.version || (!slot->path && reads->count >= MAX_READS_NOTED))
		return false;
	reads->count += !slot->path;
	if (reads->count == MAX_READS_NOTED && !reads->full_since)
		reads->full_since = time(NULL);
	*slot = read;
	return true;
}

static void note(struct store *store, struct read read)
{
	if (!put(store, read) || !store->journal)
		return;
	buffer_add(&store->reads->unsaved, &read, sizeof(read));
	if (store->reads->unsaved.length >= SMALLEST_PAGE_BYTES)
		reads_save(store);
}

void reads_note(struct store *store, const char *top, const char *path, const struct version *version)
{
	note(store, (struct read){hash_path(top, path), version ? hash_version(version) : 0});
}

bool reads_differ(const struct store *store, const char *top, const char *path, const struct version *version)
{
	const struct reads *reads = store->reads;
	if (!reads)
		return false;
	const struct read *seen = slot_for(reads, hash_path(top, path));
	if (!seen->path)
		return reads->full_since && version->changed.tv_sec >= reads->full_since;
	return seen->version && !is_hash_of(seen->version, version);
}

bool reads_have(const struct store *store, const char *top, const char *path, const struct version *version)
{
	return store->reads && is_hash_of(slot_for(store->reads, hash_path(top, path))->version, version);
}

static size_t read_all(const struct store *store, const char *name, struct read **all)
{
	AUTO_BUFFER struct buffer bytes = {0};
	struct stat st;
	if (store->is_foreign && (store_entry_stat(store->top, name, &st) || st.st_size > MAX_FOREIGN_BYTES))
		return 0;
	if (store_entry_read(store->top, name, &bytes) || !starts_with(buffer_text(&bytes), READS_HEADING))
		return 0;
	buffer_drop_front(&bytes, strlen(READS_HEADING));
	const size_t count = bytes.length / sizeof(**all);
	*all = (struct read *)buffer_take(&bytes);
	return count;
}

void reads_load(struct store *store)
{
	AUTO_FREE struct read *all = NULL;
	const size_t count = read_all(store, READS_NAME, &all);
	for (size_t i = 0; i < count; i++)
		put(store, all[i]);
	if (store->reads)
		store->reads->count_on_disk = count;
}

void reads_export(const struct store *store, struct buffer *out)
{
	const struct reads *reads = store->reads;
	for (size_t i = 0; reads && i < reads->capacity; i++)
		if (reads->slots[i].version)
			buffer_add(out, &reads->slots[i], sizeof(struct read));
}

void reads_import(struct store *store, const char *bytes, size_t size)
{
	/* They come in the order of their slots, in which a table that is still growing would clog. */
	struct reads *reads = store->reads = store->reads ?: NEW(struct reads);
	struct read read;
	while (reads->capacity <= 2 * MIN(size / sizeof(read), MAX_READS_NOTED - 1))
		grow(reads);
	for (; size >= sizeof(read); bytes += sizeof(read), size -= sizeof(read)) {
		memcpy(&read, bytes, sizeof(read));
		put(store, read);
	}
}

static int write_whole(const struct store *store, struct reads *reads)
{
	AUTO_BUFFER struct buffer bytes = {0};
	buffer_add_text(&bytes, READS_HEADING);
	reads_export(store, &bytes);
	reads->count_on_disk = reads->count;
	return store_entry_replace(store->top, READS_NAME, &bytes, false);
}

static int append_unsaved(const struct store *store, struct reads *reads)
{
	AUTO_CLOSE int fd = store_entry_open(store->top, READS_NAME, O_WRONLY | O_APPEND);
	reads->count_on_disk += reads->unsaved.length / sizeof(struct read);
	return fd < 0 ? fd : write_all(fd, reads->unsaved.data, reads->unsaved.length);
}

/* After a failure, the next try writes all of it again. */
void reads_save(struct store *store)
{
	struct reads *reads = store->reads;
	if (!reads || !store->journal || (reads->count_on_disk && !reads->unsaved.length) || !reads->count)
		return;
	bool is_whole = !reads->count_on_disk || reads->count_on_disk > 2 * reads->count + FIRST_CAPACITY;
	if (is_whole ? write_whole(store, reads) : append_unsaved(store, reads))
		reads->count_on_disk = 0;
	buffer_free(&reads->unsaved);
}

static struct read mark_of(const char *tag)
{
	return (struct read){0, hash_path(tag, "")};
}

void reads_forget_snapshot(const struct store *store, const char *tag)
{
	AUTO_FREE char *path = path_join(SNAPSHOT_READS_FOLDER, tag);
	store_entry_remove(store->top, path);
}

void reads_save_for_snapshot(struct store *store, const char *tag)
{
	reads_forget_snapshot(store, tag);
	if (!store->reads)
		return;
	reads_save(store);
	const struct read mark = mark_of(tag);
	buffer_add(&store->reads->unsaved, &mark, sizeof(mark));
	int err = append_unsaved(store, store->reads);
	buffer_free(&store->reads->unsaved);
	if (err) {
		store->reads->count_on_disk = 0;
		return;
	}
	AUTO_FREE char *path = path_join(SNAPSHOT_READS_FOLDER, tag);
	store->top.ops->make_folder(store->top, SNAPSHOT_READS_FOLDER);
	store->top.ops->link(store->top, READS_NAME, path);
}

void reads_restore(struct store *store, const struct store *from, const char *tag)
{
	AUTO_FREE char *path = path_join(SNAPSHOT_READS_FOLDER, tag);
	AUTO_FREE struct read *all = NULL;
	size_t count = read_all(from, path, &all);
	while (count && (all[count - 1].path || all[count - 1].version != mark_of(tag).version))
		count--;
	if (count && !store->reads)
		reads_load(store);
	/* Backwards, so that only the last for each path is noted. */
	struct store seen = {0};
	while (count--)
		if (!(seen.reads && slot_for(seen.reads, all[count].path)->path) &&
		    put(&seen, (struct read){all[count].path, 1}) && all[count].version)
			note(store, all[count]);
	reads_free(&seen);
	reads_save(store);
}

void reads_free(struct store *store)
{
	if (!store->reads)
		return;
	free(store->reads->slots);
	buffer_free(&store->reads->unsaved);
	free(TAKE(store->reads));
}
