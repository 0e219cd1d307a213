#include "tests/fuzz/fuzz.h"

#include <stdio.h>

/* On stdout, because stderr is closed while fuzzing: most inputs make trapbox complain. */
_Thread_local int requirements_fd = STDOUT_FILENO;

void requirement_failed(const char *condition, const char *file, int line)
{
	dprintf(requirements_fd, "%s:%d: not true: %s\n", file, line, condition);
	abort();
}

struct buffer input_as_buffer(const uint8_t *data, size_t size)
{
	return (struct buffer){memcpy(xalloc(size + 1), data, size), size, size + 1};
}

struct strings input_as_lines(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer text = input_as_buffer(data, size);
	struct strings lines = {0};
	FOR_EACH_LINE(line, &text)
		strings_add(&lines, line);
	return lines;
}

int input_as_file(const uint8_t *data, size_t size)
{
	int fd = open_text_file("input", data, size);
	REQUIRE(fd >= 0);
	return fd;
}
