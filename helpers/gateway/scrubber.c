#include "helpers/gateway/scrubber.h"

#include <ctype.h>
#include <openssl/evp.h>

#define GRAM_BYTES 4
#define GRAM_HASH_BITS 14
#define MAX_SAMPLED_BYTES 48
#define TOKEN_MARKS "-._~+/=%\\"
/* The longest tail is a multiple of this, so that it tells little of a secret's form. */
#define TAIL_STEP 64
#define PADDING '_'

struct needle {
	char *from, *to;
	size_t length;
};

struct scrubber {
	struct needle *needles; /* the longest first */
	size_t count;
	/* Of each needle, this many first bytes have their runs of GRAM_BYTES in `grams`. */
	size_t sampled;
	uint8_t grams[(1 << GRAM_HASH_BITS) / 8];
	bool has_odd_byte; /* that tokens do not have */
	struct buffer held;
	struct scrubber *inner;
};

struct scrubber *scrubber_new(struct scrubber *inner)
{
	struct scrubber *scrubber = NEW(struct scrubber);
	scrubber->inner = inner;
	scrubber->sampled = MAX_SAMPLED_BYTES;
	return scrubber;
}

void scrubber_free(struct scrubber *scrubber)
{
	for (struct scrubber *inner; scrubber; scrubber = inner) {
		inner = scrubber->inner;
		for (size_t i = 0; i < scrubber->count; i++) {
			free(scrubber->needles[i].from);
			free(scrubber->needles[i].to);
		}
		free(scrubber->needles);
		buffer_free(&scrubber->held);
		free(scrubber);
	}
}

static uint32_t gram_hash(const char *bytes)
{
	uint32_t gram;
	memcpy(&gram, bytes, sizeof(gram));
	return gram * 0x9e3779b1U >> (32 - GRAM_HASH_BITS);
}

static bool is_token_byte(char byte)
{
	return isalnum((uint8_t)byte) || (byte && strchr(TOKEN_MARKS, byte));
}

void scrubber_add(struct scrubber *scrubber, const char *from, const char *to)
{
	for (size_t i = 0; i < scrubber->count; i++)
		if (streq(scrubber->needles[i].from, from))
			return;
	const struct needle needle = {xstrdup(from), xstrdup(to), strlen(from)};
	APPEND(scrubber->needles, scrubber->count) = needle;
	for (size_t i = scrubber->count - 1; i && scrubber->needles[i - 1].length < needle.length; i--) {
		scrubber->needles[i] = scrubber->needles[i - 1];
		scrubber->needles[i - 1] = needle;
	}
	for (const char *at = from; *at; at++)
		scrubber->has_odd_byte |= !is_token_byte(*at);
	scrubber->sampled = MIN(scrubber->sampled, needle.length);
	for (size_t i = 0; i + GRAM_BYTES <= scrubber->sampled; i++) {
		const uint32_t hash = gram_hash(from + i);
		scrubber->grams[hash / 8] |= 1 << hash % 8;
	}
}

static char *fitted(const char *text, size_t length)
{
	char *result = xalloc(length + 1);
	memset(result, PADDING, length);
	memcpy(result, text, strnlen(text, length));
	return result;
}

static void add_fitted(struct scrubber *scrubber, const char *from, const char *to)
{
	AUTO_FREE char *same_length = fitted(to, strlen(from));
	scrubber_add(scrubber, from, same_length);
}

char *base64_of(const char *data, size_t size)
{
	char *text = xalloc((size + 2) / 3 * 4 + 1);
	EVP_EncodeBlock((uint8_t *)text, (const uint8_t *)data, (int)size);
	return text;
}

/* The characters that depend on the text alone, when `offset` bytes of a group of three come before it. */
static char *base64_core(const char *text, size_t offset)
{
	AUTO_FREE char *shifted = xprintf("%*s%s", (int)offset, "", text);
	AUTO_FREE char *encoded = base64_of(shifted, strlen(shifted));
	const size_t first = (offset * 8 + 5) / 6, end = strlen(shifted) * 8 / 6;
	return xstrndup(encoded + first, end - first);
}

static void add_base64(struct scrubber *scrubber, const char *value, const char *stand_in, size_t offset)
{
	AUTO_FREE char *from = base64_core(value, offset), *to = base64_core(stand_in, offset);
	add_fitted(scrubber, from, to);
	for (char *at = from; (at = strpbrk(at, "+/")); at++)
		*at = *at == '+' ? '-' : '_';
	add_fitted(scrubber, from, to);
}

/* Those bytes get a backslash, or with no `backslashed`, all that a URL cannot have are percent-encoded. */
static void add_escaped(struct scrubber *scrubber, const char *value, const char *stand_in,
			const char *backslashed)
{
	AUTO_BUFFER struct buffer from = {0};
	for (; *value; value++) {
		if (backslashed && strchr(backslashed, *value))
			buffer_add_text(&from, "\\");
		if (backslashed || isalnum((uint8_t)*value) || strchr("-._~", *value))
			buffer_add(&from, value, 1);
		else
			buffer_printf(&from, "%%%02X", (uint8_t)*value);
	}
	add_fitted(scrubber, buffer_text(&from), stand_in);
}

