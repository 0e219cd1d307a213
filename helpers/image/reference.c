#include "helpers/image/reference.h"

#include <ctype.h>

#include "base/fetching.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz0123456789"
#define EITHER_CASE LOWER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define MAX_NAME_LENGTH 255
#define FOR_A_FILE "For a file, write oci:DIR, oci-archive:FILE or docker-archive:FILE"
#define OFFICIAL "library/"

static const char *const prefixes[] = {
	[IN_OCI_LAYOUT] = "oci:", [IN_OCI_ARCHIVE] = "oci-archive:", [IN_DOCKER_ARCHIVE] = "docker-archive:"};

static enum image_transport transport_of(const char *text)
{
	for (enum image_transport each = IN_OCI_LAYOUT; each <= IN_DOCKER_ARCHIVE; each++)
		if (starts_with(text, prefixes[each]))
			return each;
	return IN_REGISTRY;
}

const char *image_reference_path(const char *text)
{
	return transport_of(text) ? strchr(text, ':') + 1 : NULL;
}

static bool has_only(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

/* A path may have colons too, so it is the longest start that exists. */
static const char *parse_path(const char *text, struct image_reference *reference)
{
	const char *start = image_reference_path(text);
	char *path = reference->place = xstrdup(start), *colon;
	while (access(path, F_OK) && (colon = strrchr(path, ':')))
		*colon = '\0';
	reference->name = xstrdup(text);
	reference->tag = start[strlen(path)] ? xstrdup(start + strlen(path) + 1) : NULL;
	return *path ? NULL : "the path is empty";
}

static bool is_repository(const char *text)
{
	for (const char *part = text, *end;; part = end + 1) {
		end = strchrnul(part, '/');
		if (!isalnum((uint8_t)*part) || !isalnum((uint8_t)end[-1]))
			return false;
		if (!*end)
			return has_only(text, LOWER_CASE "._-/") && strlen(text) <= MAX_NAME_LENGTH;
	}
}

/* As Docker has it, the first part is a host only if it could be nothing else. */
static const char *parse_name(char *text, struct image_reference *reference)
{
	char *slash = strchr(text, '/'), *tag = strchr(strrchr(text, '/') ?: text, ':');
	if (tag)
		*tag++ = '\0';
	const bool has_host =
		slash && (strcspn(text, ".:") < (size_t)(slash - text) || starts_with(text, "localhost/"));
	if (has_host)
		*slash = '\0';
	const char *path = has_host ? slash + 1 : text;
	if (has_host &&
	    (*text == '.' || !has_only(text, EITHER_CASE ".-:[]") || strlen(text) > MAX_NAME_LENGTH))
		return "the registry should be HOST or HOST:PORT. " FOR_A_FILE;
	if (!is_repository(path))
		return "a name has only lower-case letters and digits, with . _ - or / between "
		       "them. " FOR_A_FILE;
	if (tag && (!has_only(tag, EITHER_CASE "._-") || strchr(".-", *tag) || strlen(tag) > MAX_TAG_LENGTH))
		return "a tag has at most 128 letters, digits, dots, dashes and underscores";
	for (char *letter = text; has_host && *letter; letter++)
		*letter = (char)tolower((uint8_t)*letter);
	const bool is_hub = !has_host || streq(text, "docker.io") || streq(text, "index.docker.io") ||
			    streq(text, DOCKER_HUB);
	if (is_hub && starts_with(path, OFFICIAL) && !strchr(path + strlen(OFFICIAL), '/'))
		path += strlen(OFFICIAL);
	reference->place = xstrdup(is_hub ? DOCKER_HUB : text);
	reference->repository = xprintf("%s%s", is_hub && !strchr(path, '/') ? OFFICIAL : "", path);
	reference->tag = tag || !*reference->digest.hex ? xstrdup(tag ?: "latest") : NULL;
	const char *host = !is_hub ? text
			   : strchr(path, '/') && (strcspn(path, ".") < strcspn(path, "/") ||
						   starts_with(path, "localhost/"))
				   ? "docker.io"
				   : "";
	reference->name = xprintf("%s%s%s%s%s", host, *host ? "/" : "", path, reference->tag ? ":" : "",
				  reference->tag ?: "");
	return NULL;
}

const char *image_reference_parse(const char *text, struct image_reference *reference)
{
	*reference = (struct image_reference){.transport = transport_of(text)};
	if (digest_parse(text, &reference->digest)) {
		reference->transport = IN_CACHE_ONLY;
		reference->name = xstrdup("");
		return NULL;
	}
	AUTO_FREE char *rest = xstrdup(text + (starts_with(text, "docker://") ? strlen("docker://") : 0));
	char *at = strrchr(rest, '@');
	if (at && digest_parse(at + 1, &reference->digest))
		*at = '\0';
	else if (at && !reference->transport)
		return "a digest is sha256: and 64 hexadecimal digits";
	if (!reference->transport && strstr(rest, "://"))
		return "write HOST/NAME, with no https://";
	return reference->transport ? parse_path(rest, reference) : parse_name(rest, reference);
}

void image_reference_free(struct image_reference *reference)
{
	free(reference->name);
	free(reference->place);
	free(reference->repository);
	free(reference->tag);
}

char *image_reference_spell(const struct image_reference *reference, const struct digest *digest)
{
	return *digest->hex ? xprintf("%s%s" DIGEST_PREFIX "%s", reference->name, *reference->name ? "@" : "",
				      digest->hex)
			    : xstrdup(reference->name);
}
