#include "helpers/gateway/head.h"

#include <ctype.h>

#include "helpers/gateway/bounds.h"

void head_free(struct head *head)
{
	FOR_EACH_FIELD(field, head) {
		free(field->name);
		free(field->value);
	}
	free(head->fields);
	*head = (struct head){0};
}

bool head_add(struct head *head, const char *name, size_t name_length, const char *value, size_t value_length)
{
	head->bytes += name_length + value_length;
	if (head->bytes > MAX_HEAD_BYTES || head->count >= MAX_HEAD_FIELDS)
		return false;
	APPEND(head->fields, head->count) =
		(struct field){.name = xstrndup(name, name_length), .value = xstrndup(value, value_length)};
	return true;
}

bool field_is(const struct field *field, const char *name)
{
	return strcasecmp(field->name, name) == 0;
}

const char *head_get(const struct head *head, const char *name)
{
	FOR_EACH_FIELD(field, head)
		if (field_is(field, name))
			return field->value;
	return NULL;
}

size_t head_count(const struct head *head, const char *name)
{
	size_t count = 0;
	FOR_EACH_FIELD(field, head)
		count += field_is(field, name);
	return count;
}

void head_remove(struct head *head, const char *name)
{
	size_t kept = 0;
	FOR_EACH_FIELD(field, head) {
		if (field_is(field, name)) {
			free(field->name);
			free(field->value);
		} else {
			head->fields[kept++] = *field;
		}
	}
	head->count = kept;
}

void head_set(struct head *head, const char *name, const char *value)
{
	head_remove(head, name);
	APPEND(head->fields, head->count) = (struct field){.name = xstrdup(name), .value = xstrdup(value)};
}

bool head_is_well_formed(const struct head *head)
{
	FOR_EACH_FIELD(field, head) {
		if (!*field->name)
			return false;
		for (const char *at = field->name; *at; at++)
			if (!isalnum((uint8_t)*at) && !strchr("!#$%&'*+-.^_`|~", *at))
				return false;
		for (const char *at = field->value; *at; at++)
			if (iscntrl((uint8_t)*at) && *at != '\t')
				return false;
	}
	return true;
}
