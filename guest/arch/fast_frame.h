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
#define FAST_FRAME_BYTES 184
#define FAST_MISS (-4096)

#ifndef __ASSEMBLER__
#include "guest/open_queues.h"

struct fast_frame {
	uint64_t number, args[6], site;
	uint64_t rbx, rbp, r12, r13, r14, r15;
	/* Once it has a descriptor and the labels agree, the call is done and that is its result. */
	struct channel_rights rights;
	/* If not 0, this is the result once the position of the folder has moved. */
	uint64_t listed_bytes;
	uint64_t signal_mask; /* all ones, unless the call has blocked the signals and this was the mask
				 before */
	struct open_queue_label wanted, received;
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
