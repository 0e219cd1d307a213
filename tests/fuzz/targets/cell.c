/* The input is what an interpreter writes, with "\x1em" for the marker. Its first byte is the size of each
 * read. */
#include "supervisor/cells/reply.h"
#include "tests/fuzz/fuzz.h"

#define MARKER "\x1em"

static struct control_server server;

/* False once the interpreter would be killed. */
static bool take_pieces(struct buffer *unread, struct reply *reply, struct control_call *call,
			struct buffer *printed)
{
	while (unread->length) {
		AUTO_BUFFER struct buffer exact = input_as_buffer((uint8_t *)unread->data, unread->length);
		const struct piece piece = piece_at(exact.data, exact.length, MARKER);
		if (piece.is == PIECE_INCOMPLETE)
			break;
		if (piece.is == PIECE_MALFORMED ||
		    (piece.is == PIECE_PACKET && reply_take(reply, call, &piece)))
			return false;
		if (piece.is == PIECE_PRINTED)
			buffer_add(printed, piece.data, piece.size);
		buffer_drop_front(unread, piece.data + piece.size - exact.data);
	}
	return true;
}

static void check_displays(struct connection *link, struct buffer *told)
{
	for (Trapbox__Response *each; (each = link_take_response(link)); message_free(&each)) {
		REQUIRE(each->body_case == TRAPBOX__RESPONSE__BODY_DISPLAY);
		const Trapbox__Display *display = each->display;
		REQUIRE(*display->type && strlen(display->type) <= MAX_TYPE_BYTES);
		for (const char *at = display->type; *at; at++)
			REQUIRE(*at >= ' ' && *at <= '~');
		if (display->begins && streq(display->type, "image/png"))
			REQUIRE(display->data.len >= 8 && memcmp(display->data.data, "\x89PNG", 4) == 0);
		message_pack(told, &each->base);
	}
}

/* All that a client would be told. */
static struct buffer read_in_steps(const uint8_t *data, size_t size, size_t step)
{
	struct connection link = {.server = &server};
	struct control_call call = {.connection = &link};
	CLEANUP(reply_free) struct reply reply = {0};
	AUTO_BUFFER struct buffer unread = {0};
	struct buffer told = {0};
	bool goes_on = true;
	for (size_t at = 0; goes_on && at < size; at += step) {
		buffer_add(&unread, data + at, MIN(step, size - at));
		goes_on = take_pieces(&unread, &reply, &call, &told);
	}
	check_displays(&link, &told);
	buffer_printf(&told, "%d %d %s", goes_on, reply.truncated, buffer_text(&reply.traceback));
	return told;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	AUTO_BUFFER struct buffer whole = read_in_steps(data + 1, size - 1, size);
	AUTO_BUFFER struct buffer cut = read_in_steps(data + 1, size - 1, *data + 1);
	REQUIRE(whole.length == cut.length && memcmp(whole.data, cut.data, cut.length) == 0);
	return 0;
}
