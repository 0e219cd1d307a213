/*
 * Rewriting `mov $N,%eax; syscall`. The mov becomes a jump to a stub, which goes to the fast path; the
 * syscall stays where it is, for a miss to return to. The stubs go in the padding after the code.
 */
#pragma once

#include "base/base.h"

#define MAX_SITES 64

struct sites {
	size_t stubs_start, stubs_end; /* in the file */
	size_t count;
	struct site {
		uint32_t syscall_offset;
		int number;
	} sites[MAX_SITES];
};

/* `code` is a whole file, with instructions from `start` to `end` and padding from there to `room_end`. */
void sites_rewrite(uint8_t *code, size_t start, size_t end, size_t room_end, uint64_t destination,
		   struct sites *sites);
/* The site whose stub has an instruction at that offset. NULL for the last jump, which all stubs share. */
const struct site *site_of_stub(const struct sites *sites, size_t offset);
