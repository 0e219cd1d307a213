/*
 * How the fast path is entered, which the tracer must know: at a signal it puts the task back at the call
 * site, as if the cache had missed. So no handler or unwinder ever sees the fast path, and a bad pointer
 * gives EFAULT.
 *
 * A rewritten site jumps in with the call in its usual registers, and rcx at the site's own syscall
 * instruction. The program's stack may have no room, as in Go, so the fast path takes one of its own. The
 * registers are saved at the top of that, and r15 points to them while the body runs.
 */
#pragma once

/* From the start of the loader, which is a multiple of LOADER_ALIGNMENT. The loader maps the first two. */
#define PRIVATE_OFFSET 0x20000 /* also its size: a `struct fast_private`, and then the stacks */
#define MARKS_OFFSET 0x40000
#define CACHE_OFFSET 0x60000
#define LOADER_ALIGNMENT 0x40000

#define FAST_STACK_BYTES 2048
#define FAST_FRAME_BYTES 176
#define FAST_MISS (-4096)

#ifndef __ASSEMBLER__
#include "guest/channel.h"

struct fast_frame {
	uint64_t number, args[6], site;
	uint64_t rbx, rbp, r12, r13, r14, r15;
	/* Once it has a descriptor, the call is done and that is its result. */
	struct channel_rights rights;
	/* If not 0, this is the result once the position of the folder has moved. */
	uint64_t listed_bytes;
	uint64_t signal_mask; /* all ones, unless the call has blocked the signals and this was the mask
				 before */
	uint64_t rsp;
	int32_t held_fd; /* if not negative, it has to be closed unless it becomes the result */
	uint32_t is_taken;
};
_Static_assert(sizeof(struct fast_frame) == FAST_FRAME_BYTES, "fast_entry.S has the offsets");

/* Right after the loader's ELF headers. Offsets from the start of the loader, in this order. */
struct fast_layout {
	uint32_t entry;   /* from here rcx is where to go on */
	uint32_t tried;   /* r11 is the frame, unless the carry flag is set */
	uint32_t body;    /* from here r15 is the frame */
	uint32_t release; /* r11 is the frame again, and is about to be given up */
	uint32_t leave;   /* one jump to rcx; the body goes on after it */
	uint32_t opened;  /* rax is about to become `held_fd` */
	uint32_t closing; /* `held_fd` has moved to rdi, and is about to be closed */
	uint32_t end;
	uint32_t undo; /* a syscall instruction, and then a fault */
};

/* These keep `held_fd`. */
long fast_open(uint64_t path, uint64_t how);
void fast_close(void);
void fast_forget(void);
#endif
