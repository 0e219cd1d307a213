/*
 * Taking a journal's bytes apart: its heading, its transactions and the fields of its records. A reader
 * points into bytes that its caller owns. Past their end it gives zeros and is marked as damaged.
 */
#pragma once

#include "vfs/store.h"

struct reader {
	const unsigned char *next, *end;
	bool names_bodies; /* an inode's record ends in the epoch of its body */
	bool damaged;
};

uint64_t get_number(struct reader *in);
/* False for "none". With no `out`, skips them. */
bool get_bytes(struct reader *in, struct buffer *out);
char *get_text(struct reader *in);
struct timespec get_time(struct reader *in);

/* These two report what is wrong, under `label`. `*length` is that of the heading. */
int journal_read_heading(const struct buffer *bytes, const char *label, struct epoch *epoch, size_t *length);
/* Takes one record from `in`. False if it makes no sense. */
typedef bool record_visitor(struct reader *in, void *context);
/* `*good_length` is where a torn last transaction begins. With no `visit`, only the hashes are checked. */
int journal_visit(const struct buffer *bytes, const char *label, size_t *good_length, record_visitor *visit,
		  void *context);
