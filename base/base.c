#include "base/base.h"

#include <stdarg.h>
#include <stdio.h>

/* The compiler records its options in the binary, but not this, which also depends on libc. */
#if __USE_FORTIFY_LEVEL > 0
__asm__(".ident \"trapbox: fortified\"");
#endif

void out_of_memory(void)
{
	(void)fputs("trapbox: out of memory\n", stderr);
	_exit(EXIT_TRAPBOX_ERROR);
}

static void *checked(void *memory)
{
	if (!memory)
		out_of_memory();
	return memory;
}

void *xalloc(size_t size)
{
	return checked(calloc(1, MAX(size, 1)));
}

void *xresize(void *memory, size_t count, size_t size)
{
	return checked(reallocarray(memory, MAX(count, 1), size));
}

char *xstrdup(const char *text)
{
	return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *xprintf(const char *format, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return checked(length < 0 ? NULL : text);
}

void *array_make_room(void *array, size_t count, size_t item_size)
{
	/* The capacity is implied: the next power of two. */
	if (array && (count & (count - 1)))
		return array;
	return xresize(array, count * 2, item_size);
}
