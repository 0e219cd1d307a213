/* The input is an image's name, a URL, an index, a manifest and a config. */
#include "helpers/image/manifest.h"
#include "base/message.h"
#include "helpers/fetch/url.h"
#include "helpers/image/reference.h"
#include "tests/fuzz/fuzz.h"

static void read_name(const char *text)
{
	AUTO_REFERENCE struct image_reference reference, again = {0};
	if (image_reference_parse(text, &reference) || reference.transport != IN_REGISTRY)
		return;
	AUTO_FREE char *spelled = image_reference_spell(&reference, &reference.digest);
	REQUIRE(!image_reference_parse(spelled, &again));
	REQUIRE(again.transport != IN_REGISTRY ||
		(streq(reference.place, again.place) && streq(reference.repository, again.repository)));
	REQUIRE(!strpbrk(reference.repository, "?#% \r\n") && !strstr(reference.repository, "/../"));
}

static void read_url(const char *text)
{
	AUTO_URL struct url base, url;
	REQUIRE(url_parse("https://registry.test/v2/name?query", NULL, &base));
	if (url_parse(text, &base, &url))
		REQUIRE(*url.target == '/' && !strpbrk(url.target, " \r\n") &&
			!strpbrk(url.authority, " \r\n@") && url_may_follow(&base, &url) == !url.is_plain);
}

static void read_manifest(const json_t *document)
{
	static struct image_manifest manifest, again;
	const char *types[MAX_LAYERS];
	if (image_manifest_parse(document, &manifest))
		return;
	REQUIRE(manifest.layer_count <= MAX_LAYERS && manifest.config.size <= MAX_CONFIG_BYTES);
	for (size_t i = 0; i < manifest.layer_count; i++)
		types[i] = layer_media_type(-1);
	AUTO_BUFFER struct buffer bytes = {0};
	image_manifest_write(&manifest, types, &bytes);
	AUTO_JSON json_t *written = json_read(&bytes, "");
	REQUIRE(written && image_manifest_parse(written, &again) == 0 &&
		again.layer_count == manifest.layer_count);
	for (size_t i = 0; i < manifest.layer_count; i++)
		REQUIRE(digest_parse_hex(again.layers[i].digest.hex, &(struct digest){0}) &&
			streq(again.layers[i].digest.hex, manifest.layers[i].digest.hex));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_STRINGS struct strings said = {0};
	MESSAGES_TO(&said);
	AUTO_BUFFER struct buffer bytes = input_as_buffer(data, size);
	read_name(bytes.data);
	read_url(bytes.data);
	AUTO_JSON json_t *document = json_read(&bytes, "");
	if (!document)
		return 0;
	struct blob chosen;
	if (image_index_choose(document, size % 2 ? "latest" : NULL, &chosen) == 0)
		REQUIRE(chosen.size <= MAX_MANIFEST_BYTES &&
			digest_parse_hex(chosen.digest.hex, &(struct digest){0}));
	read_manifest(document);
	CLEANUP(image_config_free) struct image_config config;
	if (image_config_parse(&bytes, &config) == 0)
		REQUIRE(config.layer_count <= MAX_LAYERS && strlen(config.folder ?: "") < PATH_MAX);
	return 0;
}
