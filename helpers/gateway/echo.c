#include "helpers/gateway/echo.h"

void echo_free(struct echo *echo)
{
	scrubber_free(echo->scrubber);
	decoder_free(echo->decoder);
	frames_free(&echo->frames);
}

void echo_prepare_request(const struct echo *echo, struct head *request)
{
	if (!echo->scrubber)
		return;
	head_set(request, "accept-encoding", "identity");
	head_remove(request, "sec-websocket-extensions");
	if (head_get(request, "grpc-accept-encoding"))
		head_set(request, "grpc-accept-encoding", "identity");
}

void echo_scrub_text(const struct echo *echo, char **text)
{
	if (!echo->scrubber)
		return;
	const size_t length = strlen(*text);
	struct buffer bytes = {*text, length, length + 1};
	scrub_whole(echo->scrubber, &bytes);
	*text = buffer_take(&bytes);
}

void echo_scrub_head(const struct echo *echo, struct head *head)
{
	FOR_EACH_FIELD(field, head) {
		echo_scrub_text(echo, &field->name);
		echo_scrub_text(echo, &field->value);
	}
}

static bool is_grpc(const struct head *response)
{
	const char *type = head_get(response, "content-type");
	return type && (streq(type, "application/grpc") || starts_with(type, "application/grpc+"));
}

const char *echo_start_body(struct echo *echo, struct head *response)
{
	if (!echo->scrubber)
		return NULL;
	const char *coding = head_get(response, "content-encoding");
	if (head_count(response, "content-encoding") > 1)
		return "the response has more than one Content-Encoding";
	if (coding && *coding && strcasecmp(coding, "identity") != 0) {
		echo->decoder = decoder_new(coding);
		if (!echo->decoder || head_get(response, "content-range"))
			return "the response is compressed in a way that cannot be searched for secrets";
		head_remove(response, "content-encoding");
	}
	echo->is_stream = !is_grpc(response) && !head_get(response, "content-length");
	if (is_grpc(response)) {
		echo->framing = ECHO_GRPC;
		scrubber_keep_length(echo->scrubber);
	}
	if (echo->decoder || !scrubber_keeps_length(echo->scrubber))
		head_remove(response, "content-length");
	return NULL;
}

void echo_start_websocket(struct echo *echo)
{
	echo->framing = ECHO_WEBSOCKET;
	scrubber_keep_length(echo->scrubber);
}

static bool add_decoded(struct echo *echo, const char *data, size_t size, struct buffer *out)
{
	echo->is_released = false;
	if (!echo->scrubber)
		buffer_add(out, data, size);
	else if (echo->framing == ECHO_WEBSOCKET)
		return frames_scrub_websocket(&echo->frames, echo->scrubber, data, size, out);
	else if (echo->framing == ECHO_GRPC)
		return frames_scrub_grpc(&echo->frames, echo->scrubber, data, size, out);
	else
		scrub(echo->scrubber, data, size, SCRUB_MIDWAY, out);
	return true;
}

bool echo_add(struct echo *echo, const char *data, size_t size, struct buffer *out)
{
	if (!echo->decoder)
		return add_decoded(echo, data, size, out);
	decoder_add(echo->decoder, data, size);
	return true;
}

bool echo_is_busy(const struct echo *echo)
{
	return echo->decoder && decoder_is_busy(echo->decoder);
}

bool echo_drain(struct echo *echo, struct buffer *out)
{
	AUTO_BUFFER struct buffer decoded = {0};
	return decoder_take(echo->decoder, &decoded) && add_decoded(echo, decoded.data, decoded.length, out);
}

bool echo_end(struct echo *echo, struct buffer *out)
{
	if (echo->decoder && !decoder_is_complete(echo->decoder))
		return false;
	if (echo->scrubber)
		scrub(echo->scrubber, NULL, 0, SCRUB_AT_END, out);
	return true;
}

bool echo_awaits_pause(const struct echo *echo)
{
	return echo->is_stream && !echo->is_released && !echo_is_busy(echo) &&
	       scrubber_is_holding(echo->scrubber);
}

void echo_release(struct echo *echo, struct buffer *out)
{
	echo->is_released = true;
	scrub(echo->scrubber, NULL, 0, SCRUB_AT_PAUSE, out);
}
