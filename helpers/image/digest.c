#include "helpers/image/digest.h"

#include <nettle/base16.h>

#define CHUNK_BYTES (256 << 10)

bool digest_parse_hex(const char *text, struct digest *digest)
{
	const size_t length = strspn(text, "0123456789abcdef");
	if (length != sizeof(digest->hex) - 1 || text[length])
		return false;
	memcpy(digest->hex, text, sizeof(digest->hex));
	return true;
}

bool digest_parse(const char *text, struct digest *digest)
{
	return text && starts_with(text, DIGEST_PREFIX) &&
	       digest_parse_hex(text + strlen(DIGEST_PREFIX), digest);
}

struct digest digest_finish(struct sha256_ctx *context)
{
	uint8_t bytes[SHA256_DIGEST_SIZE];
	struct digest digest = {0};
	sha256_digest(context, sizeof(bytes), bytes);
	base16_encode_update(digest.hex, sizeof(bytes), bytes);
	return digest;
}

struct digest digest_of(const void *bytes, size_t size)
{
	struct sha256_ctx context;
	sha256_init(&context);
	sha256_update(&context, size, bytes);
	return digest_finish(&context);
}

int digest_of_file(int fd, struct digest *digest, uint64_t *size)
{
	AUTO_FREE uint8_t *chunk = xalloc(CHUNK_BYTES);
	struct sha256_ctx context;
	sha256_init(&context);
	int count;
	for (*size = 0; (count = or_errno(pread(fd, chunk, CHUNK_BYTES, (off_t)*size))) > 0; *size += count)
		sha256_update(&context, count, chunk);
	*digest = digest_finish(&context);
	return count;
}
