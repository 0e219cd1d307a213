/* Images that are made here, and taken elsewhere. Both report what fails. */
#pragma once

#include "helpers/image/source.h"
#include "vfs/store/store.h"

struct commit {
	const struct image *base;
	struct store *store;
	const struct layer *layer; /* over the base */
	json_t *settings;          /* that replace those of its config */
	char *name;
};

int image_commit(struct image_cache *cache, const struct commit *commit, struct digest *id);
/* Writes an OCI archive, which `docker load` takes too. */
int image_save(const struct image_cache *cache, const struct image *image,
	       const struct image_reference *reference, int out);
