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
	.text : {
		*(.text.start .text.undo)
		*(.text.fast_entry)
		*fast_*.c.o(.text .text.*)
		fast_end = .;
		*(.text .text.* .rodata .rodata.*)
	} :code
	.dynamic : { *(.dynamic) } :code
	.unwanted : { *(.data .data.* .bss .bss.* .got) }
	/DISCARD/ : { *(.comment .note.* .eh_frame) }
}
ASSERT(SIZEOF(.unwanted) == 0, "the loader can have no variables and no pointers in its constants")
