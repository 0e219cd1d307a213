/* Decompresses a response's body a batch at a time, so that a small one cannot fill memory. */
#pragma once

#include "base/buffer.h"

struct decoder;

/* For gzip, deflate and zstd. NULL for any other. */
struct decoder *decoder_new(const char *coding);
void decoder_free(struct decoder *decoder);
void decoder_add(struct decoder *decoder, const char *data, size_t size);
/* Whether decoder_take() has work to do. */
bool decoder_is_busy(const struct decoder *decoder);
/* False if the body is damaged. */
bool decoder_take(struct decoder *decoder, struct buffer *out);
/* Whether the body may end here. */
bool decoder_is_complete(const struct decoder *decoder);
