#include "helpers/image/pull.h"

#include <sys/mman.h>

#include "base/message.h"
#include "helpers/image/stock.h"
#include "helpers/image/tree.h"

#define STAGING_NAME "staging"
#define STAGED_TREE "tree"

int staging_open(struct staging *staging, const struct image_cache *cache)
{
	*staging = (struct staging){
		cache, or_errno(mkdirat(cache->scratch, STAGING_NAME, 0700))
			       ?: or_errno(openat(cache->scratch, STAGING_NAME, O_PATH | O_CLOEXEC))};
	return staging->fd < 0 ? report_errno(staging->fd, "making a folder beside %s", cache->path) : 0;
}

void staging_close(struct staging *staging)
{
	if (!staging->cache)
		return;
	close_fd(&staging->fd);
	remove_tree(staging->cache->scratch, STAGING_NAME);
}

static int read_document(struct source *source, const struct blob *blob, bool is_manifest,
			 struct buffer *bytes)
{
	const char *label = is_manifest ? "the image's manifest" : "the image's config";
	AUTO_CLOSE int fd = or_errno(memfd_create("document", MFD_CLOEXEC));
	int err = fd < 0 ? report_errno(fd, "memfd_create") : source->copy(source, blob, is_manifest, fd) ?: blob_check(fd, blob, label);
	if (err)
		return err;
	buffer_free(bytes);
	err = or_errno(lseek(fd, 0, SEEK_SET)) ?: read_to_end(fd, bytes, blob->size);
	return err ? report_errno(err, "%s", label) : 0;
}

/* Leaves the manifest's bytes in the source. */
static int find_manifest(struct source *source, struct image_manifest *manifest)
{
	for (int depth = 0; depth <= MAX_INDEX_DEPTH; depth++) {
		AUTO_JSON json_t *document = json_read(&source->first, "the image's manifest");
		struct blob next;
		if (!document || !is_image_index(document))
			return document ? image_manifest_parse(document, manifest) : -EINVAL;
		const int err = image_index_choose(document, depth ? NULL : source->tag, &next)
					?: read_document(source, &next, true, &source->first);
		if (err)
			return err;
	}
	return report_error("the image's indexes are nested deeper than the limit of %d", MAX_INDEX_DEPTH);
}

struct import {
	const struct image_cache *cache;
	struct image_manifest manifest;
	struct buffer config_bytes;
	struct image_config config;
	struct merge merge;
	int layers[MAX_LAYERS];
	size_t open_count;
};

static void import_free(struct import **import)
{
	buffer_free(&(*import)->config_bytes);
	image_config_free(&(*import)->config);
	merge_free(&(*import)->merge);
	while ((*import)->open_count)
		close_fd(&(*import)->layers[--(*import)->open_count]);
	free(*import);
}

static int merge_layers(struct import *import)
{
	merge_begin(&import->merge);
	for (size_t i = 0; i < import->manifest.layer_count; i++) {
		const struct short_text label = layer_label(&import->manifest.layers[i]);
		const int folder = import->layers[import->open_count++] =
			image_cache_folder(import->cache, LAYERS_FOLDER, &import->manifest.layers[i].digest);
		struct digest diff_id;
		const int err = folder < 0 ? report_errno(folder, "%s", label.text)
					   : merge_add(&import->merge, folder, label.text, &diff_id);
		if (err)
			return err;
		if (!streq(diff_id.hex, import->config.diff_ids[i].hex))
			return report_error("%s unpacks to the digest " DIGEST_PREFIX
					    "%s, and the image's config says " DIGEST_PREFIX "%s",
					    label.text, diff_id.hex, import->config.diff_ids[i].hex);
	}
	return 0;
}

static int make_tree(struct import *import, const struct buffer *manifest_bytes, int staging,
		     const struct digest *id)
{
	AUTO_CLOSE int folder = or_errno(mkdirat(staging, STAGED_TREE, 0700))
					?: or_errno(openat(staging, STAGED_TREE, O_PATH | O_CLOEXEC));
	int err = folder < 0 ? folder : write_new_file(folder, TREE_MANIFEST, manifest_bytes) ?: write_new_file(folder, TREE_CONFIG, &import->config_bytes);
	if (!err && tree_write(&import->merge, import->layers, folder,
			       strtoull(short_printf("%.16s", id->hex).text, NULL, 16)))
		return -EIO;
	err = err ?: or_errno(syncfs(import->cache->fd)) ?: image_cache_take(import->cache, staging, STAGED_TREE, TREES_FOLDER, id);
	return err ? report_errno(err, "putting the image in %s", import->cache->path) : 0;
}

