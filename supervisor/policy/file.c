/*
 * Reads libyaml's events, not its document tree. A policy is at most a mapping of lists, so anything deeper
 * is refused at its first bracket, and what an alias stands for is counted as if it were written out.
 */
#include "supervisor/policy/file.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <yaml.h>

#include "base/files.h"
#include "base/message.h"
#include "supervisor/policy/options.h"

struct anchor {
	char *name;
	size_t first, end; /* in `values` */
};

struct reader {
	const char *path;
	char *folder; /* NULL for a pipe */
	struct buffer text;
	yaml_parser_t parser;
	yaml_event_t event;
	size_t line;

	Trapbox__Policy *policy;
	const struct policy_option *option; /* whose value is being read */
	struct strings *keys;               /* gets the name of each option that is given; may be NULL */
	size_t *key_lines;                  /* for each option, where it was given */
	struct strings values;              /* all so far, for aliases to repeat */
	size_t value_bytes;
	struct anchor *anchors;
	size_t anchor_count;
};

PRINTF_LIKE(2) static int fail(const struct reader *reader, const char *format, ...)
{
	char problem[512];
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);
	return report_error("%s:%zu: %s%s%s", reader->path, reader->line,
			    reader->option ? reader->option->name : "", reader->option ? ": " : "", problem);
}

static int fail_to_parse(struct reader *reader)
{
	const yaml_parser_t *parser = &reader->parser;
	reader->option = NULL;
	reader->line = parser->problem_mark.line + 1;
	if (parser->error == YAML_READER_ERROR) {
		for (size_t i = 0; i < MIN(parser->problem_offset, reader->text.length); i++)
			reader->line += reader->text.data[i] == '\n';
		return fail(reader, "%s: save the file as UTF-8", parser->problem);
	}
	const char *context = parser->context ?: "";
	if (strstr(context, "alias"))
		return fail(reader, "a value that starts with * needs quotes, as in \"*.example.org\"");
	if (*parser->buffer.pointer == '\t')
		return fail(reader, "YAML is indented with spaces, not tabs");
	if (*parser->buffer.pointer == '`')
		return fail(reader, "take out the Markdown fence or backquote");
	if (*context && parser->context_mark.line != parser->problem_mark.line)
		return fail(reader, "%s %s from line %zu", parser->problem, context,
			    parser->context_mark.line + 1);
	return fail(reader, "%s%s%s", parser->problem ?: "out of memory", *context ? " " : "", context);
}

/* What a web page or a word processor leaves in text. YAML would take it as part of a value. */
static const char *find_paste_damage(const char *text)
{
	if (starts_with(text, "\u201c") || starts_with(text, "\u2018"))
		return "use straight quotes, not curly ones";
	if (strstr(text, "\u200b") || strstr(text, "\ufeff"))
		return "there is an invisible character here (U+200B or U+FEFF)";
	bool is_quantity = isdigit((unsigned char)*text) && !strchr(text, ':');
	if (strstr(text, "\u00a0") && !is_quantity)
		return "there is a no-break space here (U+00A0): type an ordinary one";
	return starts_with(text, "// ") ? "a comment starts with #" : NULL;
}

static const char *scalar_text(const struct reader *reader)
{
	return (const char *)reader->event.data.scalar.value;
}

