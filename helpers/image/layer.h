/*
 * A layer in a folder of its own: `index` lists its entries, and files/N is the Nth of them, unless that is a
 * folder or a hard link. So no name in an archive reaches the host here.
 */
#pragma once

#include "helpers/image/pieces.h"

#define LAYER_BLOB "blob"
#define LAYER_INDEX "index"
#define LAYER_FILES "files"

/* What several layers that are unpacked side by side may still come to. It is in shared memory. */
struct allowance {
	int64_t spare_bytes, entries, name_bytes;
};

struct unpack_order {
	int archive; /* read-only, at its start */
	int folder;  /* where the layer goes */
	const char *label;
	struct allowance *allowance;
	int (*confine)(void); /* the unpacker */
};

/* Both report what fails. The second is the half that takes the pieces. `own_bytes` need no allowance. */
int layer_unpack(const struct unpack_order *order);
int layer_store(FILE *pieces, const struct unpack_order *order, uint64_t own_bytes);