int image_import(const struct image_cache *cache, struct source *source, int staging, const char *title,
		 struct digest *id)
{
	CLEANUP(import_free) struct import *import = NEW(struct import);
	const struct image_manifest *manifest = &import->manifest;
	import->cache = cache;
	int err = find_manifest(source, &import->manifest);
	*id = digest_of(buffer_text(&source->first), source->first.length);
	AUTO_CLOSE int known = image_cache_folder(cache, TREES_FOLDER, id);
	if (err || known >= 0)
		return err;
	err = read_document(source, &manifest->config, false, &import->config_bytes)
		      ?: image_config_parse(&import->config_bytes, &import->config);
	if (!err && import->config.layer_count != manifest->layer_count)
		err = report_error("the image's manifest has %zu layers, and its config %zu",
				   manifest->layer_count, import->config.layer_count);
	err = err ?: stock_layers(cache, source, manifest, staging, title) ?: merge_layers(import);
	return err ?: make_tree(import, &source->first, staging, id);
}

/* With no `stamp`, any will do. */
static int open_by_name(const struct image_cache *cache, const char *text, const char *stamp,
			struct image *image)
{
	CLEANUP(image_name_free) struct image_name name = {0};
	const int err = image_name_read(cache, text, &name);
	return err ?: stamp && !streq(stamp, name.stamp) ? -ENOENT : image_open(image, cache, &name.id);
}

/* As `image ls` prints it. ENOENT if the name does not look like one. */
static int open_by_start_of_id(const struct image_cache *cache, const struct image_reference *reference,
			       struct image *image)
{
	const bool has_prefix = starts_with(reference->name, DIGEST_PREFIX);
	const char *text = reference->name + (has_prefix ? strlen(DIGEST_PREFIX) : 0);
	const size_t length = strspn(text, "0123456789abcdef");
	if (length < SHORT_ID_LENGTH || !streq(text + length, has_prefix ? "" : ":latest"))
		return -ENOENT;
	AUTO_CLOSE int folder = openat(cache->fd, TREES_FOLDER, O_PATH | O_CLOEXEC);
	AUTO_STRINGS struct strings ids = {0};
	struct digest id;
	list_folder(folder, &ids);
	for (size_t i = 0; i < ids.count; i++)
		if (strncmp(ids.items[i], text, length) == 0 && digest_parse_hex(ids.items[i], &id))
			return image_open(image, cache, &id);
	return report_error("no image in the cache has the id %.*s; see trapbox image ls", (int)length, text);
}

static int pull(const struct image_cache *cache, const struct image_reference *reference,
		struct image_name *name, bool shows_progress)
{
	AUTO_STAGING struct staging staging;
	CLEANUP(source_close) struct source *source = NULL;
	const bool is_local = reference->transport != IN_REGISTRY;
	int err = staging_open(&staging, cache)
			  ?: is_local ? local_source_open(&source, cache, reference, staging.fd)
				      : registry_open(&source, cache, reference);
	err = err
		      ?: image_import(cache, source, staging.fd, shows_progress ? reference->name : NULL,
				      &name->id);
	if (!err && is_local && *reference->digest.hex && !streq(reference->digest.hex, name->id.hex))
		return report_error("%s is now the image %.12s, and no longer %.12s", reference->name,
				    name->id.hex, reference->digest.hex);
	return err ?: image_name_write(cache, name);
}

int image_get(struct image_cache *cache, const struct image_reference *reference, enum pull_when when,
	      bool shows_progress, struct image *image)
{
	CLEANUP(image_name_free)
	struct image_name name = {.text = image_reference_spell(reference, &reference->digest)};
	int err = *reference->digest.hex ? image_open(image, cache, &reference->digest) : -ENOENT;
	if (err != -ENOENT)
		return err;
	const bool can_pull = when != PULL_NEVER && reference->transport != IN_CACHE_ONLY;
	if (can_pull && reference->transport != IN_REGISTRY && local_source_stamp(reference, &name.stamp))
		return -EINVAL;
	err = when == PULL_ALWAYS ? -ENOENT : open_by_name(cache, name.text, name.stamp, image);
	err = err == -ENOENT ? open_by_start_of_id(cache, reference, image) : err;
	if (err != -ENOENT || !can_pull)
		return err == -ENOENT
			       ? report_error("there is no image %s in the cache; see trapbox image ls",
					      name.text)
			       : err;
	if (image_cache_lock_to_add(cache, name.text))
		return -EINVAL;
	/* Another may have pulled it while we waited. */
	err = when == PULL_ALWAYS ? -ENOENT : open_by_name(cache, name.text, name.stamp, image);
	if (err != -ENOENT)
		return err;
	name.stamp = name.stamp ?: xstrdup("");
	if (pull(cache, reference, &name, shows_progress))
		return reference->transport == IN_REGISTRY ? report_error("cannot pull %s", name.text)
							   : -EINVAL;
	return image_open(image, cache, &name.id);
}
