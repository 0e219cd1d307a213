/* trapbox's own lines on stderr. Everything in them is escaped, so guest text cannot drive a terminal. */
#pragma once

#include "base/buffer.h"

void notice(const char *format, ...) PRINTF_LIKE(1);
/* For a line that another trapbox has escaped already. */
void notice_escaped(const char *line);

/*
 * Reports a failure where its context is known, as "trapbox: CONTEXT: CAUSE", and returns it as a negative
 * errno. `err` may have either sign. Callers pass the result up without a second message.
 */
int report_errno(int err, const char *format, ...) PRINTF_LIKE(2);
/* The same for a failure that needs no errno to explain it. */
int report_error(const char *format, ...) PRINTF_LIKE(1);

/* Tells the static analyzer, which sees one file at a time, that neither can return success. */
static inline int known_negative(int err)
{
	return err < 0 ? err : -EIO;
}
#define report_errno(...) known_negative(report_errno(__VA_ARGS__))
#define report_error(...) known_negative(report_error(__VA_ARGS__))

/*
 * Until the end of the scope, lines are added to `strings` as they are, and not printed. With NULL they are
 * printed. Past MAX_DIVERTED_LINES they are dropped.
 */
#define MESSAGES_TO(lines)               \
	UNUSED CLEANUP(messages_restore) \
	struct strings *outer_messages = messages_divert(lines)
#define MAX_DIVERTED_LINES 32
struct strings *messages_divert(struct strings *lines);
void messages_restore(struct strings **previous);

/* Adds `text` with control characters, direction overrides and invalid UTF-8 as backslash escapes. */
void buffer_add_escaped(struct buffer *out, const char *text);
/* The length of the valid UTF-8 character at `text`, or 0. */
size_t utf8_decode(const char *text, uint32_t *code_point);
