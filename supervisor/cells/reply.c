#include "supervisor/cells/reply.h"

#include <ctype.h>

#define DISPLAY_BYTES (128 << 10)
/* 2^20 characters. */
#define MAX_VALUE_TEXT_BYTES (4 << 20)
/* What a form counts for beside its data, so that their number is bounded too. */
#define FORM_BYTES 256
/* With the denials, all three are well within a frame. */
#define MAX_NAME_BYTES 200
#define MAX_ERROR_TEXT_BYTES (256 << 10)

static const char *signature_of(const char *type)
{
	return streq(type, "image/png")         ? "\x89PNG\r\n\x1a\n"
	       : streq(type, "image/jpeg")      ? "\xff\xd8\xff"
	       : streq(type, "application/pdf") ? "%PDF-"
						: "";
}

static void send_part(struct reply *reply, struct control_call *call, bool ends)
{
	if (!*reply->unsent_type || reply->result.is_dropped)
		return;
	call_send(call,
		  RESPONSE(DISPLAY, display,
			   MESSAGE(Display, display, .begins = !reply->result.has_been_sent, .ends = ends,
				   .is_value = reply->result.is_value, .type = reply->unsent_type,
				   .data = {reply->unsent.length, (uint8_t *)reply->unsent.data})));
	reply->result.has_been_sent = true;
	buffer_set_length(&reply->unsent, 0);
}

/* One that was open has been interrupted. */
static const char *begin_result(struct reply *reply, bool is_value)
{
	if (is_value && reply->has_value)
		return "it gave the cell two values";
	reply->has_value |= is_value;
	const bool is_too_many = !is_value && reply->results == MAX_RESULTS;
	reply->results += !is_value && !is_too_many;
	reply->result =
		(typeof(reply->result)){.is_open = true, .is_value = is_value, .is_dropped = is_too_many};
	reply->form.left = 0;
	*reply->unsent_type = '\0';
	buffer_free(&reply->unsent);
	return NULL;
}

static bool read_form(struct reply *reply, const struct piece *packet)
{
	AUTO_FREE char *text = xstrndup(packet->data, packet->size);
	char *type;
	reply->form.size = reply->form.left = strtoull(text, &type, 10);
	if (!isdigit((unsigned char)*text) || *type++ != ' ' || !*type || strlen(type) > MAX_TYPE_BYTES)
		return false;
	for (const char *each = type; *each; each++)
		if (*each < ' ' || *each > '~')
			return false;
	memcpy(reply->form.type, type, strlen(type) + 1);
	return true;
}

static bool make_room_for_form(struct reply *reply)
{
	const uint64_t size = reply->form.size;
	if (reply->result.is_value && !reply->has_value_text && streq(reply->form.type, "text/plain")) {
		reply->has_value_text = true;
		return size <= MAX_VALUE_TEXT_BYTES;
	}
	if (size > MAX_RESULT_BYTES || reply->result_bytes + size + FORM_BYTES > MAX_RESULT_BYTES)
		return false;
	reply->result_bytes += size + FORM_BYTES;
	return true;
}

static void add_to_form(struct reply *reply, struct control_call *call, const char *data, size_t size)
{
	const bool is_first = reply->form.left == reply->form.size;
	const char *signature = is_first ? signature_of(reply->form.type) : "";
	reply->form.left -= size;
	reply->form.is_dropped |= size < strlen(signature) || memcmp(data, signature, strlen(signature)) != 0;
	if (reply->form.is_dropped || reply->result.is_dropped) {
		reply->truncated = true;
		return;
	}
	if (is_first || reply->unsent.length >= DISPLAY_BYTES)
		send_part(reply, call, false);
	memcpy(reply->unsent_type, reply->form.type, sizeof(reply->unsent_type));
	buffer_add(&reply->unsent, data, size);
}

static const char *take_part_of_result(struct reply *reply, struct control_call *call,
				       const struct piece *packet)
{
	if (!reply->result.is_open)
		return "it sent part of a result that it had not begun";
	reply->result.is_dropped |= !call;
	if (packet->kind == PACKET_DATA) {
		if (!packet->size || packet->size > reply->form.left)
			return "it sent more of a result than it had announced";
		add_to_form(reply, call, packet->data, packet->size);
	} else if (reply->form.left) {
		return "it sent less of a result than it had announced";
	} else if (packet->kind == PACKET_RESULT_END) {
		reply->truncated |= reply->result.is_dropped;
		send_part(reply, call, true);
		reply->result.is_open = false;
	} else if (!read_form(reply, packet)) {
		return "it sent a malformed media type";
	} else {
		reply->form.is_dropped = !make_room_for_form(reply);
		if (!reply->form.size)
			add_to_form(reply, call, "", 0);
	}
	return NULL;
}

static const char *add_to_error(struct reply *reply, struct buffer *text, const struct piece *packet,
				size_t most)
{
	const size_t size = MIN(packet->size, most - text->length);
	buffer_add(text, packet->data, size);
	reply->truncated |= size < packet->size;
	reply->has_error = true;
	return NULL;
}

const char *reply_take(struct reply *reply, struct control_call *call, const struct piece *packet)
{
	switch (packet->kind) {
	case PACKET_RESULT:
		return begin_result(reply, packet->size);
	case PACKET_FORM:
	case PACKET_DATA:
	case PACKET_RESULT_END:
		return take_part_of_result(reply, call, packet);
	case PACKET_CUT:
		reply->truncated = true;
		return NULL;
	case PACKET_ERROR_NAME:
		return add_to_error(reply, &reply->error_name, packet, MAX_NAME_BYTES);
	case PACKET_ERROR_VALUE:
		return add_to_error(reply, &reply->error_value, packet, MAX_ERROR_TEXT_BYTES);
	case PACKET_TRACEBACK:
		return add_to_error(reply, &reply->traceback, packet, MAX_ERROR_TEXT_BYTES);
	default:
		return "it sent a malformed packet";
	}
}

void reply_free(struct reply *reply)
{
	buffer_free(&reply->error_name);
	buffer_free(&reply->error_value);
	buffer_free(&reply->traceback);
	buffer_free(&reply->unsent);
}
