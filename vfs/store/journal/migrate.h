/* Journals of versions 1 and 2, which are read by putting each record into the present format. */
#pragma once

#include "base/buffer.h"

/* The checksum of their transactions. */
uint32_t fnv_1a(const void *data, size_t size);

/*
 * Replaces `bytes`, whose first line is `*offset` long, with a journal of serial 0. False if it is damaged at
 * `*offset`. `*is_torn` tells that a last transaction was left out.
 */
bool journal_migrate(struct buffer *bytes, unsigned version, size_t *offset, bool *is_torn);
