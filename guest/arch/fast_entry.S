#include "guest/arch/fast_frame.h"

	.section .text.fast_entry, "ax"
	.globl fast_entry, fast_body, fast_leave
	.hidden fast_entry, fast_body, fast_leave

fast_entry:
	lea -(FAST_RED_ZONE + FAST_FRAME_BYTES)(%rsp), %r11
	mov %rax, 0(%r11)
	mov %rdi, 8(%r11)
	mov %rsi, 16(%r11)
	mov %rdx, 24(%r11)
	mov %r10, 32(%r11)
	mov %r8, 40(%r11)
	mov %r9, 48(%r11)
	mov %rcx, 56(%r11)
	mov %rbx, 64(%r11)
	mov %rbp, 72(%r11)
	mov %r12, 80(%r11)
	mov %r13, 88(%r11)
	mov %r14, 96(%r11)
	mov %r15, 104(%r11)
	movl $-1, 128(%r11)
	movq $0, 136(%r11)
	movq $-1, 144(%r11)
	mov %r11, %r15
fast_body:
	mov %r15, %rsp
	and $-16, %rsp
	mov %r15, %rdi
	call fast_call
	mov 56(%r15), %rcx
	cmp $FAST_MISS, %rax
	cmove 0(%r15), %rax
	je 1f
	add $2, %rcx /* past the syscall instruction */
1:	mov 8(%r15), %rdi
	mov 16(%r15), %rsi
	mov 24(%r15), %rdx
	mov 32(%r15), %r10
	mov 40(%r15), %r8
	mov 48(%r15), %r9
	lea (FAST_RED_ZONE + FAST_FRAME_BYTES)(%r15), %rsp
	mov 104(%r15), %r15
fast_leave:
	jmp *%rcx

	.section .note.GNU-stack, "", @progbits
