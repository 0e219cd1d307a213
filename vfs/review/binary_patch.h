/* git's form for a change of any bytes: each side whole, deflated and in base 85. */
#pragma once

#include "vfs/review/blob.h"

/* `git apply` keeps the size of a side in an int. */
#define BINARY_PATCH_MAX_FILE_BYTES INT32_MAX

/* Writes `header`, and then all from the index line on. Its memory does not grow with the files. */
int binary_patch_write(struct patch_sink *sink, const char *header, const struct blob *before,
		       const struct blob *after, size_t hash_size);
