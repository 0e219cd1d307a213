/* The labels that each fast_entry.S must have, for loader.ld and the body. */
	.irp name, entry, tried, body, release, leave, open, opened, close, closing, forget, undo
	.globl fast_\name
	.hidden fast_\name
	.endr
	.hidden fast_serves
