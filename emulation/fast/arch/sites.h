/*
 * Rewriting `mov $N,%eax; ...; syscall`, where only moves between registers come in between. The mov becomes
 * a jump to a stub, which repeats those instructions and goes to the fast path. All the rest stays where it
 * is, for a miss to return to and for other jumps to land on. The stubs go in the padding after the code.
 */
#pragma once

#include "base/base.h"

#define MAX_SITES 64

/* Offsets are in the file. */
struct sites {
	size_t stubs_start, stubs_end;
	size_t count;
	struct site {
		uint32_t mov, syscall, stub;
		int number;
	} sites[MAX_SITES];
};

/* `code` is a whole file, with instructions from `start` to `end` and padding from there to `room_end`. */
void sites_rewrite(uint8_t *code, size_t start, size_t end, size_t room_end, uint64_t destination,
		   struct sites *sites);
/*
 * For an instruction in a stub: where the original code has got as far, once `*number` is in rax. 0 for the
 * last jump, which all stubs share.
 */
size_t offset_outside_stub(const struct sites *sites, size_t offset, int *number);
