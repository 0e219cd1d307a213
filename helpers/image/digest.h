/* SHA-256, which is the one digest that images use in practice. */
#pragma once

#include <nettle/sha2.h>

#include "base/files.h"

#define DIGEST_PREFIX "sha256:"
#define SHORT_ID_LENGTH 12

/* Only hexadecimal digits, so it is safe as a file's name. Empty for none. */
struct digest {
	char hex[2 * SHA256_DIGEST_SIZE + 1];
};

bool digest_parse_hex(const char *text, struct digest *digest);
/* With the prefix. `text` may be NULL. */
bool digest_parse(const char *text, struct digest *digest);
struct digest digest_finish(struct sha256_ctx *context);
struct digest digest_of(const void *bytes, size_t size);
int digest_of_file(int fd, struct digest *digest, uint64_t *size);
