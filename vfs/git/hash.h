/* Git's two hashes, told apart by their sizes. */
#pragma once

#include "base/buffer.h"

#define GIT_MAX_HASH_SIZE 32

struct git_id {
	unsigned char bytes[GIT_MAX_HASH_SIZE]; /* a shorter one is followed by zeros */
};

struct git_id git_hash(size_t hash_size, const void *data, size_t size);
struct git_id git_hash_of_blob(size_t hash_size, const struct buffer *contents);
/* Whether the text starts with one. */
bool git_id_parse(const char *text, size_t hash_size, struct git_id *id);
void git_id_print(const unsigned char *id, size_t hash_size, struct buffer *out);
