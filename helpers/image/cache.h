/*
 * The cache of images, in the state directory. docs/design/state.md gives the layout. An image's id is the
 * digest of its manifest.
 *
 * Everything is made in a folder that goes if its maker dies, is synced, and is renamed into place. After
 * that it never changes. Whoever adds holds a shared lock on the cache, and whoever removes an exclusive one.
 * Whoever uses an image holds a shared flock on its folder. These functions report what fails.
 */
#pragma once

#include "helpers/image/manifest.h"

#define IMAGES_FOLDER "images"
#define LAYERS_FOLDER "layers"
#define TREES_FOLDER "trees"
/* An empty file in the folder of an image that may exist nowhere else. */
#define COMMITTED_MARK "committed"

/* What the cache needs of the program around it. */
struct image_tools {
	int (*confine_unpacker)(void);
	int (*run_fetcher)(char *const *arguments); /* in place of this process */
	uint64_t spare_bytes;
};

struct image_cache {
	char *path;
	int fd, lock;
	int scratch; /* borrowed: a private folder on the same file system */
	struct image_tools tools;
};

int image_cache_open(struct image_cache *cache, const char *state_path, int scratch,
		     struct image_tools tools);
void image_cache_close(struct image_cache *cache);
/* These wait, and hold until the cache is closed. With a name, others who would add the same one wait too. */
int image_cache_lock_to_add(struct image_cache *cache, const char *name);
int image_cache_lock_to_remove(struct image_cache *cache);

/* These two report nothing. `kind` is one of the two folders. */
int image_cache_folder(const struct image_cache *cache, const char *kind, const struct digest *digest);
/* Renames a folder into place, unless another has been quicker. */
int image_cache_take(const struct image_cache *cache, int folder, const char *name, const char *kind,
		     const struct digest *digest);

struct image_name {
	char *text;
	struct digest id;
	char *stamp; /* of the file that it came from, or empty */
};

void image_name_free(struct image_name *name);
/* ENOENT is not reported. */
int image_name_read(const struct image_cache *cache, const char *text, struct image_name *name);
int image_name_write(const struct image_cache *cache, const struct image_name *name);
int image_name_remove(const struct image_cache *cache, const char *text);
/* Sorted. */
int image_names_list(const struct image_cache *cache, struct image_name **names, size_t *count);

/* One that is in use. */
struct image {
	int fd;
	struct digest id;
	char *root;
	struct image_config config;
	int accounts[2]; /* passwd and group, where a sandbox has changed them; else negative */
};

/* ENOENT is not reported. Whatever the result, end with image_close(). */
int image_open(struct image *image, const struct image_cache *cache, const struct digest *id);
void image_close(struct image *image);
#define AUTO_IMAGE CLEANUP(image_close)
#define IMAGE_INIT ((struct image){.fd = -1, .accounts = {-1, -1}})
/* `bytes` may be NULL. */
int image_read_manifest(int image_folder, struct image_manifest *manifest, struct buffer *bytes);
