/* Gives gcov's counters pages of their own. */
SECTIONS {
	.counters (NOLOAD) : ALIGN(CONSTANT(MAXPAGESIZE)) {
		counters_start = .;
		*(.bss.__gcov0.*)
		. = ALIGN(CONSTANT(MAXPAGESIZE));
		counters_end = .;
	}
} INSERT BEFORE .bss;