void scrubber_add_secret(struct scrubber *scrubber, const char *value, const char *stand_in)
{
	scrubber_add(scrubber, value, stand_in);
	for (size_t offset = 0; offset < 3; offset++)
		add_base64(scrubber, value, stand_in, offset);
	add_escaped(scrubber, value, stand_in, NULL);
	add_escaped(scrubber, value, stand_in, "\"\\");
	add_escaped(scrubber, value, stand_in, "\"\\/");
}

bool scrubber_keeps_length(const struct scrubber *scrubber)
{
	for (; scrubber; scrubber = scrubber->inner)
		for (size_t i = 0; i < scrubber->count; i++)
			if (strlen(scrubber->needles[i].to) != scrubber->needles[i].length)
				return false;
	return true;
}

void scrubber_keep_length(struct scrubber *scrubber)
{
	for (; scrubber; scrubber = scrubber->inner) {
		for (size_t i = 0; i < scrubber->count; i++) {
			AUTO_FREE char *old = scrubber->needles[i].to;
			scrubber->needles[i].to = fitted(old, scrubber->needles[i].length);
		}
	}
}

/* Unless `is_end`, also one of which there is room for only the start. */
static const struct needle *needle_at(const struct scrubber *scrubber, const char *at, size_t room,
				      bool is_end)
{
	for (size_t i = 0; i < scrubber->count; i++) {
		const struct needle *needle = &scrubber->needles[i];
		if (*needle->from == *at && (needle->length <= room || !is_end) &&
		    memcmp(at, needle->from, MIN(room, needle->length)) == 0)
			return needle;
	}
	return NULL;
}

/* Every partial match lies within it. */
static size_t doubtful_tail(const struct scrubber *scrubber, const char *data, size_t size)
{
	const size_t longest = MIN(size, roundup(scrubber->needles[0].length, TAIL_STEP));
	size_t length = 0;
	for (; length < longest; length++) {
		const char byte = data[size - length - 1];
		if (scrubber->has_odd_byte ? iscntrl((uint8_t)byte) : !is_token_byte(byte))
			break;
	}
	return length;
}

/*
 * Returns how much it has dealt with. A needle that starts at any of the next `stride` places covers the same
 * few bytes, so one look at those usually rules all of them out.
 */
static size_t scan(const struct scrubber *scrubber, const char *data, size_t size, enum scrub_moment moment,
		   struct buffer *out)
{
	const size_t sampled = scrubber->sampled, stride = sampled - GRAM_BYTES + 1;
	const size_t limit = moment == SCRUB_MIDWAY ? size - doubtful_tail(scrubber, data, size) : size;
	size_t copied = 0, at = 0;
	while (at < limit) {
		for (; size - at >= sampled && at + stride <= limit; at += stride) {
			const uint32_t hash = gram_hash(data + at + stride - 1);
			if (scrubber->grams[hash / 8] & 1 << hash % 8)
				break;
		}
		const struct needle *needle = NULL;
		const size_t end = MIN(limit, at + stride);
		while (at < end &&
		       !(needle = needle_at(scrubber, data + at, size - at, moment == SCRUB_AT_END)))
			at++;
		if (!needle)
			continue;
		if (needle->length > size - at)
			break;
		buffer_add(out, data + copied, at - copied);
		buffer_add_text(out, needle->to);
		copied = at += needle->length;
	}
	if (at > copied)
		buffer_add(out, data + copied, at - copied);
	return at;
}

/* An idle stream should not keep the room that a whole batch took. */
static void shrink(struct buffer *bytes)
{
	AUTO_BUFFER struct buffer old = *bytes;
	*bytes = (struct buffer){0};
	buffer_add(bytes, old.data, old.length);
}

bool scrubber_is_holding(const struct scrubber *scrubber)
{
	while (scrubber && !scrubber->held.length)
		scrubber = scrubber->inner;
	return scrubber;
}

void scrub(struct scrubber *scrubber, const char *data, size_t size, enum scrub_moment moment,
	   struct buffer *out)
{
	AUTO_BUFFER struct buffer between = {0};
	struct buffer *held = &scrubber->held, *next = scrubber->inner ? &between : out;
	if (held->length) {
		buffer_add(held, data, size);
		buffer_drop_front(held, scan(scrubber, held->data, held->length, moment, next));
		if (!held->length || moment != SCRUB_MIDWAY)
			shrink(held);
	} else if (size) {
		const size_t done = scan(scrubber, data, size, moment, next);
		buffer_add(held, data + done, size - done);
	}
	if (scrubber->inner)
		scrub(scrubber->inner, between.data, between.length, moment, out);
}

void scrub_whole(const struct scrubber *scrubber, struct buffer *bytes)
{
	for (; scrubber; scrubber = scrubber->inner) {
		AUTO_BUFFER struct buffer before = *bytes;
		*bytes = (struct buffer){0};
		scan(scrubber, before.data, before.length, SCRUB_AT_END, bytes);
	}
}
