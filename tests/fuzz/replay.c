/* fuzz-NAME PATH...: feeds a target each file, and each file in each folder. It stands in for libFuzzer. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

#define MAX_INPUT_BYTES (1 << 20)

static void replay_file(const char *path)
{
	dprintf(STDOUT_FILENO, "%s\n", path);
	AUTO_BUFFER struct buffer bytes = {0};
	REQUIRE(read_file_at(AT_FDCWD, path, &bytes, MAX_INPUT_BYTES) == 0);
	AUTO_FREE uint8_t *exact = memcpy(xalloc(bytes.length), buffer_text(&bytes), bytes.length);
	LLVMFuzzerTestOneInput(exact, bytes.length);
}

static void replay(const char *path)
{
	AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0) {
		replay_file(path);
		return;
	}
	AUTO_STRINGS struct strings names = {0};
	REQUIRE(list_folder(folder, &names) == 0 && names.count);
	strings_sort(&names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *file = path_join(path, names.items[i]);
		replay_file(file);
	}
}

int main(int argc, char **argv)
{
	REQUIRE(argc > 1);
	for (int i = 1; i < argc; i++)
		replay(argv[i]);
	return 0;
}
