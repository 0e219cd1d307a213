/* What a sandbox has changed in its image, as a layer. */
#pragma once

#include "helpers/image/packer.h"
#include "vfs/review/files.h"

/* Reports what fails. */
int pack_changes(struct packer *packer, struct store *store, const struct layer *layer);
