/*
 * How the fast path is entered, which the tracer must know: at a signal it puts the task back at the call
 * site, as if the cache had missed. So no handler or unwinder ever sees the fast path, and a bad pointer
 * gives EFAULT.
 *
 * A rewritten site jumps in with the call in its usual registers, and rcx at the site's own syscall
 * instruction. The registers are saved below the red zone, and r15 points to them while the body runs.
 */
#pragma once

#define FAST_RED_ZONE 128
#define FAST_FRAME_BYTES 136
#define FAST_MISS (-4096)

#ifndef __ASSEMBLER__
#include "guest/courier.h"

struct fast_frame {
	uint64_t number, args[6], site;
	uint64_t rbx, rbp, r12, r13, r14, r15;
	struct courier_parcel parcel; /* once it has a descriptor, the call is done and that is its result */
};
_Static_assert(sizeof(struct fast_frame) == FAST_FRAME_BYTES, "fast_entry.S has the offsets");

/* Right after the loader's ELF headers. Offsets from the start of the loader, in this order. */
struct fast_layout {
	uint32_t entry; /* from here rcx is where to go on */
	uint32_t body;  /* from here r15 is the frame */
	uint32_t leave; /* one jump to rcx; the body goes on after it */
	uint32_t end;
};
#endif
