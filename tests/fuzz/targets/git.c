/* The input is a repository's index and its configuration. */
#include "supervisor/git/repository.h"
#include "tests/fuzz/fuzz.h"

/* An entry of the index takes at least this much. */
#define ENTRY_BYTES 62

static bool count_path(const char *path, void *count)
{
	REQUIRE(strlen(path) < PATH_MAX);
	++*(size_t *)count;
	return true;
}

static void add_up_setting(const char *key, const char *value, void *total)
{
	REQUIRE(strchr(key, '.'));
	*(size_t *)total += strlen(value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer index = input_as_buffer(data, size);
	for (size_t hash_size = 20; hash_size <= 32; hash_size += 12) {
		size_t count = 0;
		git_index_visit(&index, hash_size, count_path, &count);
		REQUIRE(count <= size / ENTRY_BYTES);
	}
	AUTO_CLOSE int fd = input_as_file(data, size);
	size_t total = 0;
	git_config_visit(fd_path(fd).text, add_up_setting, &total);
	/* A key with no value reads as "true". */
	REQUIRE(total <= size * strlen("true"));
	return 0;
}
