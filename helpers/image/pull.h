/* From a name to an image in the cache. These report what fails. */
#pragma once

#include "helpers/image/source.h"

enum pull_when {
	PULL_IF_MISSING, /* or if the file that it came from has changed */
	PULL_ALWAYS,
	PULL_NEVER,
};

int image_get(struct image_cache *cache, const struct image_reference *reference, enum pull_when when,
	      bool shows_progress, struct image *image);
/* With the cache locked to add. `title` is for a progress bar, or NULL. */
int image_import(const struct image_cache *cache, struct source *source, int staging, const char *title,
		 struct digest *id);

/* An empty folder in the cache's scratch, which goes with all in it. */
struct staging {
	const struct image_cache *cache;
	int fd;
};

int staging_open(struct staging *staging, const struct image_cache *cache);
void staging_close(struct staging *staging);
#define AUTO_STAGING CLEANUP(staging_close)
