/*
 * The supervisor's side of the table of approved paths; see guest/approved.h.
 *
 * A task can be held up for any time while the kernel copies its path, and half of one path with half of
 * another can name a third. So a slot is written again only once every task has been seen outside that call
 * since it was withdrawn. The table has two halves, which take turns.
 *
 * Arm may read the end of a path before its start, and so see a new start with what was there before. So
 * there, room is filled well ahead of its use, with bytes that end no name and begin none.
 */
#pragma once

#include "emulation/core/sandbox.h"
#include "guest/approved.h"

struct path_table {
	char *memory;
	unsigned half;
	uint32_t used[2]; /* of that half: by paths to read, and by paths to look at */
	uint64_t era;     /* counts the times that all has been withdrawn */
	uint64_t other_left_in;
	bool is_full;
};

static inline bool touches_table(uint64_t address, uint64_t size)
{
	address = untagged(address);
	return address < TABLE_ADDRESS + TABLE_BYTES &&
	       (address >= TABLE_ADDRESS || size > TABLE_ADDRESS - address);
}

/* `memory` is TABLE_BYTES of zeros. */
void table_init(struct path_table *table, char *memory);
/* Gives its slot, or 0. */
uint32_t table_add(struct path_table *table, const struct buffer *path, bool only_to_look);
void table_withdraw(const struct path_table *table, uint32_t slot);
/* Call when every slot has been withdrawn. */
void table_make_room(struct path_table *table, const struct sandbox *sandbox);
/* Whether no task can still be using what was withdrawn before that era. Asks those that may be to stop. */
bool table_is_left(const struct sandbox *sandbox, uint64_t era);
