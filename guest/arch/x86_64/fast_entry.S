#include <asm/unistd.h>

#include "guest/arch/fast_labels.inc"
#include "guest/fast_frame.h"

#define SAVED(index) FRAME_SAVED + 8 * index
#define CALL_LIMIT 512

	.section .text.fast_entry, "ax"

fast_entry:
	cmp $CALL_LIMIT, %rax
	jae fast_leave
	lea fast_serves(%rip), %r11
	cmpb $0, (%r11, %rax)
	je fast_leave
	lea __ehdr_start + PRIVATE_OFFSET + FAST_STACK_BYTES - FAST_FRAME_BYTES(%rip), %r11
1:	add $FAST_STACK_BYTES, %r11
	test $PRIVATE_OFFSET, %r11d
	jz fast_leave
	lock btsl $0, FRAME_IS_TAKEN(%r11)
fast_tried:
	jc 1b
	mov %rax, 0(%r11)
	mov %rdi, 8(%r11)
	mov %rsi, 16(%r11)
	mov %rdx, 24(%r11)
	mov %r10, 32(%r11)
	mov %r8, 40(%r11)
	mov %r9, 48(%r11)
	mov %rcx, FRAME_SITE(%r11)
	mov %rbx, SAVED(0)(%r11)
	mov %rbp, SAVED(1)(%r11)
	mov %r12, SAVED(2)(%r11)
	mov %r13, SAVED(3)(%r11)
	mov %r14, SAVED(4)(%r11)
	mov %r15, SAVED(5)(%r11)
	movl $-1, FRAME_RESULT_FD(%r11)
	movq $0, FRAME_LISTED_BYTES(%r11)
	movq $-1, FRAME_SIGNAL_MASK(%r11)
	mov %rsp, SAVED(6)(%r11)
	movl $-1, FRAME_HELD_FD(%r11)
	mov %r11, %r15
fast_body:
	mov %r15, %rsp
	mov %r15, %rdi
	call fast_call
	mov FRAME_SITE(%r15), %rcx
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
	mov SAVED(6)(%r15), %rsp
	mov %r15, %r11
	mov SAVED(5)(%r15), %r15
fast_release:
	movl $0, FRAME_IS_TAKEN(%r11)
fast_leave:
	jmp *%rcx

fast_open:
	mov %rsi, %rdx
	mov %rdi, %rsi
	mov $-1, %edi
	mov $24, %r10d
	mov $__NR_openat2, %eax
	syscall
fast_opened:
	mov %eax, FRAME_HELD_FD(%r15)
	ret

fast_close:
	mov FRAME_HELD_FD(%r15), %edi
	mov $__NR_close, %eax
	movl $-1, FRAME_HELD_FD(%r15)
fast_closing:
	syscall
	ret

fast_forget:
	movl $-1, FRAME_HELD_FD(%r15)
	ret

	.section .text.undo, "ax"
fast_undo:
	syscall
	hlt

	.section .note.GNU-stack, "", @progbits
