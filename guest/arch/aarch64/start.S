	.section .text.start, "ax"
	.globl _start, enter_program, memcpy, memset
	.hidden enter_program, memcpy, memset

_start:
	mov x0, sp
	bl loader_main

/* By a return, since a program's first instruction need not be one that BTI lets a branch land on. */
enter_program:
	mov sp, x1
	mov x16, x0
	.irp n, 0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 29, 30
	mov x\n, xzr /* the program would register x0 with atexit */
	.endr
	ret x16

/* The compiler calls these two even in freestanding code. */
memcpy:
	mov x3, x0
1:	cmp x2, #16
	b.lo 2f
	ldp x4, x5, [x1], #16
	stp x4, x5, [x3], #16
	sub x2, x2, #16
	b 1b
2:	cbz x2, 3f
	ldrb w4, [x1], #1
	strb w4, [x3], #1
	sub x2, x2, #1
	b 2b
3:	ret

memset:
	mov x3, x0
	and x1, x1, #0xff
	mov x4, #0x0101010101010101
	mul x1, x1, x4
1:	cmp x2, #16
	b.lo 2f
	stp x1, x1, [x3], #16
	sub x2, x2, #16
	b 1b
2:	cbz x2, 3f
	strb w1, [x3], #1
	sub x2, x2, #1
	b 2b
3:	ret

	.section .note.GNU-stack, "", %progbits
