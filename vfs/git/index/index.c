#include "vfs/git/index/index.h"

#define PART_BYTES (64 << 10)

bool git_bytes_take(struct git_bytes *bytes, void *out, size_t size)
{
	if (size > bytes->length)
		return false;
	if (out)
		memcpy(out, bytes->data, size);
	bytes->data += size;
	bytes->length -= size;
	return true;
}

bool git_bytes_take_word(struct git_bytes *bytes, uint32_t *word)
{
	if (!git_bytes_take(bytes, word, sizeof(*word)))
		return false;
	*word = be32toh(*word);
	return true;
}

uint64_t git_bytes_take_offset(struct git_bytes *bytes)
{
	unsigned char byte;
	for (uint64_t offset = 0; offset < 1ULL << 56 && git_bytes_take(bytes, &byte, 1);
	     offset = (offset + 1) << 7) {
		offset += byte & 0x7f;
		if (!(byte & 0x80))
			return offset;
	}
	return UINT64_MAX;
}

/* `path` holds the one before, and then this one's, which the entry only borrows. */
static bool take_entry(struct git_bytes *bytes, const struct git_index *index, struct buffer *path,
		       struct git_entry *taken)
{
	const char *start = bytes->data;
	struct git_entry entry = {0};
	uint16_t flags, more_flags = 0;
	if (!git_bytes_take(bytes, &entry.stat, sizeof(entry.stat)) ||
	    !git_bytes_take(bytes, entry.id, index->hash_size) ||
	    !git_bytes_take(bytes, &flags, sizeof(flags)) ||
	    ((be16toh(flags) & GIT_ENTRY_EXTENDED) &&
	     !git_bytes_take(bytes, &more_flags, sizeof(more_flags))))
		return false;
	entry.flags = be16toh(flags) & ~(GIT_ENTRY_LENGTH | GIT_ENTRY_EXTENDED);
	entry.more_flags = be16toh(more_flags);

	/* Version 4 spells a path as how much to cut from the one before, and what to add. */
	size_t cut = index->version == 4 ? git_bytes_take_offset(bytes) : path->length;
	if (cut > path->length)
		return false;
	size_t added = strnlen(bytes->data, bytes->length);
	if (path->length - cut + added >= PATH_MAX)
		return false;
	const char *text = bytes->data;
	size_t padding = index->version == 4 ? 1 : 8 - (text + added - start) % 8;
	if (!git_bytes_take(bytes, NULL, added + padding))
		return false;
	buffer_set_length(path, path->length - cut);
	buffer_add(path, text, added);
	entry.path = path->data;
	*taken = entry;
	return true;
}

static bool take_extension(struct git_bytes *bytes, struct git_index *index, struct git_bytes *link)
{
	char name[5] = "";
	uint32_t size;
	if (!git_bytes_take(bytes, name, 4) || !git_bytes_take_word(bytes, &size) || size > bytes->length)
		return false;
	if (streq(name, "link"))
		*link = (struct git_bytes){bytes->data, size};
	else if (streq(name, "REUC"))
		buffer_add(&index->resolve_undo, bytes->data, size);
	else if (!streq(name, "sdir") && (*name < 'A' || *name > 'Z')) /* only capitals may be skipped */
		return false;
	return git_bytes_take(bytes, NULL, size);
}

static bool take_header(struct git_bytes *bytes, struct git_index *index, uint32_t *count)
{
	char magic[5] = "";
	return git_bytes_take(bytes, magic, 4) && streq(magic, "DIRC") &&
	       git_bytes_take_word(bytes, &index->version) && git_bytes_take_word(bytes, count) &&
	       index->version >= 2 && index->version <= 4;
}

/* Is given each entry, and where that starts in the file. */
typedef void entry_reader(struct git_entry *entry, size_t offset, void *context);

static int scan_file(struct git_index *index, const struct buffer *file, struct git_bytes *link,
		     entry_reader *read, void *context)
{
	/* Like git, we do not test the checksum at the end. */
	struct git_bytes bytes = {file->data, file->length - MIN(index->hash_size, file->length)};
	uint32_t count;
	if (!take_header(&bytes, index, &count))
		return -EBADMSG;
	AUTO_BUFFER struct buffer path = {0};
	buffer_reserve(&path, PATH_MAX);
	for (size_t spelled = 0; count--; spelled += path.length) {
		const size_t offset = bytes.data - file->data;
		struct git_entry entry;
		if (spelled > GIT_INDEX_MAX_BYTES)
			return -EFBIG;
		if (!take_entry(&bytes, index, &path, &entry))
			return -EBADMSG;
		read(&entry, offset, context);
	}
	while (bytes.length)
		if (!take_extension(&bytes, index, link))
			return -EBADMSG;
	return 0;
}

static void keep_entry(struct git_entry *entry, UNUSED size_t offset, void *context)
{
	struct git_index *index = context;
	entry->path = xstrdup(entry->path);
	APPEND(index->entries, index->count) = *entry;
}

static int parse_file(struct git_index *index, const struct buffer *file, struct git_bytes *link)
{
	return scan_file(index, file, link, keep_entry, index);
}

