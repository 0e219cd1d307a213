/* The code that runs on the untrusted side: the loader and init. It has no libc and no variables. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "guest/arch/syscall.h"
#include "guest/protocol.h"

void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);

static inline size_t text_length(const char *text)
{
	size_t length = 0;
	while (text[length])
		length++;
	return length;
}

/* What follows `prefix` in `text`, or NULL. */
static inline const char *text_after(const char *text, const char *prefix)
{
	while (*prefix)
		if (*text++ != *prefix++)
			return NULL;
	return text;
}

_Noreturn void loader_main(long *stack);
/* `arguments` are init's own name, then the command. With none, it takes orders for commands. */
_Noreturn void init_main(char **arguments, char **environment);
/* Maps an ELF image and closes its file. Gives what was added to its addresses, or a negative errno. */
long map_image(const struct planned_image *image, const Elf64_Phdr *segments, unsigned long page);
