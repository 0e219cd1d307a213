#include "vfs/git/hash.h"

#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>

#include "base/files.h"

static struct git_id hash_parts(size_t hash_size, const void *head, size_t head_size, const void *data,
				size_t size)
{
	const struct nettle_hash *hash = hash_size == SHA1_DIGEST_SIZE ? &nettle_sha1 : &nettle_sha256;
	union {
		struct sha1_ctx sha1;
		struct sha256_ctx sha256;
	} context;
	struct git_id id = {0};
	hash->init(&context);
	hash->update(&context, head_size, head);
	hash->update(&context, size, data);
	hash->digest(&context, hash_size, id.bytes);
	return id;
}

struct git_id git_hash(size_t hash_size, const void *data, size_t size)
{
	return hash_parts(hash_size, "", 0, data, size);
}

struct git_id git_hash_of_blob(size_t hash_size, const struct buffer *contents)
{
	const struct short_text head = short_printf("blob %zu", contents->length);
	return hash_parts(hash_size, head.text, strlen(head.text) + 1, buffer_text(contents),
			  contents->length);
}

bool git_id_parse(const char *text, size_t hash_size, struct git_id *id)
{
	static const char digits[] = "0123456789abcdef";
	*id = (struct git_id){0};
	if (strspn(text, digits) != 2 * hash_size)
		return false;
	for (size_t i = 0; i < 2 * hash_size; i++)
		id->bytes[i / 2] = id->bytes[i / 2] << 4 | (strchr(digits, text[i]) - digits);
	return true;
}

void git_id_print(const unsigned char *id, size_t hash_size, struct buffer *out)
{
	for (size_t i = 0; i < hash_size; i++)
		buffer_printf(out, "%02x", id[i]);
}
