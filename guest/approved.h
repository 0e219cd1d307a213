/*
 * Approved opens. A filter cannot read a path, but it can check where one lies. So the supervisor writes host
 * paths into a table that every guest has read-only at one address, and the filter passes an openat2 whose
 * path and `how` are both there. It also refuses every call that could put other memory at that address.
 *
 * A path starts at a multiple of SLOT_ALIGNMENT, and has no slash at any later one. So what is not a whole
 * path is relative, and fails, since the folder has to be -1. A path is withdrawn by its first byte.
 */
#pragma once

#include <stdint.h>

#include "guest/arch/layouts.h"

/* It is at TABLE_ADDRESS, a multiple of 4 GiB. */
#define TABLE_BYTES (16U << 20)
#define SLOT_ALIGNMENT 32U
/* A path from here on goes only with HOW_TO_LOOK. */
#define FIRST_SLOT_TO_LOOK (TABLE_BYTES / 2)

/* The table starts with a `struct open_how` for each of these, SLOT_ALIGNMENT apart. None follows a link. */
enum {
	HOW_CLOEXEC = 1 << 0,
	HOW_NONBLOCK = 1 << 1,
	HOW_NOFOLLOW = 1 << 2,
	HOW_DIRECTORY = 1 << 3,
	HOW_TO_LOOK = 1 << 4, /* O_PATH, and goes with no other */
};
#define HOW_BYTES 24

#define MAX_APPROVALS 65536
#define MARKS_PER_GROUP 256
#define SHARED_PLACEHOLDERS 32

/* With this in its third register, flock passes. */
#define FLOCK_OF_PLACEHOLDER 0x74726170626f786cULL

/*
 * Guests write this, to tell what they have opened. One that lies or keeps quiet only gets a descriptor that
 * the supervisor knows less about.
 */
struct marks {
	/* For each placeholder: 0, or the folder that it has just been opened for. */
	union claim {
		uint64_t word;
		struct {
			uint32_t entry;
			uint16_t approval, generation;
		};
	} claims[SHARED_PLACEHOLDERS];
	uint32_t next_placeholder;
	uint32_t folders_reached; /* of those with ENTRY_GUESSED */
	uint32_t wanted_folder;   /* 0, or the approval of one that a walk is waiting for */
	_Alignas(8) uint8_t groups[MAX_APPROVALS / MARKS_PER_GROUP]; /* set after one of its files' marks */
	uint8_t files[MAX_APPROVALS]; /* MARK_OF_OPENING, or for a folder MARK_OF_REACHING */
};

#define MARK_OF_OPENING 1
#define MARK_OF_REACHING(generation) (0x80 | (uint8_t)(generation))
