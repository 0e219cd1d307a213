#include <asm/unistd.h>

#include "guest/arch/fast_labels.inc"
#include "guest/fast_frame.h"

#define CALL_LIMIT_BITS 9
#define PRIVATE_BIT 17
/* From x16. */
#define FIELD(offset) (offset - FRAME_IS_TAKEN)
#define SAVED(index) (FRAME_SAVED + 8 * index)

	.if PRIVATE_OFFSET != 1 << PRIVATE_BIT
	.error "the last frame is told by that bit"
	.endif

	.section .text.fast_entry, "ax"

/* Nothing changes the flags until they are saved. */
fast_entry:
	str x17, [sp, #KEPT_BY_ENTRY]
	lsr x16, x8, #CALL_LIMIT_BITS
	cbnz x16, 3f
	adr x16, fast_serves
	ldrb w16, [x16, x8]
	cbz w16, 3f
	adr x16, __ehdr_start + PRIVATE_OFFSET + FAST_STACK_BYTES - FAST_FRAME_BYTES + FRAME_IS_TAKEN
1:	add x16, x16, #FAST_STACK_BYTES
	tbnz x16, #PRIVATE_BIT, 2f
3:	ldr x17, [sp, #KEPT_BY_ENTRY]
	ret
2:	ldaxr w17, [x16]
	cbnz w17, 1b
	stxr w17, w16, [x16]
fast_tried:
	cbnz w17, 2b
	sub x17, x16, #FRAME_IS_TAKEN
	stp x8, x0, [x17]
	stp x1, x2, [x17, #FRAME_ARGS + 8]
	stp x3, x4, [x17, #FRAME_ARGS + 24]
	str x5, [x17, #FRAME_ARGS + 40]
	stp x0, x1, [x17, #SAVED(0)]
	stp x2, x3, [x17, #SAVED(2)]
	stp x4, x5, [x17, #SAVED(4)]
	str x6, [x17, #SAVED(6)]
	stp x8, x9, [x17, #SAVED(8)]
	stp x10, x11, [x17, #SAVED(10)]
	stp x12, x13, [x17, #SAVED(12)]
	stp x14, x15, [x17, #SAVED(14)]
	stp x18, x19, [x17, #SAVED(18)]
	stp x20, x21, [x17, #SAVED(20)]
	stp x22, x23, [x17, #SAVED(22)]
	stp x24, x25, [x17, #SAVED(24)]
	stp x26, x27, [x17, #SAVED(26)]
	stp x28, x29, [x17, #SAVED(28)]
	str xzr, [x17, #FRAME_LISTED_BYTES]
	mov x17, sp
	stur x17, [x16, #FIELD(SAVED(31))]
	stur x30, [x16, #FIELD(SAVED(30))]
	mov x17, #-1
	stur w17, [x16, #FIELD(FRAME_RESULT_FD)]
	stur x17, [x16, #FIELD(FRAME_SIGNAL_MASK)]
	stur w17, [x16, #FIELD(FRAME_HELD_FD)]
	mrs x17, nzcv
	stur x17, [x16, #FIELD(SAVED(SAVED_FLAGS))]
	sub x28, x16, #FRAME_IS_TAKEN
fast_body:
	ldr w0, [x30, #4] /* the stub's branch to the site */
	sbfiz x0, x0, #2, #26
	add x0, x0, x30
	add x0, x0, #4
	str x0, [x28, #FRAME_SITE]
	mov sp, x28
	mov x0, x28
	bl fast_call
	ldp x30, x16, [x28, #SAVED(30)]
	mov sp, x16
	add x16, x30, #STUB_HIT_OFFSET
	ldr x1, [x28, #FRAME_ARGS]
	cmn x0, #-FAST_MISS
	csel x0, x1, x0, eq
	csel x30, x30, x16, eq
	ldr x16, [x28, #SAVED(SAVED_FLAGS)]
	msr nzcv, x16
	ldp x1, x2, [x28, #FRAME_ARGS + 8]
	ldp x3, x4, [x28, #FRAME_ARGS + 24]
	ldp x5, x6, [x28, #SAVED(5)]
	ldp x8, x9, [x28, #SAVED(8)]
	ldp x10, x11, [x28, #SAVED(10)]
	ldp x12, x13, [x28, #SAVED(12)]
	ldp x14, x15, [x28, #SAVED(14)]
	ldr x17, [sp, #KEPT_BY_ENTRY]
	ldr x18, [x28, #SAVED(18)]
	add x16, x28, #FRAME_IS_TAKEN
	ldr x28, [x28, #SAVED(28)]
fast_release:
	stlr wzr, [x16]
fast_leave:
	ret

fast_open:
	mov x2, x1
	mov x1, x0
	mov x0, #-1
	mov x3, #24
	mov x8, #__NR_openat2
	svc #0
fast_opened:
	str w0, [x28, #FRAME_HELD_FD]
	ret

fast_close:
	ldr w0, [x28, #FRAME_HELD_FD]
	mov x8, #__NR_close
	mov w1, #-1
	str w1, [x28, #FRAME_HELD_FD]
fast_closing:
	svc #0
	ret

fast_forget:
	mov w1, #-1
	str w1, [x28, #FRAME_HELD_FD]
	ret

	.section .text.undo, "ax"
fast_undo:
	svc #0
	adr x1, fast_undo
	str xzr, [x1]

	.section .note.GNU-stack, "", %progbits
