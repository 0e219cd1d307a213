/* Events as JSON, for the audit, the report and --ask. It is valid whatever bytes a guest's names hold. */
#pragma once

#include <jansson.h>

#include "emulation/core/events.h"

#define EVENT_FORMAT_VERSION 1

const char *event_name(enum event_kind kind);
/* Bytes that are not UTF-8 become U+FFFD, and then KEY_hex holds the exact ones. NULL sets nothing. */
void json_set_text(json_t *object, const char *key, const char *text);
/* As one line of ASCII, so that showing it cannot drive a terminal. */
void buffer_add_json_line(struct buffer *out, const json_t *value);

/* The same kind of line without building an object, which would cost more than the call that it tells of. */
void event_line_begin(struct buffer *out, const struct event *event);
void event_line_add(struct buffer *out, const char *key, const char *text);
void event_line_end(struct buffer *out);
