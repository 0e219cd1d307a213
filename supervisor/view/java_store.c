#include "supervisor/view/java_store.h"

#include <endian.h>
#include <nettle/base64.h>
#include <nettle/sha1.h>

#include "base/files.h"

#define MAGIC_AND_VERSION "\xfe\xed\xfe\xed\0\0\0\2"
#define COUNT_OFFSET (sizeof(MAGIC_AND_VERSION) - 1)
#define HEADER_BYTES (COUNT_OFFSET + sizeof(uint32_t))
#define TRUSTED_CERTIFICATE 2
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
/* The customary password in UTF-16, and the format's own salt. */
#define DIGEST_START "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"

bool java_store_is_known(const struct buffer *store)
{
	return store->length >= HEADER_BYTES + SHA1_DIGEST_SIZE &&
	       memcmp(store->data, MAGIC_AND_VERSION, COUNT_OFFSET) == 0;
}

static void add_number(struct buffer *out, uint64_t number, size_t width)
{
	const uint64_t bytes = htobe64(number);
	buffer_add(out, (const char *)&bytes + sizeof(bytes) - width, width);
}

static void add_string(struct buffer *out, const char *text)
{
	add_number(out, strlen(text), sizeof(uint16_t));
	buffer_add_text(out, text);
}

static bool add_entry(struct buffer *out, uint32_t number, const char *base64)
{
	const size_t length = strcspn(base64, "-");
	AUTO_FREE uint8_t *der = xalloc(BASE64_DECODE_LENGTH(length) + 1);
	size_t size = 0;
	struct base64_decode_ctx decoding;
	base64_decode_init(&decoding);
	if (!base64_decode_update(&decoding, &size, der, length, base64) || !base64_decode_final(&decoding))
		return false;
	add_number(out, TRUSTED_CERTIFICATE, sizeof(uint32_t));
	add_string(out, short_printf("trapbox-%u", number).text);
	add_number(out, 0, sizeof(uint64_t)); /* when it was added */
	add_string(out, "X.509");
	add_number(out, size, sizeof(uint32_t));
	buffer_add(out, der, size);
	return true;
}

void java_store_write(struct buffer *out, const struct buffer *store, const char *pem)
{
	if (store)
		buffer_add(out, store->data, store->length - SHA1_DIGEST_SIZE);
	else
		buffer_add(out, MAGIC_AND_VERSION "\0\0\0\0", HEADER_BYTES);
	uint32_t count;
	memcpy(&count, out->data + COUNT_OFFSET, sizeof(count));
	count = be32toh(count);
	for (const char *at = pem; (at = strstr(at, PEM_BEGIN));) {
		at += strlen(PEM_BEGIN);
		count += add_entry(out, count, at);
	}
	count = htobe32(count);
	memcpy(out->data + COUNT_OFFSET, &count, sizeof(count));

	uint8_t digest[SHA1_DIGEST_SIZE];
	struct sha1_ctx hash;
	sha1_init(&hash);
	sha1_update(&hash, sizeof(DIGEST_START) - 1, (const uint8_t *)DIGEST_START);
	sha1_update(&hash, out->length, (const uint8_t *)out->data);
	sha1_digest(&hash, sizeof(digest), digest);
	buffer_add(out, digest, sizeof(digest));
}
