#include "helpers/image/manifest.h"

#include "base/fetching.h"
#include "base/message.h"
#include "helpers/image/arch/platform.h"

#define MAX_LISTED_BYTES 400
#define MEDIA_LAYER "application/vnd.oci.image.layer.v1.tar"

json_t *json_read(const struct buffer *bytes, const char *what)
{
	json_error_t error;
	json_t *value = json_loadb(buffer_text(bytes), bytes->length, JSON_REJECT_DUPLICATES, &error);
	if (!value)
		report_error("%s is not valid JSON, at byte %d", what, error.position);
	return value;
}

void json_write(const json_t *value, struct buffer *out)
{
	AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);
	if (!text)
		out_of_memory();
	buffer_add_text(out, text);
}

static int parse_blob(const json_t *value, uint64_t limit, const char *what, struct blob *descriptor)
{
	const json_t *size = json_object_get(value, "size");
	if (!digest_parse(json_text(value, "digest"), &descriptor->digest))
		return report_error("the image's %s has no SHA-256 digest", what);
	if (!json_is_integer(size) || json_integer_value(size) < 0)
		return report_error("the image's %s has no size", what);
	descriptor->size = json_integer_value(size);
	return descriptor->size <= limit
		       ? 0
		       : report_error("the image's %s is over the limit of %lu MiB", what, limit >> 20);
}

bool is_image_index(const json_t *document)
{
	return json_object_get(document, "manifests");
}

static bool has_tag(const json_t *entry, const char *tag)
{
	const json_t *annotations = json_object_get(entry, "annotations");
	const char *name = path_last_name(json_text(annotations, NAME_ANNOTATION) ?: "");
	return streq(json_text(annotations, TAG_ANNOTATION) ?: "", tag) ||
	       (*name && streq(name, path_last_name(tag)));
}

static const char *field_of(const json_t *platform, const char *key)
{
	return json_text(platform, key) ?: "";
}

static bool is_own_architecture(const char *name)
{
	return streq(name, OWN_ARCHITECTURE) || streq(name, OWN_MACHINE);
}

/* An entry that names its platform beats one that does not. Not every CPU has a later variant's instructions.
 */
static bool is_better(const json_t *entry, const json_t *best)
{
	const json_t *platform = json_object_get(entry, "platform"),
		     *rival = json_object_get(best, "platform");
	if (!platform)
		return !best;
	return streq(field_of(platform, "os"), "linux") &&
	       is_own_architecture(field_of(platform, "architecture")) &&
	       (!rival || strverscmp(field_of(platform, "variant"), field_of(rival, "variant")) < 0);
}

static void list_item(struct buffer *list, const char *item)
{
	if (list->length < MAX_LISTED_BYTES)
		buffer_printf(list, "%s%.64s", list->length ? ", " : "", item);
}

static void list_platform(struct buffer *list, const json_t *platform)
{
	const char *variant = field_of(platform, "variant");
	AUTO_FREE char *name = xprintf("%s/%s%s%s", field_of(platform, "os"),
				       field_of(platform, "architecture"), *variant ? "/" : "", variant);
	list_item(list, name);
}

static int refuse_platforms(const struct buffer *list)
{
	return report_error("the image is for %s, and this machine is linux/" OWN_ARCHITECTURE
			    "; trapbox emulates no other, so use a build for that one",
			    list->data);
}

static const char *tag_of(const json_t *entry)
{
	return json_text(json_object_get(entry, "annotations"), TAG_ANNOTATION) ?: "";
}

int image_index_choose(const json_t *index, const char *tag, struct blob *chosen)
{
	AUTO_BUFFER struct buffer platforms = {0}, tags = {0};
	const json_t *best = NULL, *entry;
	size_t i;
	json_array_foreach(json_object_get(index, "manifests"), i, entry)
	{
		const json_t *platform = json_object_get(entry, "platform");
		if (*tag_of(entry))
			list_item(&tags, tag_of(entry));
		if (tag && !has_tag(entry, tag))
			continue;
		if (!streq(field_of(platform, "os"), "unknown"))
			list_platform(&platforms, platform);
		if (is_better(entry, best))
			best = entry;
	}
	if (best)
		return parse_blob(best, MAX_MANIFEST_BYTES, "manifest", chosen);
	if (platforms.length)
		return refuse_platforms(&platforms);
	return tag ? report_error("there is no tag %s; the tags are: %s", tag,
				  tags.length ? tags.data : "none")
		   : report_error("the image's index lists no image");
}

