/* A change tree as plain bytes, so that another process can work on a copy of it. The bodies stay in place.
 */
#pragma once

#include "vfs/store/store.h"

void store_export(struct store *store, bool only_mounted, struct buffer *out);
/* Fills an unread store. Takes over the bytes, and trusts none of them. Reports what fails. */
int store_import(struct store *store, struct buffer *bytes);

/* The way back, for the moves that an apply has recorded in the copy. They are on disk afterwards. */
void store_export_moves(const struct store *store, struct buffer *out);
int store_import_moves(struct store *store, const struct buffer *bytes);
