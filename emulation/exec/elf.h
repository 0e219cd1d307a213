/* Reading the start of a program: ELF headers or a #! line. The file is the guest's, so nothing in it is
 * trusted. */
#pragma once

#include <limits.h>

#include "base/base.h"
#include "guest/protocol.h"

/* As much of a #! line as Linux reads. */
#define SCRIPT_HEAD_BYTES 256

struct file_head {
	int fd;
	size_t length;
	_Alignas(Elf64_Ehdr) char bytes[1024]; /* zeros past `length` */
};

struct elf_image {
	struct planned_image planned;
	Elf64_Phdr segments[PLAN_MAX_SEGMENTS];
	uint64_t headers_address;
	unsigned header_count;
	bool executable_stack;
	bool is_rewritten; /* a part has put a changed copy in its place */
};

int file_head_read(int fd, struct file_head *head);
/* `interpreter`, if given, gets the path in PT_INTERP, or "". */
int elf_parse(const struct file_head *head, struct elf_image *image, char interpreter[PATH_MAX]);
bool is_script(const struct file_head *head);
/* Cuts up `head`, into which the results point. `*argument` may be NULL. */
int script_parse(struct file_head *head, const char **interpreter, const char **argument);
