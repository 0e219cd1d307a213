/* Getting an image's layers into the cache, several at a time. */
#pragma once

#include "helpers/image/source.h"

/* Checks a file against its descriptor. `label` is what it is. Both report what fails. */
int blob_check(int fd, const struct blob *blob, const char *label);
/* Those that have been finished stay, also after a failure. With a `title`, it draws a progress bar on
 * stderr. */
int stock_layers(const struct image_cache *cache, struct source *source,
		 const struct image_manifest *manifest, int staging, const char *title);

static inline struct short_text layer_label(const struct blob *layer)
{
	return short_printf("layer %.12s", layer->digest.hex);
}