static bool is_plain(const struct reader *reader)
{
	return reader->event.type == YAML_SCALAR_EVENT &&
	       reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

static int advance(struct reader *reader)
{
	yaml_event_delete(&reader->event);
	if (!yaml_parser_parse(&reader->parser, &reader->event))
		return fail_to_parse(reader);
	reader->line = reader->event.start_mark.line + 1;
	if (reader->event.type != YAML_SCALAR_EVENT)
		return 0;
	const char *tag = (const char *)reader->event.data.scalar.tag;
	if (tag && !starts_with(tag, "tag:yaml.org,2002:"))
		return fail(reader, "a value that starts with ! needs quotes");
	if (strlen(scalar_text(reader)) != reader->event.data.scalar.length)
		return fail(reader, "a value cannot hold a NUL");
	const char *damage = is_plain(reader) ? find_paste_damage(scalar_text(reader)) : NULL;
	return damage ? fail(reader, "%s", damage) : 0;
}

static bool is_null(const struct reader *reader)
{
	return is_plain(reader) && (!*scalar_text(reader) || streq(scalar_text(reader), "~") ||
				    strcasecmp(scalar_text(reader), "null") == 0);
}

static int add_value(struct reader *reader, const char *text)
{
	reader->value_bytes += strlen(text);
	if (reader->values.count >= POLICY_FILE_MAX_VALUES || reader->value_bytes > 2 * POLICY_FILE_MAX_BYTES)
		return fail(
			reader,
			"too much: with its aliases written out, a file holds at most %d values and 2 MiB",
			POLICY_FILE_MAX_VALUES);
	strings_add(&reader->values, text);
	AUTO_FREE char *prefix = xprintf("%s:%zu: ", reader->path, reader->line);
	return option_set(reader->policy, reader->option, text,
			  &(struct option_source){prefix, reader->folder});
}

/* Blanks at either end are slips, except in the value of a variable or of metadata. */
static int add_trimmed(struct reader *reader, const char *text)
{
	if (streq(reader->option->name, "metadata"))
		return add_value(reader, text);
	text += strspn(text, " \t\n");
	size_t length = strlen(text);
	while (length && reader->option->kind != OPTION_VARIABLE && strchr(" \t\n", text[length - 1]))
		length--;
	AUTO_FREE char *trimmed = xstrndup(text, length);
	return add_value(reader, trimmed);
}

static int add_lines(struct reader *reader)
{
	AUTO_BUFFER struct buffer block = {0};
	buffer_add_text(&block, scalar_text(reader));
	FOR_EACH_LINE(line, &block) {
		int err = add_trimmed(reader, line);
		if (err)
			return err;
	}
	return 0;
}

static bool takes_paths(const struct policy_option *option)
{
	return option->kind == OPTION_MOUNT || option->kind == OPTION_HOST_PATH ||
	       option->kind == OPTION_GUEST_PATH;
}

static int read_scalar(struct reader *reader, bool in_list)
{
	const yaml_event_t *event = &reader->event;
	const char *text = scalar_text(reader);
	bool is_list = option_is_list(reader->option);
	if (is_null(reader) && *text == '~' && takes_paths(reader->option))
		return fail(reader,
			    "a bare ~ means nothing in YAML: for the home folder write \"~\" in quotes");
	if (is_null(reader))
		return is_list && !in_list ? 0 : fail(reader, "the value is missing");
	if (is_list && !in_list && event->data.scalar.style == YAML_LITERAL_SCALAR_STYLE)
		return add_lines(reader);
	/* Read as one item, these would be a pattern that matches nothing, and nobody would know. */
	bool is_folded = event->start_mark.line != event->end_mark.line;
	bool has_comma = strstr(text, ", ") && reader->option->kind != OPTION_VARIABLE;
	if (is_list && is_plain(reader) && (is_folded || has_comma))
		return fail(reader, "write several items as [A, B], or quote this if it is one");
	return add_trimmed(reader, text);
}

static int read_alias(struct reader *reader)
{
	const char *name = (const char *)reader->event.data.alias.anchor;
	for (size_t i = reader->anchor_count; i--;) {
		const struct anchor *anchor = &reader->anchors[i];
		if (!streq(anchor->name, name))
			continue;
		if (!option_is_list(reader->option) && anchor->end != anchor->first + 1)
			return fail(reader, "expected one value, not a list");
		int err = 0;
		for (size_t j = anchor->first; !err && j < anchor->end; j++)
			err = add_value(reader, reader->values.items[j]);
		return err;
	}
	return fail(reader, "there is no anchor &%s; a value that starts with * needs quotes", name);
}

/* `env: {NAME: VALUE}` and `add-host: {NAME: IP}`. */
static int read_pairs(struct reader *reader)
{
	if (!option_takes_pairs(reader->option))
		return fail(reader, "expected %s, not a mapping; a colon in a value has no space after it",
			    reader->option->value_name ?: "true or false");
	AUTO_STRINGS struct strings names = {0};
	int err;
	while (!(err = advance(reader)) && reader->event.type == YAML_SCALAR_EVENT) {
		if (strings_contain(&names, scalar_text(reader)))
			return fail(reader, "%s is given twice", scalar_text(reader));
		strings_add(&names, scalar_text(reader));
		err = advance(reader);
		if (err || reader->event.type != YAML_SCALAR_EVENT)
			return err ?: fail(reader, "expected NAME: VALUE");
		const char *name = names.items[names.count - 1];
		AUTO_FREE char *pair =
			is_null(reader) ? xstrdup(name) : xprintf("%s=%s", name, scalar_text(reader));
		err = add_value(reader, pair);
		if (err)
			return err;
	}
	return err || reader->event.type == YAML_MAPPING_END_EVENT ? err
								   : fail(reader, "expected NAME: VALUE");
}

static int read_node(struct reader *reader, bool in_list);

static int read_list(struct reader *reader, bool in_list)
{
	if (in_list)
		return fail(reader, "lists do not nest; a value that starts with [ needs quotes");
	if (!option_is_list(reader->option))
		return fail(reader, "expected one value, not a list");
	int err = advance(reader);
	while (!err && reader->event.type != YAML_SEQUENCE_END_EVENT)
		err = read_node(reader, true) ?: advance(reader);
	return err;
}

static char *anchor_of(const yaml_event_t *event)
{
	const yaml_char_t *name = event->data.mapping_start.anchor;
	if (event->type == YAML_SCALAR_EVENT)
		name = event->data.scalar.anchor;
	else if (event->type == YAML_SEQUENCE_START_EVENT)
		name = event->data.sequence_start.anchor;
	return name ? xstrdup((const char *)name) : NULL;
}

static int read_node(struct reader *reader, bool in_list)
{
	yaml_event_type_t type = reader->event.type;
	if (type == YAML_ALIAS_EVENT)
		return read_alias(reader);
	struct anchor anchor = {anchor_of(&reader->event), reader->values.count, 0};
	int err;
	if (type == YAML_SCALAR_EVENT)
		err = read_scalar(reader, in_list);
	else
		err = type == YAML_SEQUENCE_START_EVENT ? read_list(reader, in_list) : read_pairs(reader);
	anchor.end = reader->values.count;
	if (anchor.name)
		APPEND(reader->anchors, reader->anchor_count) = anchor;
	if (!err && reader->anchor_count > POLICY_FILE_MAX_VALUES)
		return fail(reader, "too many anchors");
	return err;
}

static const char *skip_joints(const char *text)
{
	return text + strspn(text, "-_ ");
}

/* allow-net, allow_net, allowNet and --allow-net are one key. */
static const struct policy_option *option_for_key(const char *key)
{
	FOR_EACH_OPTION(option) {
		const char *a = skip_joints(key), *b = option->name;
		while (*a && tolower((unsigned char)*a) == *b) {
			a = skip_joints(a + 1);
			b = skip_joints(b + 1);
		}
		if (!*a && !*b)
			return option;
	}
	return NULL;
}

static int read_setting(struct reader *reader)
{
	reader->option = NULL;
	if (reader->event.type != YAML_SCALAR_EVENT)
		return fail(reader, "expected the name of an option");
	const char *key = scalar_text(reader);
	if (streq(key, "$schema")) {
		int err = advance(reader);
		return err || reader->event.type == YAML_SCALAR_EVENT
			       ? err
			       : fail(reader, "$schema takes one value");
	}
	const struct policy_option *option = option_for_key(key);
	if (!option && option_suggest(key))
		return fail(reader, "unknown key %.80s: did you mean %s?", key, option_suggest(key));
	if (!option)
		return fail(reader, "unknown key %.80s: the keys are the long options in trapbox run --help",
			    key);
	size_t *earlier = &reader->key_lines[option - policy_options];
	if (*earlier)
		return fail(reader, "%s is already given on line %zu: %s", option->name, *earlier,
			    option_is_list(option) ? "make one list of the two" : "keep one of the two");
	*earlier = reader->line;
	if (reader->keys)
		strings_add(reader->keys, option->name);
	reader->option = option;
	return advance(reader) ?: read_node(reader, false);
}

static int read_settings(struct reader *reader)
{
	if (reader->event.type != YAML_MAPPING_START_EVENT)
		return fail(reader, "expected lines of KEY: VALUE, such as \"memory: 512M\"");
	int err = advance(reader);
	while (!err && reader->event.type != YAML_MAPPING_END_EVENT)
		err = read_setting(reader) ?: advance(reader);
	reader->option = NULL;
	return err;
}

static int read_stream(struct reader *reader)
{
	bool has_settings = false;
	int err;
	while (!(err = advance(reader)) && reader->event.type != YAML_STREAM_END_EVENT) {
		yaml_event_type_t type = reader->event.type;
		if (type == YAML_STREAM_START_EVENT || type == YAML_DOCUMENT_START_EVENT ||
		    type == YAML_DOCUMENT_END_EVENT || is_null(reader))
			continue;
		err = has_settings
			      ? fail(reader, "a file holds one policy, but a second document starts here")
			      : read_settings(reader);
		if (err)
			return err;
		has_settings = true;
	}
	/* A failed export leaves an empty file, and a run under that would lack every protection meant. */
	return err || has_settings ? err
				   : fail(reader, "the file has no settings: for the defaults, write {}");
}

static bool read_escape(const char *text, unsigned long first, unsigned long *unit)
{
	if (!starts_with(text, "\\u") || strspn(text + 2, "0123456789abcdefABCDEF") < 4)
		return false;
	*unit = strtoul(short_printf("%.4s", text + 2).text, NULL, 16) - first;
	return *unit < 0x400;
}

/* JSON is YAML but for two things that libyaml refuses: tabs outside the braces, and surrogate pairs. */
static void adapt_json(struct buffer *text)
{
	if (!text->length)
		return;
	size_t start = starts_with(text->data, "\xef\xbb\xbf") ? 3 : 0;
	for (; text->data[start] && strchr(" \t\r\n", text->data[start]); start++)
		;
	if (text->data[start] != '{')
		return;
	for (size_t i = 0; i < start; i++)
		text->data[i] = text->data[i] == '\t' ? ' ' : text->data[i];
	while (isspace((unsigned char)text->data[text->length - 1]))
		buffer_set_length(text, text->length - 1);
	AUTO_BUFFER struct buffer out = {0};
	for (const char *next = text->data; next < text->data + text->length;) {
		unsigned long high, low;
		if (read_escape(next, 0xd800, &high) && read_escape(next + 6, 0xdc00, &low)) {
			buffer_printf(&out, "\\U%08lx", 0x10000 + (high << 10) + low);
			next += 12;
		} else {
			size_t length = next[0] == '\\' && next[1] ? 2 : 1;
			buffer_add(&out, next, length);
			next += length;
		}
	}
	buffer_set_length(text, 0);
	buffer_add(text, out.data, out.length);
}

static int load(struct reader *reader)
{
	AUTO_CLOSE int fd = or_errno(open(reader->path, O_RDONLY | O_CLOEXEC | O_NOCTTY));
	int err = fd < 0 ? fd : read_to_end(fd, &reader->text, POLICY_FILE_MAX_BYTES);
	if (err == -EFBIG)
		return report_error("%s: a policy file holds at most 1 MiB", reader->path);
	if (err)
		return report_errno(err, "%s", reader->path);
	AUTO_FREE char *parent = path_parent(reader->path);
	if (*parent && !streq(parent, "/dev") && !streq(parent, "/dev/fd") && !starts_with(parent, "/proc/"))
		reader->folder = realpath(parent, NULL);
	return 0;
}

static int parse(struct reader *reader)
{
	adapt_json(&reader->text);
	yaml_parser_set_input_string(&reader->parser, (const unsigned char *)buffer_text(&reader->text),
				     reader->text.length);
	return read_stream(reader);
}

int policy_read_with_keys(Trapbox__Policy *policy, const char *path, const char *text, struct strings *keys)
{
	struct reader reader = {.path = path, .policy = policy, .keys = keys};
	reader.key_lines = xalloc(trapbox__policy__descriptor.n_fields * sizeof(*reader.key_lines));
	if (!yaml_parser_initialize(&reader.parser))
		out_of_memory();
	if (text)
		buffer_add_text(&reader.text, text);
	int err = (text ? 0 : load(&reader)) ?: parse(&reader);
	yaml_event_delete(&reader.event);
	yaml_parser_delete(&reader.parser);
	for (size_t i = 0; i < reader.anchor_count; i++)
		free(reader.anchors[i].name);
	free(reader.anchors);
	strings_free(&reader.values);
	free(reader.key_lines);
	free(reader.folder);
	buffer_free(&reader.text);
	return err;
}

int policy_read_file(Trapbox__Policy *policy, const char *path)
{
	return policy_read_with_keys(policy, path, NULL, NULL);
}

int policy_read_text(Trapbox__Policy *policy, const char *label, const char *text)
{
	return policy_read_with_keys(policy, label, text, NULL);
}
