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

static const char *read_setting(const char *start, const char *section, git_statement_visitor *visit,
				void *context)
{
	AUTO_BUFFER struct buffer key = {0}, value = {0};
	buffer_printf(&key, "%s.", section);
	const char *end = read_word(start, &key);
	if (*end == '=')
		end = read_value(end + 1, &value);
	else if (strchr("\r\n", *end))
		buffer_add_text(&value, "true");
	else
		return end;
	visit(&(struct git_statement){key.data, buffer_text(&value), start, end}, context);
	return end;
}

void git_config_scan(const char *text, git_statement_visitor *visit, void *context)
{
	AUTO_BUFFER struct buffer section = {0};
	text += starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	while (*(text += strspn(text, " \t\r\n"))) {
		if (*text == '[')
			text = read_section(text + 1, &section);
		else if (isalpha((unsigned char)*text) && section.length < PATH_MAX)
			text = read_setting(text, buffer_text(&section), visit, context);
		else
			text = strchrnul(text, '\n');
	}
}

struct visiting {
	git_setting_visitor *visit;
	void *context;
};

static void visit_setting(const struct git_statement *statement, void *context)
{
	const struct visiting *visiting = context;
	visiting->visit(statement->key, statement->value, visiting->context);
}

void git_config_visit(const char *path, git_setting_visitor *visit, void *context)
{
	AUTO_BUFFER struct buffer file = {0};
	if (git_read_file(path, &file, GIT_CONFIG_MAX_BYTES) == 0)
		git_config_scan(buffer_text(&file), visit_setting, &(struct visiting){visit, context});
}

struct wanted {
	const char *key;
	char *value;
};

static void keep_value(const struct git_statement *statement, void *context)
{
	struct wanted *wanted = context;
	if (streq(statement->key, wanted->key)) {
		free(wanted->value);
		wanted->value = xstrdup(statement->value);
	}
}

char *git_config_value(const char *text, const char *key)
{
	struct wanted wanted = {key, NULL};
	git_config_scan(text, keep_value, &wanted);
	return wanted.value;
}

bool git_is_include(const char *key)
{
	return starts_with(key, "include") && streq(strrchr(key, '.'), ".path");
}
