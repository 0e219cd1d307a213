#include "vfs/review/binary_patch.h"

#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <zlib.h>

#include "base/files.h"

/* `git apply` reads no patch of this length. */
#define MAX_PATCH_BYTES ((uint64_t)1023 << 20)
#define LINE_BYTES 52
#define BATCH_BYTES ((size_t)1024 * LINE_BYTES)

struct fingerprint {
	char object_name[2 * SHA256_DIGEST_SIZE + 1]; /* zeros where git sees nothing */
	uLong adler; /* deflate sums the bytes too, so a change between the two readings shows */
};

struct output {
	struct patch_sink *sink;
	struct buffer lines;
	uint64_t written;
};

static int take_fingerprint(const struct blob *blob, size_t hash_size, struct fingerprint *print)
{
	const struct nettle_hash *hash = hash_size == SHA256_DIGEST_SIZE ? &nettle_sha256 : &nettle_sha1;
	AUTO_FREE void *context = xalloc(hash->context_size);
	AUTO_FREE uint8_t *chunk = xresize(NULL, BLOB_CHUNK_BYTES, 1);
	struct short_text header = short_printf("blob %ju", (uintmax_t)blob->size);
	*print = (struct fingerprint){.adler = adler32(0, NULL, 0)};
	hash->init(context);
	hash->update(context, strlen(header.text) + 1, (const uint8_t *)header.text);
	for (uint64_t offset = 0; offset < blob->size; offset += BLOB_CHUNK_BYTES) {
		size_t size = MIN(blob->size - offset, BLOB_CHUNK_BYTES);
		int err = blob_read(blob, offset, chunk, size);
		if (err)
			return err;
		hash->update(context, size, chunk);
		print->adler = adler32(print->adler, chunk, size);
	}
	uint8_t digest[SHA256_DIGEST_SIZE] = {0};
	if (blob->mode)
		hash->digest(context, hash->digest_size, digest);
	base16_encode_update(print->object_name, hash->digest_size, digest);
	return 0;
}

/* A letter for the count of bytes, and then five digits for every four of them. */
static void add_line(struct buffer *out, const uint8_t *bytes, size_t size)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
				     "!#$%&()*+-;<=>?@^_`{|}~";
	char line[1 + LINE_BYTES / 4 * 5 + 1];
	size_t length = 0;
	line[length++] = digits[strlen("0123456789") + size - 1];
	for (size_t start = 0; start < size; start += 4, length += 5) {
		uint32_t word = 0;
		for (size_t i = start; i < start + 4; i++)
			word = word << 8 | (i < size ? bytes[i] : 0);
		for (size_t place = 5; place--; word /= 85)
			line[length + place] = digits[word % 85];
	}
	line[length++] = '\n';
	buffer_add(out, line, length);
}

static int flush_lines(struct output *out)
{
	out->written += out->lines.length;
	int err = out->written >= MAX_PATCH_BYTES
			  ? -EFBIG
			  : out->sink->write(out->sink, out->lines.data, out->lines.length);
	buffer_set_length(&out->lines, 0);
	return err;
}

/* Fills `batch` with the next deflated bytes. Gives their count, which is less only at the end. */
static int deflate_batch(z_stream *stream, const struct blob *blob, uint8_t *chunk, uint8_t *batch)
{
	stream->next_out = batch;
	stream->avail_out = BATCH_BYTES;
	for (int state = Z_OK; stream->avail_out && state != Z_STREAM_END;) {
		if (!stream->avail_in) {
			stream->next_in = chunk;
			stream->avail_in = MIN(blob->size - stream->total_in, BLOB_CHUNK_BYTES);
			int err = blob_read(blob, stream->total_in, chunk, stream->avail_in);
			if (err)
				return err;
		}
		state = deflate(stream, stream->avail_in ? Z_NO_FLUSH : Z_FINISH);
		if (state < 0)
			return -EIO;
	}
	return (int)(BATCH_BYTES - stream->avail_out);
}

static int write_literal(struct output *out, const struct blob *blob, const struct fingerprint *print)
{
	AUTO_FREE uint8_t *chunk = xresize(NULL, BLOB_CHUNK_BYTES, 1), *batch = xresize(NULL, BATCH_BYTES, 1);
	CLEANUP(deflateEnd) z_stream stream = {0};
	if (deflateInit(&stream, Z_BEST_SPEED) != Z_OK)
		out_of_memory();
	buffer_printf(&out->lines, "literal %ju\n", (uintmax_t)blob->size);
	for (;;) {
		int size = deflate_batch(&stream, blob, chunk, batch);
		if (size < 0)
			return size;
		for (int start = 0; start < size; start += LINE_BYTES)
			add_line(&out->lines, batch + start, MIN(size - start, LINE_BYTES));
		if ((size_t)size < BATCH_BYTES)
			break;
		int err = flush_lines(out);
		if (err)
			return err;
	}
	buffer_add_text(&out->lines, "\n");
	return stream.adler == print->adler ? 0 : -EAGAIN;
}

int binary_patch_write(struct patch_sink *sink, const char *header, const struct blob *before,
		       const struct blob *after, size_t hash_size)
{
	struct fingerprint old, new;
	int err = take_fingerprint(before, hash_size, &old) ?: take_fingerprint(after, hash_size, &new);
	if (err)
		return err;
	struct output out = {.sink = sink};
	buffer_printf(&out.lines, "%sindex %s..%s", header, old.object_name, new.object_name);
	if (before->mode == after->mode)
		buffer_printf(&out.lines, " %o", after->mode);
	buffer_add_text(&out.lines, "\nGIT binary patch\n");
	/* The second is for `git apply -R`. */
	err = write_literal(&out, after, &new) ?: write_literal(&out, before, &old) ?: flush_lines(&out);
	buffer_free(&out.lines);
	return err;
}
