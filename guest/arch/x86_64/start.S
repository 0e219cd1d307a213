	.section .text.start, "ax"
	.globl _start, enter_program, memcpy, memset
	.hidden enter_program, memcpy, memset

_start:
	xor %ebp, %ebp
	mov %rsp, %rdi
	call loader_main

enter_program:
	mov %rsi, %rsp
	mov %rdi, %r11
	xor %eax, %eax
	xor %ebx, %ebx
	xor %ecx, %ecx
	xor %edx, %edx /* else the program would register it with atexit */
	xor %esi, %esi
	xor %edi, %edi
	xor %ebp, %ebp
	jmp *%r11

/* The compiler calls these two even in freestanding code. */
memcpy:
	mov %rdi, %rax
	mov %rdx, %rcx
	rep movsb
	ret

memset:
	mov %rdi, %r8
	mov %esi, %eax
	mov %rdx, %rcx
	rep stosb
	mov %r8, %rax
	ret

	.section .note.GNU-stack, "", @progbits
