/* The input is a repository's index, its configuration and a pack. Cut at each "====", it is three sides of a
 * merge.
 */
#include "tests/fuzz/fuzz.h"
#include "vfs/git/credentials.h"
#include "vfs/git/index/index.h"
#include "vfs/git/merge/bookkeeping.h"
#include "vfs/git/objects.h"

/* An entry of the index takes at least this much. */
#define ENTRY_BYTES 62

/* A split index shares with whatever follows its first "DIRC". */
static int read_shared(void *context, UNUSED const char *name, struct buffer *out)
{
	const struct buffer *file = context;
	const char *start = memmem(file->data + 1, file->length - 1, "DIRC", 4);
	if (!start)
		return -ENOENT;
	buffer_add(out, start, file->data + file->length - start);
	return 0;
}

static void parse_index(struct buffer *file, size_t hash_size)
{
	AUTO_GIT_INDEX struct git_index index = {0};
	if (git_index_parse(&index, file, hash_size, read_shared, file))
		return;
	REQUIRE(index.count <= 2 * file->length / ENTRY_BYTES);
	for (size_t i = 0; i < index.count; i++)
		REQUIRE(strlen(index.entries[i].path) < PATH_MAX);
}

static void change_owner(struct git_entry *entry, UNUSED void *context)
{
	entry->stat.uid = 7;
}

static void edit_index(const struct buffer *file, int fd)
{
	AUTO_BUFFER struct buffer copy = input_as_buffer((const uint8_t *)buffer_text(file), file->length);
	if (git_index_edit(&copy, 20, read_shared, (void *)file, change_owner, NULL) > 0)
		REQUIRE(git_index_edit(&copy, 20, NULL, NULL, change_owner, NULL) <= 0);
	AUTO_GIT_INDEX struct git_index part = {.hash_size = 20};
	struct git_index_mark next;
	if (git_index_read_part(&part, fd, &(struct git_index_mark){0}, true, &next))
		free(next.last_path);
}

static void strip_and_restore(const struct buffer *original, const struct buffer *edited)
{
	AUTO_BUFFER struct buffer stripped = {0}, restored = {0};
	git_strip_settings(original, NULL, &stripped);
	REQUIRE(stripped.length <= original->length);
	git_restore_settings(edited, original, &restored);
	REQUIRE(restored.length <= edited->length + original->length);
}

static int open_input(void *fd, UNUSED const char *path, UNUSED struct stat *st, UNUSED char **real)
{
	return or_errno(dup(*(int *)fd));
}

static int list_one_pack(UNUSED void *fd, UNUSED const char *folder, struct strings *names)
{
	strings_add(names, "pack.idx");
	return 0;
}

/* The input is both the pack and its index. */
static void read_pack(int fd)
{
	const struct git_source source = {open_input, list_one_pack, &fd};
	AUTO_BUFFER struct buffer object = {0};
	git_pack_read(&(struct git_objects){&source, 20, {0}}, "/", &(struct git_id){0}, &object);
}

static void merge_as(enum git_file kind, const struct buffer sides[3])
{
	struct git_merge merge = {0, &sides[0], &sides[1], .theirs = &sides[2]};
	AUTO_BUFFER struct buffer merged = {0}, again = {0};
	if (git_merge_file(kind, &merge, &merged) != GIT_MERGE_MADE)
		return;
	/* An apply that was killed merges a second time. */
	merge.theirs = &merged;
	REQUIRE(git_merge_file(kind, &merge, &again) == GIT_MERGE_THEIRS);
}

static void merge_parts(const uint8_t *data, size_t size)
{
	struct buffer sides[3];
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		const uint8_t *mark = memmem(data, size, "====", 4);
		size_t length = mark ? (size_t)(mark - data) : size, taken = mark ? length + 4 : size;
		sides[i] = input_as_buffer(data, length);
		data += taken;
		size -= taken;
	}
	merge_as(GIT_FILE_INDEX, sides);
	merge_as(GIT_FILE_REFLOG, sides);
	merge_as(GIT_FILE_PACKED_REFS, sides);
	strip_and_restore(&sides[0], &sides[1]);
	AUTO_BUFFER struct buffer patched = {0};
	git_apply_delta(&sides[0], &sides[1], &patched);
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
		buffer_free(&sides[i]);
}

static void add_up_setting(const char *key, const char *value, void *total)
{
	REQUIRE(strchr(key, '.'));
	*(size_t *)total += strlen(value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer index = input_as_buffer(data, size);
	parse_index(&index, 20);
	parse_index(&index, 32);
	merge_parts(data, size);
	AUTO_CLOSE int fd = input_as_file(data, size);
	edit_index(&index, fd);
	read_pack(fd);
	size_t total = 0;
	git_config_visit(fd_path(fd).text, add_up_setting, &total);
	/* A key with no value reads as "true". */
	REQUIRE(total <= size * strlen("true"));
	return 0;
}