int image_manifest_parse(const json_t *document, struct image_manifest *manifest)
{
	const json_t *layers = json_object_get(document, "layers"), *layer;
	if (json_object_get(document, "fsLayers"))
		return report_error(
			"the image has Docker's obsolete schema 1; push it again with a newer tool");
	if (!json_is_array(layers) && !json_is_null(layers))
		return report_error("that is not an image: its manifest has no list of layers");
	manifest->layer_count = json_array_size(layers);
	if (manifest->layer_count > MAX_LAYERS)
		return report_error("the image has %zu layers, and the limit is %d", manifest->layer_count,
				    MAX_LAYERS);
	int err = parse_blob(json_object_get(document, "config"), MAX_CONFIG_BYTES, "config",
			     &manifest->config);
	uint64_t total = 0;
	size_t i;
	json_array_foreach(layers, i, layer)
	{
		const char *type = json_text(layer, "mediaType") ?: MEDIA_LAYER;
		if (!err && (!strstr(type, ".tar") || strstr(type, "+encrypted")))
			err = report_error(
				"that is not an image that can run: it has a layer of the type %.100s", type);
		err = err ?: parse_blob(layer, MAX_DOWNLOAD_BYTES, "layer", &manifest->layers[i]);
		total += err ? 0 : manifest->layers[i].size;
	}
	return err || total <= MAX_DOWNLOAD_BYTES
		       ? err
		       : report_error("the image's layers are over the limit of %llu GiB",
				      MAX_DOWNLOAD_BYTES >> 30);
}

json_t *blob_json(const struct blob *descriptor, const char *media_type)
{
	return json_pack("{ss ss+ sI}", "mediaType", media_type, "digest", DIGEST_PREFIX,
			 descriptor->digest.hex, "size", (json_int_t)descriptor->size);
}

void image_manifest_write(const struct image_manifest *manifest, const char *const *layer_types,
			  struct buffer *out)
{
	json_t *layers = json_array();
	for (size_t i = 0; i < manifest->layer_count; i++)
		json_array_append_new(layers, blob_json(&manifest->layers[i], layer_types[i]));
	AUTO_JSON json_t *document = json_pack(
		"{si ss so so}", "schemaVersion", 2, "mediaType", MEDIA_OCI_MANIFEST, "config",
		blob_json(&manifest->config, "application/vnd.oci.image.config.v1+json"), "layers", layers);
	json_write(document, out);
}

const char *layer_media_type(int fd)
{
	char start[5] = "";
	if (pread(fd, start, sizeof(start) - 1, 0) < 0)
		return MEDIA_LAYER;
	return starts_with(start, "\x1f\x8b")           ? MEDIA_LAYER "+gzip"
	       : starts_with(start, "\x28\xb5\x2f\xfd") ? MEDIA_LAYER "+zstd"
							: MEDIA_LAYER;
}

/* Docker also takes one word in place of a list. */
static int parse_words(const json_t *settings, const char *key, struct strings *words)
{
	const json_t *list = json_object_get(settings, key), *word;
	size_t i;
	if (json_is_string(list))
		strings_add(words, json_string_value(list));
	json_array_foreach(list, i, word) if (json_is_string(word))
		strings_add(words, json_string_value(word));
	const bool is_sound = json_is_array(list) ? words->count == json_array_size(list)
						  : !list || json_is_null(list) || words->count;
	return is_sound ? 0 : report_error("the image's %s is not a list of strings", key);
}

static int parse_text(const json_t *settings, const char *key, const char **text)
{
	const json_t *value = json_object_get(settings, key);
	*text = json_string_length(value) ? json_string_value(value) : NULL;
	return !value || json_is_null(value) ||
			       (json_is_string(value) && json_string_length(value) < PATH_MAX)
		       ? 0
		       : report_error("the image's %s is not a string of under %d bytes", key, PATH_MAX);
}

static int check_platform(const json_t *whole)
{
	const char *system = field_of(whole, "os"), *architecture = field_of(whole, "architecture");
	if ((!*system || streq(system, "linux")) && (!*architecture || is_own_architecture(architecture)))
		return 0;
	AUTO_BUFFER struct buffer platform = {0};
	list_platform(&platform, whole);
	refuse_platforms(&platform);
	return -ENOEXEC;
}

int image_config_parse(const struct buffer *bytes, struct image_config *config)
{
	*config = (struct image_config){.whole = json_read(bytes, "the image's config")};
	if (!config->whole)
		return -EINVAL;
	const json_t *root = json_object_get(config->whole, "rootfs"),
		     *ids = json_object_get(root, "diff_ids"),
		     *settings = json_object_get(config->whole, "config");
	if (!json_is_object(root))
		return report_error("that is not an image: its config has no rootfs");
	for (size_t *count = &config->layer_count; *count < json_array_size(ids); ++*count)
		if (*count == MAX_LAYERS ||
		    !digest_parse(json_string_value(json_array_get(ids, *count)), &config->diff_ids[*count]))
			return report_error("the image's config should list at most %d layers, each by its "
					    "SHA-256 digest",
					    MAX_LAYERS);
	int err = check_platform(config->whole) ?: parse_text(settings, "User", &config->user);
	err = err ?: parse_text(settings, "WorkingDir", &config->folder) ?: parse_words(settings, "Env", &config->environment);
	return err ?: parse_words(settings, "Entrypoint", &config->entrypoint) ?: parse_words(settings, "Cmd", &config->command);
}

void image_config_free(struct image_config *config)
{
	json_decref(TAKE(config->whole));
	strings_free(&config->environment);
	strings_free(&config->entrypoint);
	strings_free(&config->command);
}
