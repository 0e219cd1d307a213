/* Writes a policy so that reading it gives the same one, but for the values of variables. */
#include <ctype.h>

#include "base/message.h"
#include "supervisor/policy/file.h"
#include "supervisor/policy/options.h"

#define LINE_WIDTH 100

static void list_values(const Trapbox__Policy *policy, const struct policy_option *option,
			struct strings *values)
{
	AUTO_STRINGS struct strings all = {0};
	option_list_values(option, policy, &all);
	for (size_t i = 0; i < all.count; i++)
		if (option->kind != OPTION_VARIABLE || !strchr(all.items[i], '='))
			strings_add(values, all.items[i]);
}

static bool needs_quotes(const char *text)
{
	for (const char *c = text; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("/._", *c) && (c == text || !strchr("-+:@", *c)))
			return true;
	return !*text || text[strlen(text) - 1] == ':' || strcasecmp(text, "null") == 0 ||
	       streq(text, "on") || streq(text, "off"); /* which YAML 1.1 reads as booleans */
}

static void add_scalar(struct buffer *out, const char *text)
{
	if (!needs_quotes(text)) {
		buffer_add_text(out, text);
		return;
	}
	buffer_add_text(out, "\"");
	for (size_t length; *text; text += length) {
		uint32_t c;
		length = utf8_decode(text, &c);
		/*
		 * YAML cannot spell a byte that is not UTF-8. Written as it is, it is refused, not misread.
		 */
		if (length && (c < 0x20 || (c >= 0x7f && c <= 0xa0) || (c >= 0x2000 && c <= 0x206f)))
			buffer_printf(out, "\\u%04x", c);
		else
			buffer_printf(out, "%s%.*s", strchr("\"\\", *text) ? "\\" : "", (int)MAX(length, 1),
				      text);
		length = MAX(length, 1);
	}
	buffer_add_text(out, "\"");
}

static void add_list(struct buffer *out, const char *name, const struct strings *values)
{
	size_t start = out->length;
	buffer_printf(out, "%s: [", name);
	for (size_t i = 0; i < values->count; i++) {
		add_scalar(out, values->items[i]);
		buffer_add_text(out, i + 1 < values->count ? ", " : "]\n");
	}
	if (out->length - start <= LINE_WIDTH)
		return;
	buffer_set_length(out, start);
	buffer_printf(out, "%s:\n", name);
	for (size_t i = 0; i < values->count; i++) {
		buffer_add_text(out, "  - ");
		add_scalar(out, values->items[i]);
		buffer_add_text(out, "\n");
	}
}

static void note_withheld(const Trapbox__Policy *policy, struct buffer *out)
{
	for (size_t i = 0; i < policy->n_env; i++) {
		AUTO_FREE char *name = xstrndup(policy->env[i], strcspn(policy->env[i], "="));
		if (!strchr(policy->env[i], '='))
			continue;
		buffer_add_text(out, "# env also sets ");
		add_scalar(out, name);
		buffer_add_text(out, ", whose value is not shown\n");
	}
}

void policy_write_yaml(const Trapbox__Policy *policy, struct buffer *out)
{
	FOR_EACH_OPTION(option) {
		AUTO_STRINGS struct strings values = {0};
		list_values(policy, option, &values);
		if (values.count && option_is_list(option)) {
			add_list(out, option->name, &values);
		} else if (values.count) {
			buffer_printf(out, "%s: ", option->name);
			add_scalar(out, values.items[0]);
			buffer_add_text(out, "\n");
		}
		if (option->kind == OPTION_VARIABLE)
			note_withheld(policy, out);
	}
}

static json_t *json_value(const struct policy_option *option, const char *text)
{
	if (option->kind == OPTION_SWITCH)
		return json_boolean(streq(text, "true"));
	if (option->kind == OPTION_COUNT && isdigit((unsigned char)*text))
		return json_integer(strtoll(text, NULL, 10));
	return json_string(text);
}

json_t *policy_to_json(const Trapbox__Policy *policy)
{
	json_auto_t *object = json_object();
	FOR_EACH_OPTION(option) {
		AUTO_STRINGS struct strings values = {0};
		list_values(policy, option, &values);
		json_auto_t *list = json_array();
		for (size_t i = 0; i < values.count; i++)
			if (json_array_append_new(list, json_value(option, values.items[i])))
				return NULL;
		if (values.count)
			json_object_set(object, option->name,
					option_is_list(option) ? list : json_array_get(list, 0));
	}
	return json_incref(object);
}
