/* The header fields of a request or a response, or its trailers, in any version of HTTP. It owns its strings.
 */
#pragma once

#include "base/buffer.h"

struct field {
	char *name, *value;
	bool holds_secret;
};

struct head {
	struct field *fields;
	size_t count, bytes;
};

#define FOR_EACH_FIELD(field, head) \
	for (struct field *field = (head)->fields; field && field < (head)->fields + (head)->count; field++)

void head_free(struct head *head);
#define AUTO_HEAD CLEANUP(head_free)
/* For what a peer sent. False if the head is full. */
bool head_add(struct head *head, const char *name, size_t name_length, const char *value,
	      size_t value_length);

/* Names are compared without regard to case. */
bool field_is(const struct field *field, const char *name);
/* The first of that name, or NULL. */
const char *head_get(const struct head *head, const char *name);
size_t head_count(const struct head *head, const char *name);
void head_remove(struct head *head, const char *name);
/* In place of any of that name. */
void head_set(struct head *head, const char *name, const char *value);
/* Whether each name is a token, and no value has a control character. */
bool head_is_well_formed(const struct head *head);
