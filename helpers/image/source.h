/* Where an image comes from. Nothing that a source gives has been checked. Each function reports what fails.
 */
#pragma once

#include "helpers/image/cache.h"
#include "helpers/image/layer.h"
#include "helpers/image/reference.h"

struct source {
	/* Writes a blob into an empty file. It may stop past the descriptor's size. It may be called in a
	 * forked process. */
	int (*copy)(struct source *source, const struct blob *blob, bool is_manifest, int out);
	void (*close)(struct source *source);
	/* A manifest or an index, and the tag to look for in it, or NULL. */
	struct buffer first;
	const char *tag;
};

/* Whatever the result, end with source_close(). `staging` is a folder that they may write in. */
int registry_open(struct source **source, const struct image_cache *cache,
		  const struct image_reference *reference);
int local_source_open(struct source **source, const struct image_cache *cache,
		      const struct image_reference *reference, int staging);
/* A text that changes when such a source does. */
int local_source_stamp(const struct image_reference *reference, char **stamp);

static inline void source_close(struct source **source)
{
	if (*source) {
		buffer_free(&(*source)->first);
		(*source)->close(TAKE(*source));
	}
}

static inline struct allowance whole_allowance(const struct image_cache *cache)
{
	return (struct allowance){(int64_t)MIN(cache->tools.spare_bytes, INT64_MAX / 2), MAX_ENTRIES,
				  MAX_NAME_BYTES};
}
