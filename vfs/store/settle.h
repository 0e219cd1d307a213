/*
 * The end of an apply: one transaction that drops from the tree all that the host now has too.
 *
 * Whoever has compared the two sides says what it found in receipts. They are plain bytes, since that may be
 * another process, and the guest may have gone on meanwhile: each counts only if the tree is still as it
 * says.
 */
#pragma once

#include "vfs/store/store.h"

enum receipt_kind {
	RECEIPT_SAME,    /* the host has what the guest has, or both have nothing */
	RECEIPT_DIFFERS, /* and stays so */
	RECEIPT_YIELDS,  /* the host's side stands, whatever the guest's is */
};

/* In a buffer, each is followed by its path below the mount and a NUL. A folder comes before what is in it.
 */
struct receipt {
	uint64_t layer; /* the id of its top */
	uint64_t inode; /* 0 if the guest has nothing stored there */
	struct version host;
	enum receipt_kind kind;
	bool guest_has_it;
};

void receipt_append(struct buffer *receipts, const struct receipt *receipt, const char *path);

/* Call before the comparison. Whatever changes after this, or has a writer, is busy and is not dropped. */
void store_begin_apply(struct store *store);
/* Gives the ids of the files that only their being busy has kept. The caller frees them. */
int store_settle(struct store *store, const struct buffer *receipts, uint64_t **waiting,
		 size_t *waiting_count);
