/* The gateway's seccomp filter. */
	.section .rodata
	.globl gateway_filter, gateway_filter_end
	.balign 8
gateway_filter:
	.incbin "gateway.bpf"
gateway_filter_end:

	.section .note.GNU-stack, "", @progbits
