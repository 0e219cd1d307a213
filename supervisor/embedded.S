/* What the build makes for the guest's side, carried inside the binary. */
#define EMBED(name, file)          \
	.globl name, name##_end;   \
	.balign 8;                 \
	name: .incbin file;        \
	name##_end:

	.section .rodata
EMBED(direct_filter, "direct.bpf")
EMBED(proxied_filter, "proxied.bpf")
EMBED(embedded_loader, "loader")

	.section .note.GNU-stack, "", @progbits