bool git_index_read_part(struct git_index *index, int fd, const struct git_index_mark *mark, bool keeps,
			 struct git_index_mark *next)
{
	NOT_ZEROED char part[PART_BYTES];
	const ssize_t got = pread(fd, part, sizeof(part), mark->offset);
	struct git_bytes bytes = {part, MAX(got, 0)};
	uint32_t left = mark->entries_left;
	if (!mark->offset && !take_header(&bytes, index, &left))
		return false;
	AUTO_BUFFER struct buffer path = {0};
	buffer_reserve(&path, PATH_MAX);
	buffer_add_text(&path, mark->last_path ?: "");
	const char *end = NULL;
	for (struct git_entry entry; left && take_entry(&bytes, index, &path, &entry); left--) {
		end = bytes.data;
		if (keeps)
			keep_entry(&entry, 0, index);
	}
	if (end)
		*next = (struct git_index_mark){mark->offset + (end - part), left, xstrdup(path.data)};
	return end;
}

static int follow_link(struct git_index *index, struct git_bytes link, git_sibling_reader *read_sibling,
		       void *context)
{
	static const unsigned char none[GIT_MAX_HASH_SIZE];
	unsigned char id[GIT_MAX_HASH_SIZE];
	if (!git_bytes_take(&link, id, index->hash_size))
		return -EBADMSG;
	if (memcmp(id, none, index->hash_size) == 0)
		return 0;
	AUTO_BUFFER struct buffer name = {0}, file = {0};
	buffer_add_text(&name, "sharedindex.");
	git_id_print(id, index->hash_size, &name);
	AUTO_GIT_INDEX struct git_index shared = {.hash_size = index->hash_size};
	struct git_bytes further = {0};
	int err = read_sibling ? read_sibling(context, name.data, &file) : -ENOENT;
	if (err)
		return err == -ENOENT ? -EBADMSG : err;
	return parse_file(&shared, &file, &further)
		       ?: !further.data && git_index_join(index, &shared, link) ? 0
										: -EBADMSG;
}

size_t git_entries_before(const struct git_entry *entries, size_t count, const char *path)
{
	size_t low = 0;
	for (size_t high = count; low < high;) {
		size_t middle = (low + high) / 2;
		if (strcmp(entries[middle].path, path) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int git_entry_compare(const struct git_entry *a, const struct git_entry *b)
{
	return strcmp(a->path, b->path) ?: (a->flags & GIT_ENTRY_STAGE) - (b->flags & GIT_ENTRY_STAGE);
}

int git_index_parse(struct git_index *index, const struct buffer *file, size_t hash_size,
		    git_sibling_reader *read_sibling, void *context)
{
	*index = (struct git_index){.hash_size = hash_size};
	struct git_bytes link = {0};
	int err = parse_file(index, file, &link);
	if (!err && link.data)
		err = follow_link(index, link, read_sibling, context);
	for (size_t i = 0; !err && i < index->count; i++) {
		const struct git_entry *entry = &index->entries[i];
		if (!*entry->path || (i && git_entry_compare(entry - 1, entry) >= 0))
			err = -EBADMSG;
	}
	return err;
}

struct editing {
	struct buffer *file;
	size_t hash_size;
	git_entry_editor *edit;
	void *context;
	bool has_changed;
};

static void edit_entry(struct git_entry *entry, size_t offset, void *context)
{
	struct editing *editing = context;
	const uint16_t flags = entry->flags;
	char *place = editing->file->data + offset;
	/* An entry of a split index may have no path. */
	if (*entry->path)
		editing->edit(entry, editing->context);
	if (entry->flags == flags && memcmp(place, &entry->stat, sizeof(entry->stat)) == 0)
		return;
	editing->has_changed = true;
	memcpy(place, &entry->stat, sizeof(entry->stat));
	char *high_flags = place + sizeof(entry->stat) + editing->hash_size;
	*high_flags = (char)(*high_flags ^ (entry->flags ^ flags) >> 8);
}

int git_index_edit(struct buffer *file, size_t hash_size, git_sibling_reader *read_sibling,
		   void *sibling_context, git_entry_editor *edit, void *context)
{
	AUTO_GIT_INDEX struct git_index index = {.hash_size = hash_size}, joined = {0};
	struct editing editing = {file, hash_size, edit, context, false};
	struct git_bytes link = {0};
	int err = scan_file(&index, file, &link, edit_entry, &editing);
	if (!err && link.data) {
		err = git_index_parse(&joined, file, hash_size, read_sibling, sibling_context);
		if (err)
			return err;
		buffer_set_length(file, 0);
		git_index_write(&joined, file);
		err = scan_file(&index, file, &link, edit_entry, &editing);
	}
	if (!err && editing.has_changed)
		git_index_seal(file, hash_size);
	return err ?: editing.has_changed;
}

struct loading {
	const char *folder;
	size_t budget;
};

static int read_from_host(void *context, const char *name, struct buffer *out)
{
	struct loading *loading = context;
	AUTO_FREE char *path = path_join(loading->folder, name);
	int err = git_read_file(path, out, MIN(loading->budget, GIT_INDEX_MAX_BYTES));
	loading->budget -= MIN(loading->budget, out->length);
	return err;
}

int git_index_load(struct git_index *index, const struct git_repository *repository, size_t *budget)
{
	*index = (struct git_index){0};
	struct loading loading = {repository->own, *budget};
	AUTO_BUFFER struct buffer file = {0};
	int err = read_from_host(&loading, "index", &file);
	if (err == -ENOENT)
		return 0;
	err = err
		      ?: git_index_parse(index, &file,
					 git_source_hash_size(&git_host_source, repository->common),
					 read_from_host, &loading);
	*budget = loading.budget;
	return err;
}

void git_index_free(struct git_index *index)
{
	for (size_t i = 0; i < index->count; i++)
		free(index->entries[i].path);
	free(index->entries);
	buffer_free(&index->resolve_undo);
	*index = (struct git_index){0};
}
