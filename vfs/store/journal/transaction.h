/* The framing of a journal: a line with its version, a heading, and transactions. See docs/design/state.md.
 */
#pragma once

#include "vfs/store/journal/record.h"

#define JOURNAL_MAGIC "trapbox journal "
#define JOURNAL_VERSION 3

struct transaction_header {
	uint32_t length;
	uint32_t length_inverted; /* so that a damaged length is not taken for a torn end */
	uint32_t checksum;
};

typedef uint32_t checksum_function(const void *data, size_t size);

void transaction_append(struct buffer *out, const struct buffer *records);
void heading_append(struct buffer *out, uint64_t serial, const struct epoch *epoch);

enum transaction_state {
	TRANSACTION_WHOLE,
	TRANSACTION_MISSING, /* at the end, or torn by a kill or a crash */
	TRANSACTION_DAMAGED,
};

/* Moves `*offset` past a whole one. */
enum transaction_state transaction_take(const struct buffer *bytes, size_t *offset,
					checksum_function *checksum, struct slice *records);
/* `*offset` comes in past the first line. */
bool heading_take(const struct buffer *bytes, size_t *offset, uint64_t *serial, struct epoch *epoch);
bool epoch_is_sound(const struct epoch *epoch);
