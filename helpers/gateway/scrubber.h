/*
 * Replaces secrets in a stream with their stand-ins, wherever the stream is cut.
 *
 * It holds back a tail that could be the start of any secret, not just of these. Otherwise a guest could have
 * a server send it guesses, see which ones are held back, and so learn a secret one byte at a time.
 *
 * Each sandbox of a nest has a stage of its own, and the outermost sees the stream first. In one pass, a
 * child could choose a value that overlaps its parent's, and so keep that from being found.
 */
#pragma once

#include "base/buffer.h"

struct scrubber;

/* Puts a new stage before `inner`, which may be NULL, and takes that over. */
struct scrubber *scrubber_new(struct scrubber *inner);
void scrubber_free(struct scrubber *scrubber);
/* Adds to the first stage. `from` has at least MIN_SECRET_BYTES. */
void scrubber_add(struct scrubber *scrubber, const char *from, const char *to);
/* The same, and also as it looks in base64, in a URL and in JSON. */
void scrubber_add_secret(struct scrubber *scrubber, const char *value, const char *stand_in);

bool scrubber_keeps_length(const struct scrubber *scrubber);
/* For a stream with frames inside: from now on, a stand-in is cut or padded to the length of what it hides.
 */
void scrubber_keep_length(struct scrubber *scrubber);

enum scrub_moment {
	SCRUB_MIDWAY,
	SCRUB_AT_PAUSE, /* only the start of a real secret is held back, which tells a guest that it is one */
	SCRUB_AT_END,   /* nothing is */
};

bool scrubber_is_holding(const struct scrubber *scrubber);
void scrub(struct scrubber *scrubber, const char *data, size_t size, enum scrub_moment moment,
	   struct buffer *out);
/* For something whole, in place. It leaves the stream as it is. */
void scrub_whole(const struct scrubber *scrubber, struct buffer *bytes);

/* The caller frees it. */
char *base64_of(const char *data, size_t size);
