/* git's configuration files, as git-config(1) describes them. */
#include <ctype.h>

#include "vfs/git/repository.h"

static const char *read_word(const char *text, struct buffer *out)
{
	for (; isalnum((unsigned char)*text) || *text == '-' || *text == '.'; text++)
		buffer_add(out, &(char){(char)tolower((unsigned char)*text)}, 1);
	return text + strspn(text, " \t");
}

static const char *read_section(const char *text, struct buffer *section)
{
	buffer_free(section);
	text = read_word(text, section);
	if (*text == '"') {
		buffer_add_text(section, ".");
		for (text++; *text && *text != '"' && *text != '\n'; text++) {
			text += *text == '\\' && text[1];
			buffer_add(section, text, 1);
		}
		text += *text == '"';
	}
	return text + (*text == ']');
}

static char unescaped(char letter)
{
	static const char letters[] = "ntb", meanings[] = "\n\t\b";
	const char *known = strchr(letters, letter);
	return known ? meanings[known - letters] : letter;
}

static const char *read_value(const char *text, struct buffer *value)
{
	size_t length = 0; /* without the blanks at the end */
	for (bool quoted = false; *text && *text != '\n' && (quoted || !strchr("#;", *text)); text++) {
		if (*text == '"') {
			quoted = !quoted;
		} else if (*text == '\\' && text[1]) {
			text += 1 + starts_with(text + 1, "\r\n");
			if (*text != '\n')
				buffer_add(value, &(char){unescaped(*text)}, 1);
		} else if (quoted || !isspace((unsigned char)*text)) {
			buffer_add(value, text, 1);
		} else {
			buffer_add(value, text, value->length != 0);
			continue;
		}
		length = value->length;
	}
	if (length < value->length)
		buffer_set_length(value, length);
	return text;
}

static const char *read_setting(const char *text, const char *section, git_setting_visitor *visit,
				void *context)
{
	AUTO_BUFFER struct buffer key = {0}, value = {0};
	buffer_printf(&key, "%s.", section);
	text = read_word(text, &key);
	if (*text == '=') {
		text = read_value(text + 1, &value);
		visit(key.data, buffer_text(&value), context);
	} else if (strchr("\r\n", *text)) {
		visit(key.data, "true", context);
	}
	return text;
}

void git_config_visit(const char *path, git_setting_visitor *visit, void *context)
{
	AUTO_BUFFER struct buffer file = {0}, section = {0};
	if (git_read_file(path, &file, GIT_CONFIG_MAX_BYTES) || !file.length)
		return;
	const char *text =
		file.data + (starts_with(file.data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
	while (*(text += strspn(text, " \t\r\n"))) {
		if (*text == '[')
			text = read_section(text + 1, &section);
		else if (isalpha((unsigned char)*text) && section.length < PATH_MAX)
			text = read_setting(text, buffer_text(&section), visit, context);
		else
			text = strchrnul(text, '\n');
	}
}
