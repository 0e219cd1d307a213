/* The JSON of an image, in OCI's form or Docker's: indexes, manifests and the config. Each function reports
 * what is wrong. */
#pragma once

#include <jansson.h>

#include "helpers/image/bounds.h"
#include "helpers/image/digest.h"

#define TAG_ANNOTATION "org.opencontainers.image.ref.name"
#define NAME_ANNOTATION "io.containerd.image.name"

static inline void json_release(json_t **value)
{
	json_decref(*value);
}

#define AUTO_JSON CLEANUP(json_release)

/* NULL unless it is a string. */
static inline const char *json_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* NULL if it is not JSON. `what` is for the message, which quotes none of the text. */
json_t *json_read(const struct buffer *bytes, const char *what);
void json_write(const json_t *value, struct buffer *out);

/* What the specification calls a descriptor. */
struct blob {
	struct digest digest;
	uint64_t size;
};

struct image_manifest {
	struct blob config, layers[MAX_LAYERS];
	size_t layer_count;
};

struct image_config {
	json_t *whole;
	struct digest diff_ids[MAX_LAYERS]; /* of each layer's plain tar */
	size_t layer_count;
	const char *user, *folder; /* each NULL for none */
	struct strings environment, entrypoint, command;
};

bool is_image_index(const json_t *document);
/* The manifest for this machine. With a `tag`, only among those that have it. */
int image_index_choose(const json_t *index, const char *tag, struct blob *chosen);
int image_manifest_parse(const json_t *document, struct image_manifest *manifest);
/* In OCI's form. `layer_types` has each layer's media type. */
void image_manifest_write(const struct image_manifest *manifest, const char *const *layer_types,
			  struct buffer *out);
json_t *blob_json(const struct blob *descriptor, const char *media_type);
/* Going by the first bytes of its blob. */
const char *layer_media_type(int fd);

/* ENOEXEC if it is for another platform. Whatever the result, end with image_config_free(). */
int image_config_parse(const struct buffer *bytes, struct image_config *config);
void image_config_free(struct image_config *config);
