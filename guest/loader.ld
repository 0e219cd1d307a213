/* One read-only segment, so that an exec maps as little as it can. Nothing relocates the loader. */
ENTRY(_start)
PHDRS {
	code PT_LOAD FILEHDR PHDRS FLAGS(5);
	cache PT_NULL; /* the supervisor fills these in */
	table PT_NULL;
	stack PT_GNU_STACK FLAGS(6);
}
SECTIONS {
	. = SIZEOF_HEADERS;
	.fast_layout : {
		LONG(fast_entry) LONG(fast_tried) LONG(fast_body) LONG(fast_release) LONG(fast_leave)
		LONG(fast_opened) LONG(fast_closing) LONG(fast_end) LONG(fast_undo)
	} :code
	.fast : {
		*(.text.fast_entry)
		*fast_*.c.o(.text .text.*)
		fast_end = .;
	} :code
	.text : { *(.text .text.*) } :code
	.rodata : { *(.rodata .rodata.*) } :code
	.dynamic : { *(.dynamic) } :code
	.got : { *(.got) } :code /* on Arm the linker puts one word there, which nothing uses */
	.unwanted : { *(.data .data.* .bss .bss.*) }
	/DISCARD/ : { *(.comment .note.* .eh_frame) }
}
/* The tracer would not know such code, memcpy for one, as part of a fast call. */
NOCROSSREFS_TO(.text .fast)
ASSERT(SIZEOF(.unwanted) == 0 && SIZEOF(.got) <= 8, "the loader can have no variables and no pointers in its constants")
