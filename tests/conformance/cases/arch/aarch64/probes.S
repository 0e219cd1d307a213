/*
 * probe_NAME(struct state *) loads every register from the state, makes the call from a site like libc's, and
 * stores every register back. registers.c has the layout.
 */
#include <sys/syscall.h>

#define FLAGS (31 * 8)
#define FPSR (32 * 8)
#define VECTORS (34 * 8)
#define FRAME 192
#define STATE 176

.macro saved operation
	.irp n, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
	\operation x\n, [sp, (\n - 18) * 8]
	.endr
	.irp n, 8, 9, 10, 11, 12, 13, 14, 15
	\operation d\n, [sp, (\n + 5) * 8]
	.endr
.endm

.macro all_but_x0 operation
	.irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
	\operation x\n, [x0, \n * 8]
	\operation q\n, [x0, VECTORS + \n * 16]
	.endr
	\operation q0, [x0, VECTORS]
	\operation q31, [x0, VECTORS + 31 * 16]
.endm

.macro probe name, number
	.globl probe_\name
	.type probe_\name, %function
probe_\name:
	sub sp, sp, FRAME
	saved str
	str x0, [sp, STATE]
	ldp x1, x2, [x0, FLAGS]
	msr nzcv, x1
	msr fpsr, x2
	all_but_x0 ldr
	ldr x0, [x0]
	mov x8, \number
	svc 0
	str x0, [sp, STATE + 8]
	ldr x0, [sp, STATE]
	all_but_x0 str
	ldr x1, [sp, STATE + 8]
	str x1, [x0]
	mrs x1, nzcv
	mrs x2, fpsr
	stp x1, x2, [x0, FLAGS]
	saved ldr
	add sp, sp, FRAME
	ret
	.size probe_\name, . - probe_\name
.endm

	.text
#define PROBE(name) probe name, SYS_##name;
#include "probes.def"

	.section .note.GNU-stack, "", %progbits
