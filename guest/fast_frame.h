/*
 * How the fast path is entered, which the tracer must know: at a signal it puts the task back at the call
 * site, as if the cache had missed. So no handler or unwinder ever sees the fast path, and a bad pointer
 * gives EFAULT.
 *
 * The program's stack may have no room, as in Go, so the fast path takes one of its own. The registers are
 * saved in a frame at the top of that. arch/layouts.h says which point to it.
 */
#pragma once

#include "guest/arch/layouts.h"

/* From the start of the loader, which is a multiple of LOADER_ALIGNMENT. The loader maps the first two. */
#define PRIVATE_OFFSET 0x20000 /* also its size: a `struct fast_private`, and then the stacks */
#define MARKS_OFFSET 0x40000
#define CACHE_OFFSET 0x60000
#define LOADER_ALIGNMENT 0x40000

#define FAST_STACK_BYTES 2048
#define FAST_MISS (-4096)

/* The frame, for assembly. */
#define FRAME_ARGS 8
#define FRAME_SITE 56
#define FRAME_RESULT_FD 80
#define FRAME_LISTED_BYTES 96
#define FRAME_SIGNAL_MASK 104
#define FRAME_HELD_FD 112
#define FRAME_IS_TAKEN 116
#define FRAME_SAVED 120
#define FAST_FRAME_BYTES (FRAME_SAVED + 8 * SAVED_REGISTERS)

#ifndef __ASSEMBLER__
#include <stddef.h>

#include "guest/channel.h"

struct fast_frame {
	uint64_t number, args[6], site;
	/* Once it has a descriptor, the call is done and that is its result. */
	struct channel_rights rights;
	/* If not 0, this is the result once the position of the folder has moved. */
	uint64_t listed_bytes;
	/* All ones, unless the call has blocked the signals and this was the mask before. */
	uint64_t signal_mask;
	int32_t held_fd; /* if not negative, it has to be closed unless it becomes the result */
	uint32_t is_taken;
	uint64_t saved[SAVED_REGISTERS];
};
_Static_assert(offsetof(struct fast_frame, rights.fds) == FRAME_RESULT_FD &&
		       offsetof(struct fast_frame, saved) == FRAME_SAVED &&
		       sizeof(struct fast_frame) == FAST_FRAME_BYTES && FAST_FRAME_BYTES % 16 == 0,
	       "assembly has the offsets, and uses it as a stack");

/* Right after the loader's ELF headers. Offsets from the start of the loader, in this order. */
struct fast_layout {
	uint32_t entry;
	uint32_t tried;   /* it has just tried to take a frame, and past here it has one */
	uint32_t body;    /* from here the registers are in the frame */
	uint32_t release; /* they are back, and the frame is about to be given up */
	uint32_t leave;   /* one jump out; the body goes on after it */
	uint32_t opened;  /* the result of a call is about to become `held_fd` */
	uint32_t closing; /* `held_fd` has become an argument, and is about to be closed */
	uint32_t end;
	uint32_t undo; /* an instruction that makes a call, and then a fault */
};

/* These keep `held_fd`. */
long fast_open(uint64_t path, uint64_t how);
void fast_close(void);
void fast_forget(void);
#endif
