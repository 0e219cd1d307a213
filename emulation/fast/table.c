#include "emulation/fast/table.h"

#include <linux/openat2.h>

#include "emulation/core/host_task.h"
#include "emulation/fast/process_state.h"

#define HALF_BYTES (FIRST_SLOT_TO_LOOK / 2)
/* The first page holds the hows. */
#define FIRST_OFFSET SMALLEST_PAGE_BYTES
/* Well below the length at which the kernel copies a path twice. */
#define MAX_PATH_BYTES 1024
/* Taking turns early keeps the pages that are in use few. */
#define BYTES_BEFORE_TURN (256 << 10)

/* Several of the longest paths. */
#define BYTES_FILLED_AHEAD 4096
#define FILLER 0xff

_Static_assert(sizeof(struct open_how) == HOW_BYTES, "the filter checks it");

static void fill_start_of_half(const struct path_table *table, unsigned half)
{
	for (size_t part = 0; part < TABLE_BYTES; part += FIRST_SLOT_TO_LOOK)
		memset(table->memory + part + half * HALF_BYTES + FIRST_OFFSET, FILLER, BYTES_FILLED_AHEAD);
}

void table_init(struct path_table *table, char *memory)
{
	*table = (struct path_table){memory, .used = {FIRST_OFFSET, FIRST_OFFSET}};
	if (!READS_ARE_IN_ORDER) {
		fill_start_of_half(table, 0);
		fill_start_of_half(table, 1);
	}
	for (unsigned kind = 0; kind <= HOW_TO_LOOK; kind++) {
		const int flags = kind == HOW_TO_LOOK
					  ? O_PATH | O_NOFOLLOW | O_CLOEXEC
					  : O_RDONLY | O_NOCTTY | (kind & HOW_CLOEXEC ? O_CLOEXEC : 0) |
						    (kind & HOW_NONBLOCK ? O_NONBLOCK : 0) |
						    (kind & HOW_NOFOLLOW ? O_NOFOLLOW : 0) |
						    (kind & HOW_DIRECTORY ? O_DIRECTORY : 0);
		memcpy(memory + kind * SLOT_ALIGNMENT,
		       &(struct open_how){.flags = flags, .resolve = RESOLVE_NO_SYMLINKS}, HOW_BYTES);
	}
}

/* How many slashes to put before it, so that none of its own is where a slot could start. */
static size_t find_shift(const struct buffer *path)
{
	for (size_t shift = 0; shift < SLOT_ALIGNMENT; shift++) {
		size_t at = SLOT_ALIGNMENT - shift;
		while (at < path->length && path->data[at] != '/')
			at += SLOT_ALIGNMENT;
		if (at >= path->length)
			return shift;
	}
	return MAX_PATH_BYTES;
}

uint32_t table_add(struct path_table *table, const struct buffer *path, bool only_to_look)
{
	const size_t shift = find_shift(path), size = shift + path->length + 1;
	uint32_t *used = &table->used[only_to_look];
	table->is_full |= *used > HALF_BYTES - MAX_PATH_BYTES - BYTES_FILLED_AHEAD;
	if (table->is_full || size > MAX_PATH_BYTES || *buffer_text(path) != '/')
		return 0;
	const uint32_t slot = only_to_look * FIRST_SLOT_TO_LOOK + table->half * HALF_BYTES + *used;
	char *text = table->memory + slot;
	*used += roundup(size, SLOT_ALIGNMENT);
	if (!READS_ARE_IN_ORDER)
		memset(text + BYTES_FILLED_AHEAD, FILLER, roundup(size, SLOT_ALIGNMENT));
	memset(text + 1, '/', shift);
	memcpy(text + 1 + shift, path->data + 1, path->length);
	__atomic_store_n(text, '/', __ATOMIC_RELEASE);
	return slot;
}

void table_withdraw(const struct path_table *table, uint32_t slot)
{
	if (slot)
		__atomic_store_n(table->memory + slot, '\0', __ATOMIC_RELAXED);
}

static bool may_be_opening(pid_t tid)
{
	struct host_status status;
	const int number = host_call_of(tid);
	return number >= 0 ? number == SYS_openat2
			   : host_status_read(tid, &status) || !strchr("tTZ", status.state);
}

bool table_is_left(const struct sandbox *sandbox, uint64_t era)
{
	bool is_left = true;
	FOR_EACH_TASK(task, sandbox) {
		if (fast_task(task)->seen_in >= era)
			continue;
		/* A debugger keeps a task only before the kernel has read the path, or after the call. */
		if (ASK_HOOKS(is_kept_stopped, task) || !may_be_opening(task->tid)) {
			fast_task(task)->seen_in = era;
			continue;
		}
		THE_HOOK(interrupt, task);
		is_left = false;
	}
	return is_left;
}

void table_make_room(struct path_table *table, const struct sandbox *sandbox)
{
	if (MAX(table->used[0], table->used[1]) < BYTES_BEFORE_TURN ||
	    !table_is_left(sandbox, table->other_left_in))
		return;
	if (!READS_ARE_IN_ORDER)
		fill_start_of_half(table, table->half);
	table->half = !table->half;
	table->used[0] = table->used[1] = FIRST_OFFSET;
	table->other_left_in = table->era;
	table->is_full = false;
}
