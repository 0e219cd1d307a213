/* What the build makes for the guest, for confinement and for registries, carried inside the binary. */
#define EMBED(name, file)          \
	.globl name, name##_end;   \
	.balign 8;                 \
	name: .incbin file;        \
	name##_end:

	.section .rodata
EMBED(direct_filter, "direct.bpf")
EMBED(proxied_filter, "proxied.bpf")
EMBED(strict_direct_filter, "strict-direct.bpf")
EMBED(strict_proxied_filter, "strict-proxied.bpf")
EMBED(supervisor_filter, "supervisor.bpf")
EMBED(broker_filter, "broker.bpf")
EMBED(dialer_filter, "dialer.bpf")
EMBED(unpacker_filter, "unpacker.bpf")
EMBED(embedded_loader, "loader")
EMBED(embedded_fetcher, "trapbox-fetch")

#define QUOTE(text) #text
#define PYTHON_SOURCE(name) EMBED(source_##name, QUOTE(guest/interpreters/python/name.py))
#define SOURCE(name, file) EMBED(source_##name, QUOTE(guest/interpreters/file))
#include "guest/interpreters/sources.def"

	.section .note.GNU-stack, "", @progbits
