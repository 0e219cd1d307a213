/* The input is a repository's index and its configuration. Cut at each "====", it is three sides of a merge.
 */
#include "tests/fuzz/fuzz.h"
#include "vfs/git/bookkeeping.h"
#include "vfs/git/index.h"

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
	size_t total = 0;
	git_config_visit(fd_path(fd).text, add_up_setting, &total);
	/* A key with no value reads as "true". */
	REQUIRE(total <= size * strlen("true"));
	return 0;
}
