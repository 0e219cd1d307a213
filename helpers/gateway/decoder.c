#include "helpers/gateway/decoder.h"

#include <zlib.h>
#include <zstd.h>

#include "helpers/gateway/bounds.h"

#define ZLIB_OR_GZIP (MAX_WBITS + 32)

struct decoder {
	ZSTD_DCtx *zstd;
	z_stream zlib;
	bool zlib_has_started, may_be_bare;
	struct buffer input;
	bool has_more, is_in_frame;
};

struct decoder *decoder_new(const char *coding)
{
	const bool is_zstd = strcasecmp(coding, "zstd") == 0, is_deflate = strcasecmp(coding, "deflate") == 0;
	if (!is_zstd && !is_deflate && strcasecmp(coding, "gzip") != 0 && strcasecmp(coding, "x-gzip") != 0)
		return NULL;
	struct decoder *decoder = NEW(struct decoder);
	decoder->may_be_bare = is_deflate;
	if (!is_zstd)
		return decoder;
	decoder->zstd = ZSTD_createDCtx();
	if (!decoder->zstd)
		out_of_memory();
	ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, MAX_ZSTD_WINDOW_LOG);
	return decoder;
}

void decoder_free(struct decoder *decoder)
{
	if (!decoder)
		return;
	if (decoder->zlib_has_started)
		inflateEnd(&decoder->zlib);
	ZSTD_freeDCtx(decoder->zstd);
	buffer_free(&decoder->input);
	free(decoder);
}

void decoder_add(struct decoder *decoder, const char *data, size_t size)
{
	buffer_add(&decoder->input, data, size);
}

bool decoder_is_busy(const struct decoder *decoder)
{
	return decoder->input.length || decoder->has_more;
}

bool decoder_is_complete(const struct decoder *decoder)
{
	return !decoder->is_in_frame;
}

static bool run_zstd(struct decoder *decoder, ZSTD_inBuffer *in, ZSTD_outBuffer *out)
{
	const size_t result = ZSTD_decompressStream(decoder->zstd, out, in);
	decoder->is_in_frame = result != 0;
	return !ZSTD_isError(result);
}

static bool run_zlib(struct decoder *decoder, ZSTD_inBuffer *in, ZSTD_outBuffer *out)
{
	z_stream *zlib = &decoder->zlib;
	if (!decoder->zlib_has_started) {
		/* Some servers send "deflate" without its wrapping. */
		const bool is_bare = decoder->may_be_bare && (*(const uint8_t *)in->src & 0xf) != Z_DEFLATED;
		if (inflateInit2(zlib, is_bare ? -MAX_WBITS : ZLIB_OR_GZIP) != Z_OK)
			out_of_memory();
		decoder->zlib_has_started = true;
	}
	zlib->next_in = (Bytef *)in->src;
	zlib->avail_in = in->size;
	zlib->next_out = out->dst;
	zlib->avail_out = out->size;
	const int result = inflate(zlib, Z_SYNC_FLUSH);
	in->pos = in->size - zlib->avail_in;
	out->pos = out->size - zlib->avail_out;
	decoder->is_in_frame = result != Z_STREAM_END;
	/* Another member may follow. */
	if (result == Z_STREAM_END)
		return inflateReset(zlib) == Z_OK;
	return result == Z_OK || result == Z_BUF_ERROR;
}

bool decoder_take(struct decoder *decoder, struct buffer *out)
{
	ZSTD_inBuffer from = {buffer_text(&decoder->input), decoder->input.length, 0};
	ZSTD_outBuffer to = {buffer_reserve(out, BATCH_BYTES), BATCH_BYTES, 0};
	const bool is_good = decoder->zstd ? run_zstd(decoder, &from, &to) : run_zlib(decoder, &from, &to);
	buffer_drop_front(&decoder->input, from.pos);
	buffer_set_length(out, out->length + to.pos);
	decoder->has_more = decoder->is_in_frame && to.pos == to.size;
	return is_good;
}
