/* Events as JSON, for the audit, the report and --ask. It is valid whatever bytes a guest's names hold. */
#pragma once

#include <jansson.h>

#include "emulation/events.h"

#define EVENT_FORMAT_VERSION 1

const char *event_name(enum event_kind kind);
/* Bytes that are not UTF-8 become U+FFFD, and then KEY_hex holds the exact ones. NULL sets nothing. */
void json_set_text(json_t *object, const char *key, const char *text);
/* Everything but the verdict. */
json_t *event_to_json(const struct event *event);
/* As one line of ASCII, so that showing it cannot drive a terminal. */
void buffer_add_json_line(struct buffer *out, const json_t *value);
