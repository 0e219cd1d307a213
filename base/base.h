/*
 * What every file needs: scope-bound cleanup, allocation and the containers.
 *
 * Functions return a negative errno on failure. Allocation does not fail: what a guest can make the
 * supervisor hold is bounded, so running out of memory ends trapbox, and with it the sandbox.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/compat.h"

#define EXIT_TRAPBOX_ERROR 125

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define CLEANUP(function) __attribute__((cleanup(function)))
/* The build zeroes every local. This spares a large one on a busy path, which is filled before it is read. */
#if __has_attribute(uninitialized)
#define NOT_ZEROED __attribute__((uninitialized))
#else
#define NOT_ZEROED
#endif

_Noreturn void out_of_memory(void);
void *xalloc(size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *xresize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
#define NEW(type) ((type *)xalloc(sizeof(type)))

/* Grows `array`, which holds `count` items, by one, and evaluates to the new last item. */
#define APPEND(array, count) \
	(*((array) = array_make_room((array), (count), sizeof(*(array))), &(array)[(count)++]))
void *array_make_room(void *array, size_t count, size_t item_size) __attribute__((returns_nonnull));

#define uthash_fatal(message) out_of_memory()
#include <uthash.h>
#include <utlist.h>

/* Empties a uthash table, and gives each item to `release`. */
#define HASH_FREE_ALL(table, release)                                   \
	do {                                                            \
		typeof(table) item = (table);                           \
		HASH_CLEAR(hh, table);                                  \
		for (typeof(table) following; item; item = following) { \
			following = item->hh.next;                      \
			release(item);                                  \
		}                                                       \
	} while (0)

static inline void free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

static inline void close_fd(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

#define AUTO_FREE CLEANUP(free_pointer)
#define AUTO_CLOSE CLEANUP(close_fd)

static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

#define TAKE(pointer)                            \
	({                                       \
		typeof(pointer) taken = pointer; \
		(pointer) = NULL;                \
		taken;                           \
	})

static inline size_t page_bytes(void)
{
	return LARGEST_PAGE_BYTES == SMALLEST_PAGE_BYTES ? SMALLEST_PAGE_BYTES : (size_t)getpagesize();
}

/* Linux moves no more in one call. */
#define MAX_RW_COUNT (INT32_MAX & ~(page_bytes() - 1))

/* Turns libc's "-1 and errno" into a negative errno. */
static inline int or_errno(long result)
{
	if (result >= 0)
		return (int)result;
	return errno > 0 ? -errno : -EIO;
}

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}
