#include "helpers/image/ship.h"

#include <time.h>

#include "base/fetching.h"
#include "base/message.h"
#include "helpers/image/changes.h"
#include "helpers/image/pull.h"
#include "helpers/image/stock.h"
#include "helpers/image/tree.h"

/* A manifest of layers that are in the cache. */
struct draft {
	struct image_manifest manifest;
	const char *types[MAX_LAYERS];
};

static int open_blob(const struct image_cache *cache, const struct blob *layer)
{
	AUTO_CLOSE int folder = image_cache_folder(cache, LAYERS_FOLDER, &layer->digest);
	const int fd = folder < 0 ? folder : or_errno(openat(folder, LAYER_BLOB, O_RDONLY | O_CLOEXEC));
	return fd < 0 ? report_errno(fd, "%s in the cache", layer_label(layer).text) : fd;
}

static int draft_from(const struct image_cache *cache, const struct image *image, struct draft *draft,
		      struct buffer *bytes)
{
	int err = image_read_manifest(image->fd, &draft->manifest, bytes);
	for (size_t i = 0; !err && i < draft->manifest.layer_count; i++) {
		AUTO_CLOSE int fd = open_blob(cache, &draft->manifest.layers[i]);
		err = MIN(fd, 0);
		draft->types[i] = layer_media_type(fd);
	}
	return err;
}

static struct blob blob_of(const struct buffer *bytes)
{
	return (struct blob){digest_of(bytes->data, bytes->length), bytes->length};
}

/* The base's layers are in the cache, so only the config and the new layer are asked for. */
struct commit_source {
	struct source source;
	struct buffer config;
	int layer;
};

static int copy_committed(struct source *source, const struct blob *blob, UNUSED bool is_manifest, int out)
{
	const struct commit_source *own = CONTAINER_OF(source, struct commit_source, source);
	const int err = streq(blob->digest.hex, blob_of(&own->config).digest.hex)
				? write_all(out, own->config.data, own->config.length)
				: copy_contents(own->layer, out);
	return err ? report_errno(err, "storing the image") : 0;
}

static void commit_source_free(struct commit_source *own)
{
	buffer_free(&own->source.first);
	buffer_free(&own->config);
	close_fd(&own->layer);
}

static json_t *member_of(json_t *object, const char *key, json_t *empty)
{
	if (json_object_get(object, key) && json_typeof(json_object_get(object, key)) == json_typeof(empty))
		json_decref(empty);
	else
		json_object_set_new(object, key, empty);
	return json_object_get(object, key);
}

