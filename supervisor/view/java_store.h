/* Writes Java's file of trusted roots in the JKS format, which every version reads. */
#pragma once

#include "base/buffer.h"

/* Whether it is in that format, and so can be added to. */
bool java_store_is_known(const struct buffer *store);
/* Fills the empty `out` with the entries of `store`, which is a known one or NULL, and the certificates in
 * `pem`. */
void java_store_write(struct buffer *out, const struct buffer *store, const char *pem);
