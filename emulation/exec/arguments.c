#include "emulation/exec/arguments.h"

#include "emulation/core/memory.h"

#define CACHED_PAGES 16
#define MAX_STRING_BYTES (32 * page_bytes())
#define ALWAYS_ALLOWED_BYTES ((size_t)128 << 10)
#define NEVER_ALLOWED_BYTES ((size_t)6 << 20)
/* A gap of random size, and the auxiliary vector. */
#define KERNELS_STACK_BYTES (MAX((size_t)8 << 10, page_bytes()) + (1 << 10))
/* This much fits beside the loader under any RLIMIT_AS. */
#define ALWAYS_MAPPED_BYTES ((size_t)64 << 10)

struct reader {
	const struct call *call;
	size_t total, limit;
	uint64_t page_numbers[CACHED_PAGES]; /* plus one, so that 0 is none */
	char pages[CACHED_PAGES][SMALLEST_PAGE_BYTES];
};

/* The bytes from `address` to the end of its page, or NULL. */
static const char *peek(struct reader *reader, uint64_t address)
{
	uint64_t number = address / SMALLEST_PAGE_BYTES, slot = number % CACHED_PAGES;
	if (reader->page_numbers[slot] != number + 1 &&
	    guest_read(reader->call, number * SMALLEST_PAGE_BYTES, reader->pages[slot], SMALLEST_PAGE_BYTES))
		return NULL;
	reader->page_numbers[slot] = number + 1;
	return reader->pages[slot] + address % SMALLEST_PAGE_BYTES;
}

static int read_pointer(struct reader *reader, uint64_t address, uint64_t *pointer)
{
	if (address % sizeof(*pointer))
		return guest_read(reader->call, address, pointer, sizeof(*pointer));
	const char *bytes = peek(reader, address);
	if (bytes)
		memcpy(pointer, bytes, sizeof(*pointer));
	return bytes ? 0 : -EFAULT;
}

static long string_size(struct reader *reader, uint64_t address)
{
	for (size_t size = 0; size < MAX_STRING_BYTES;) {
		const char *bytes = peek(reader, address + size);
		if (!bytes)
			return -EFAULT;
		size_t room = SMALLEST_PAGE_BYTES - (address + size) % SMALLEST_PAGE_BYTES,
		       length = strnlen(bytes, room);
		size += length;
		if (length < room && size < MAX_STRING_BYTES)
			return (long)size + 1;
	}
	return -E2BIG;
}

static int charge(struct reader *reader, size_t size)
{
	reader->total += size;
	return reader->total > reader->limit ? -E2BIG : 0;
}

static rlim_t soft_limit(const struct task *task, int resource)
{
	struct rlimit limit;
	return rlimit_swap(task, resource, NULL, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

/* Linux finds out only on the way that the stack is too small for them, and may then have to kill. */
static size_t room_for_arguments(const struct task *task)
{
	const rlim_t stack = soft_limit(task, RLIMIT_STACK) & ~(page_bytes() - 1);
	return MIN(MAX(MIN(stack / 4, NEVER_ALLOWED_BYTES), ALWAYS_ALLOWED_BYTES),
		   stack - MIN(stack, KERNELS_STACK_BYTES));
}

static int check_list(struct reader *reader, uint64_t list, size_t *first_size)
{
	for (uint64_t slot = list, string = 0; list; slot += sizeof(string)) {
		int err = read_pointer(reader, slot, &string);
		if (err || !string)
			return err;
		long size = string_size(reader, string);
		err = size < 0 ? (int)size : charge(reader, size + sizeof(string));
		if (err)
			return err;
		if (first_size && slot == list)
			*first_size = size;
	}
	return 0;
}

int check_exec_arguments(const struct call *call, uint64_t arguments, uint64_t environment,
			 size_t added_bytes, size_t *first_size)
{
	NOT_ZEROED struct reader reader;
	memset(&reader, 0, offsetof(struct reader, pages));
	reader.call = call;
	reader.limit = room_for_arguments(call->task);
	/* Linux makes up an empty first argument if there is none. */
	*first_size = 1;
	int err = charge(&reader, added_bytes + 1 + sizeof(uint64_t)) ?: check_list(&reader, arguments, first_size)
			      ?: check_list(&reader, environment, NULL);
	if (err || reader.total <= ALWAYS_MAPPED_BYTES)
		return err;
	return reader.total > soft_limit(call->task, RLIMIT_AS) ? -ENOMEM : 0;
}