static void write_config(const struct commit *commit, const struct digest *diff_id, struct buffer *out)
{
	AUTO_JSON json_t *config = json_deep_copy(commit->base->config.whole);
	char now[sizeof("YYYY-MM-DDTHH:MM:SSZ")] = "";
	(void)strftime(now, sizeof(now), "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
	json_object_set_new(config, "created", json_string(now));
	json_object_update(member_of(config, "config", json_object()), commit->settings);
	json_array_append_new(member_of(json_object_get(config, "rootfs"), "diff_ids", json_array()),
			      json_sprintf(DIGEST_PREFIX "%s", diff_id->hex));
	/* Some tools want a line of history for each layer, or none at all. */
	if (json_array_size(json_object_get(config, "history")))
		json_array_append_new(
			json_object_get(config, "history"),
			json_pack("{ss ss}", "created", now, "created_by", "trapbox image commit"));
	json_write(config, out);
}

static int write_layer(const struct commit *commit, int fd, struct blob *layer, struct digest *diff_id)
{
	CLEANUP(packer_free) struct packer packer = {0};
	int err = fd < 0 ? report_errno(fd, "storing the image") : packer_open(&packer, fd, true);
	err = err ?: commit->layer ? pack_changes(&packer, commit->store, commit->layer) : 0;
	err = err ?: packer_finish(&packer, diff_id);
	return err || digest_of_file(fd, &layer->digest, &layer->size) == 0
		       ? err
		       : report_errno(EIO, "storing the image");
}

static int mark_as_committed(const struct image_cache *cache, const struct digest *id)
{
	AUTO_CLOSE int folder = image_cache_folder(cache, TREES_FOLDER, id);
	const int err = folder < 0 ? folder : write_new_file(folder, COMMITTED_MARK, &(struct buffer){0}) ?: or_errno(fsync(folder));
	return err && err != -EEXIST ? report_errno(err, "storing the image") : 0;
}

int image_commit(struct image_cache *cache, const struct commit *commit, struct digest *id)
{
	AUTO_FREE struct draft *draft = NEW(struct draft);
	struct image_manifest *manifest = &draft->manifest;
	AUTO_STAGING struct staging staging = {0};
	int err = image_cache_lock_to_add(cache, commit->name) ?: draft_from(cache, commit->base, draft, NULL) ?: staging_open(&staging, cache);
	if (err || manifest->layer_count == MAX_LAYERS)
		return err ?: report_error("the image already has the limit of %d layers", MAX_LAYERS);
	CLEANUP(commit_source_free)
	struct commit_source own = {{.copy = copy_committed},
				    .layer = or_errno(openat(staging.fd, LAYER_BLOB,
							     O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600))};
	struct digest diff_id;
	err = write_layer(commit, own.layer, &manifest->layers[manifest->layer_count], &diff_id);
	if (err)
		return err;
	draft->types[manifest->layer_count++] = layer_media_type(own.layer);
	write_config(commit, &diff_id, &own.config);
	manifest->config = blob_of(&own.config);
	image_manifest_write(manifest, draft->types, &own.source.first);
	/* The sandbox has had that much on disk already. */
	cache->tools.spare_bytes = UINT64_MAX;
	return image_import(cache, &own.source, staging.fd, NULL, id) ?: mark_as_committed(cache, id) ?: image_name_write(cache, &(struct image_name){commit->name, *id, ""});
}

static int add_bytes(struct packer *packer, const char *path, const struct buffer *bytes)
{
	AUTO_CLOSE int fd = open_text_file("member", bytes->data, bytes->length);
	return fd < 0 ? report_errno(fd, "%s", path)
		      : packer_add(packer, packer_entry(path, S_IFREG | 0644), fd, false);
}

/* Takes over `document`. */
static int add_json(struct packer *packer, const char *path, json_t *document)
{
	AUTO_BUFFER struct buffer bytes = {0};
	json_write(document, &bytes);
	json_decref(document);
	return add_bytes(packer, path, &bytes);
}

static char *blob_path(const struct blob *blob)
{
	return xprintf("blobs/sha256/%s", blob->digest.hex);
}

static int add_layers(const struct image_cache *cache, struct packer *packer,
		      const struct image_manifest *manifest, json_t *paths)
{
	AUTO_STRINGS struct strings added = {0};
	int err = 0;
	for (const struct blob *layer = manifest->layers;
	     !err && layer < manifest->layers + manifest->layer_count; layer++) {
		AUTO_FREE char *path = blob_path(layer);
		json_array_append_new(paths, json_string(path));
		if (strings_contain(&added, path))
			continue;
		AUTO_CLOSE int fd = open_blob(cache, layer);
		strings_add(&added, path);
		err = fd < 0 ? fd : blob_check(fd, layer, layer_label(layer).text) ?: packer_add(packer, packer_entry(path, S_IFREG | 0644), fd, false);
	}
	return err;
}

static int add_indexes(struct packer *packer, const struct image_reference *reference,
		       const struct blob *manifest, const char *config_path, json_t *layer_paths)
{
	const bool has_name = reference->transport == IN_REGISTRY && reference->tag;
	json_t *entry = blob_json(manifest, MEDIA_OCI_MANIFEST),
	       *annotations = member_of(entry, "annotations", json_object());
	const bool has_tag = reference->tag && reference->transport != IN_DOCKER_ARCHIVE;
	json_object_set_new(annotations, TAG_ANNOTATION,
			    (has_tag ? json_string(reference->tag) : NULL) ?: json_string("latest"));
	if (has_name)
		json_object_set_new(
			annotations, NAME_ANNOTATION,
			json_sprintf("%s/%s:%s",
				     streq(reference->place, DOCKER_HUB) ? "docker.io" : reference->place,
				     reference->repository, reference->tag));
	return add_json(packer, "index.json", json_pack("{si ss s[o]}", "schemaVersion", 2, "mediaType", MEDIA_OCI_INDEX, "manifests", entry))
	    ?: add_json(packer, "manifest.json", json_pack("[{ss s[s*] sO}]", "Config", config_path, "RepoTags", has_name ? reference->name : NULL, "Layers", layer_paths))
	    ?: add_json(packer, "oci-layout", json_pack("{ss}", "imageLayoutVersion", "1.0.0"));
}

int image_save(const struct image_cache *cache, const struct image *image,
	       const struct image_reference *reference, int out)
{
	AUTO_FREE struct draft *draft = NEW(struct draft);
	AUTO_BUFFER struct buffer manifest = {0}, config = {0};
	int err = draft_from(cache, image, draft, &manifest);
	if (err || (err = read_file_at(image->fd, TREE_CONFIG, &config, MAX_CONFIG_BYTES)
				  ? report_errno(EIO, "the image's config in the cache")
				  : 0))
		return err;
	/* One in OCI's form keeps its digest. */
	if (strstr(manifest.data, "application/vnd.docker.")) {
		buffer_free(&manifest);
		image_manifest_write(&draft->manifest, draft->types, &manifest);
	}
	const struct blob of_manifest = blob_of(&manifest);
	AUTO_FREE char *manifest_path = blob_path(&of_manifest),
		       *config_path = blob_path(&draft->manifest.config);
	AUTO_JSON json_t *layer_paths = json_array();
	CLEANUP(packer_free) struct packer packer;
	err = packer_open(&packer, out, false)
		      ?: packer_add(&packer, packer_entry("blobs", S_IFDIR | 0755), -1, false);
	err = err ?: packer_add(&packer, packer_entry("blobs/sha256", S_IFDIR | 0755), -1, false);
	err = err ?: add_bytes(&packer, manifest_path, &manifest) ?: add_bytes(&packer, config_path, &config);
	err = err ?: add_layers(cache, &packer, &draft->manifest, layer_paths);
	return err ?: add_indexes(&packer, reference, &of_manifest, config_path, layer_paths) ?: packer_finish(&packer, &(struct digest){0});
}
