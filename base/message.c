#include "base/message.h"

#include <stdarg.h>
#include <stdio.h>
#include <termios.h>

#include "base/files.h"

size_t utf8_decode(const char *text, uint32_t *code_point)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	const unsigned char *bytes = (const unsigned char *)text;
	*code_point = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;
	size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	uint32_t value = bytes[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (bytes[i] & 0x3f);
	}
	if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 0;
	*code_point = value;
	return length;
}

static bool is_printable(uint32_t c)
{
	bool control = c < 0x20 || (c >= 0x7f && c <= 0x9f);
	bool steers_layout = c == 0x61c || (c >= 0x200b && c <= 0x200f) || (c >= 0x2028 && c <= 0x202e) ||
			     (c >= 0x2066 && c <= 0x2069);
	return !control && !steers_layout;
}

void buffer_add_escaped(struct buffer *out, const char *text)
{
	while (*text) {
		uint32_t code_point;
		size_t length = utf8_decode(text, &code_point);
		if (*text == '\\') {
			buffer_add_text(out, "\\\\");
		} else if (*text == '\n') {
			buffer_add_text(out, "\\n");
		} else if (*text == '\t') {
			buffer_add_text(out, "\\t");
		} else if (length && is_printable(code_point)) {
			buffer_add(out, text, length);
		} else {
			buffer_printf(out, "\\x%02x", (unsigned char)*text);
			length = 1;
		}
		text += length;
	}
}

/* While a guest has the terminal, it is raw. */
static const char *line_end(void)
{
	struct termios modes;
	return tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_oflag & OPOST) ? "\r\n" : "\n";
}

static struct strings *diverted;

struct strings *messages_divert(struct strings *lines)
{
	struct strings *previous = diverted;
	diverted = lines;
	return previous;
}

void messages_restore(struct strings **previous)
{
	diverted = *previous;
}

static void print_line(int err, const char *format, va_list arguments)
{
	AUTO_FREE char *text = NULL;
	if (vasprintf(&text, format, arguments) < 0)
		out_of_memory();
	if (diverted) {
		if (diverted->count < MAX_DIVERTED_LINES)
			strings_add_owned(diverted,
					  err ? xprintf("%s: %s", text, strerror(err)) : TAKE(text));
		return;
	}
	AUTO_BUFFER struct buffer line = {0};
	buffer_add_text(&line, "trapbox: ");
	buffer_add_escaped(&line, text);
	if (err)
		buffer_printf(&line, ": %s", strerror(err));
	buffer_add_text(&line, line_end());
	write_all(STDERR_FILENO, line.data, line.length);
}

void notice(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	print_line(0, format, arguments);
	va_end(arguments);
}

void notice_escaped(const char *line)
{
	AUTO_FREE char *text = xprintf("trapbox: %s%s", line, line_end());
	if (diverted)
		notice("%s", line);
	else
		write_all(STDERR_FILENO, text, strlen(text));
}

int(report_errno)(int err, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	print_line(abs(err), format, arguments);
	va_end(arguments);
	return err ? -abs(err) : -EIO;
}

int(report_error)(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	print_line(0, format, arguments);
	va_end(arguments);
	return -EINVAL;
}
