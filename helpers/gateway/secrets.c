#include "helpers/gateway/secrets.h"

#include <openssl/evp.h>

#include "helpers/gateway/bounds.h"

#define BASIC "Basic "

struct inserter {
	const struct ruleset *ruleset;
	const char *host;
	uint16_t port;
	size_t added_bytes;
	struct insertion result;
};

static bool replace_one(struct inserter *inserter, const struct secret *secret, struct buffer *text)
{
	const size_t length = strlen(secret->stand_in);
	AUTO_BUFFER struct buffer old = *text;
	const char *rest = buffer_text(&old), *end = rest + old.length;
	bool is_changed = false;
	*text = (struct buffer){0};
	for (const char *found; (found = memmem(rest, end - rest, secret->stand_in, length));
	     rest = found + length) {
		inserter->added_bytes += strlen(secret->value);
		inserter->result.is_too_large = inserter->added_bytes > MAX_HEAD_BYTES;
		if (inserter->result.is_too_large)
			break;
		buffer_add(text, rest, found - rest);
		buffer_add_text(text, secret->value);
		is_changed = true;
	}
	buffer_add(text, rest, end - rest);
	if (is_changed && !strings_contain(&inserter->result.stand_ins, secret->stand_in))
		strings_add(&inserter->result.stand_ins, secret->stand_in);
	return is_changed;
}

static bool replace_all(struct inserter *inserter, struct buffer *text)
{
	bool is_changed = false;
	for (size_t i = 0; i < inserter->ruleset->secret_count; i++) {
		const struct secret *secret = &inserter->ruleset->secrets[i];
		if (site_matches(&secret->rule.site, inserter->host, inserter->port))
			is_changed |= replace_one(inserter, secret, text);
	}
	return is_changed;
}

static bool decode_base64(const char *text, struct buffer *out)
{
	const size_t digits = strcspn(text, "=");
	AUTO_FREE char *padded = xprintf("%.*s%.*s", (int)digits, text, (int)(-digits % 4), "===");
	const int length = (int)strlen(padded);
	if (EVP_DecodeBlock((uint8_t *)buffer_reserve(out, length), (const uint8_t *)padded, length) !=
	    length / 4 * 3)
		return false;
	buffer_set_length(out, digits * 3 / 4);
	return true;
}

/* Returns the field's new value, or NULL. */
static char *with_secrets(struct inserter *inserter, const char *value)
{
	AUTO_BUFFER struct buffer text = {0};
	buffer_add_text(&text, value);
	if (replace_all(inserter, &text))
		return buffer_take(&text);
	if (strncasecmp(value, BASIC, strlen(BASIC)) != 0)
		return NULL;
	const char *old = value + strlen(BASIC) + strspn(value + strlen(BASIC), " ");
	buffer_set_length(&text, 0);
	if (!decode_base64(old, &text) || !replace_all(inserter, &text))
		return NULL;
	AUTO_FREE char *credentials = base64_of(text.data, text.length);
	scrubber_add(inserter->result.scrubber, credentials, old);
	return xprintf("%.*s%s", (int)(old - value), value, credentials);
}

/* These were judged as they stand. */
static bool steers_request(const struct field *field)
{
	return *field->name == ':' || field_is(field, "host") || field_is(field, "content-length");
}

/* A server may echo on one port what it was sent on another. */
static bool add_stage(struct inserter *inserter)
{
	bool has_stage = false;
	for (size_t i = 0; i < inserter->ruleset->secret_count; i++) {
		const struct secret *secret = &inserter->ruleset->secrets[i];
		if (!site_matches(&secret->rule.site, inserter->host, secret->rule.site.port))
			continue;
		if (!has_stage)
			inserter->result.scrubber = scrubber_new(inserter->result.scrubber);
		has_stage = true;
		scrubber_add_secret(inserter->result.scrubber, secret->value, secret->stand_in);
	}
	return has_stage;
}

struct insertion secrets_insert(const struct ruleset *ruleset, const char *host, uint16_t port,
				bool is_verified, struct head *request)
{
	struct inserter inserter = {.ruleset = ruleset, .host = host, .port = port};
	for (; inserter.ruleset; inserter.ruleset = inserter.ruleset->parent) {
		if (!add_stage(&inserter) || !is_verified)
			continue;
		FOR_EACH_FIELD(field, request) {
			char *value = steers_request(field) ? NULL : with_secrets(&inserter, field->value);
			if (!value)
				continue;
			free(field->value);
			field->value = value;
			field->holds_secret = true;
		}
	}
	return inserter.result;
}

bool secrets_include(const struct ruleset *ruleset, const char *host, uint16_t port, const char *stand_in)
{
	for (; ruleset; ruleset = ruleset->parent)
		for (size_t i = 0; i < ruleset->secret_count; i++)
			if (streq(ruleset->secrets[i].stand_in, stand_in) &&
			    site_matches(&ruleset->secrets[i].rule.site, host, port))
				return true;
	return false;
}
