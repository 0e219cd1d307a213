/* git's configuration files, as git-config(1) describes them. */
#include <ctype.h>
#include <fnmatch.h>

#include "supervisor/git/repository.h"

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
	}
	return text;
}

void git_config_visit(const char *path, git_setting_visitor *visit, void *context)
{
	AUTO_BUFFER struct buffer file = {0}, section = {0};
	if (read_file_at(AT_FDCWD, path, &file, GIT_CONFIG_MAX_BYTES) || !file.length)
		return;
	const char *text = file.data + (starts_with(file.data, "\xef\xbb\xbf") ? 3 : 0);
	while (*(text += strspn(text, " \t\r\n"))) {
		if (*text == '[')
			text = read_section(text + 1, &section);
		else if (isalpha((unsigned char)*text) && section.length < PATH_MAX)
			text = read_setting(text, buffer_text(&section), visit, context);
		else
			text = strchrnul(text, '\n');
	}
}

struct identity {
	const char *home, *git_folder;
	const char *file; /* the one being read */
	size_t files_read;
	char *name, *email;
};

static void read_identity(struct identity *identity, const char *path);

static char *expand(const struct identity *identity, const char *path)
{
	if (starts_with(path, "~/"))
		return path_join(identity->home, path + 2);
	AUTO_FREE char *folder = path_parent(identity->file);
	return *path == '/' ? xstrdup(path) : path_join(folder, path);
}

/* Of the conditions, only "gitdir" is known: it is how people keep a work address apart. */
static bool includes(const struct identity *identity, const char *key)
{
	bool ignores_case = starts_with(key, "includeif.gitdir/i:");
	if (!ignores_case && !starts_with(key, "includeif.gitdir:"))
		return streq(key, "include.path");
	const char *start = strchr(key, ':') + 1, *end = strrchr(key, '.');
	if (!identity->git_folder || end <= start || !streq(end, ".path"))
		return false;
	AUTO_FREE char *written = xprintf("%.*s%s", (int)(end - start), start, end[-1] == '/' ? "*" : "");
	AUTO_FREE char *pattern = NULL;
	if (strchr("/~", *written) || starts_with(written, "./"))
		pattern = expand(identity, written + (*written == '.' ? 2 : 0));
	else
		pattern = xprintf("*/%s", written);
	return fnmatch(pattern, identity->git_folder, ignores_case ? FNM_CASEFOLD : 0) == 0;
}

static void note_identity(const char *key, const char *value, void *context)
{
	struct identity *identity = context;
	if (streq(key, "user.name") || streq(key, "user.email")) {
		char **field = streq(key, "user.name") ? &identity->name : &identity->email;
		free(*field);
		*field = xstrdup(value);
	} else if (includes(identity, key)) {
		AUTO_FREE char *path = expand(identity, value);
		read_identity(identity, path);
	}
}

static void read_identity(struct identity *identity, const char *path)
{
	const char *outer = identity->file;
	identity->file = path;
	if (identity->files_read++ < GIT_MAX_CONFIG_FILES)
		git_config_visit(path, note_identity, identity);
	identity->file = outer;
}

static void add_setting(struct buffer *out, const char *name, const char *value)
{
	if (!value)
		return;
	buffer_printf(out, "%s\t%s = \"", out->length ? "" : "[user]\n", name);
	for (; *value; value++) {
		if (strchr("\"\\\n", *value))
			buffer_add_text(out, "\\");
		buffer_add(out, *value == '\n' ? "n" : value, 1);
	}
	buffer_add_text(out, "\"\n");
}

void git_list_user_configs(const char *home, struct strings *files)
{
	const char *only = getenv("GIT_CONFIG_GLOBAL"), *xdg = getenv("XDG_CONFIG_HOME");
	if (!only)
		strings_add_owned(files, xdg && *xdg ? path_join(xdg, "git/config")
						     : path_join(home, ".config/git/config"));
	strings_add_owned(files, only ? xstrdup(only) : path_join(home, ".gitconfig"));
}

char *git_identity(const char *home, const char *git_folder)
{
	struct identity identity = {.home = home, .git_folder = git_folder};
	AUTO_STRINGS struct strings files = {0};
	git_list_user_configs(home, &files);
	for (size_t i = 0; i < files.count; i++)
		read_identity(&identity, files.items[i]);

	struct buffer text = {0};
	add_setting(&text, "name", identity.name);
	add_setting(&text, "email", identity.email);
	free(identity.name);
	free(identity.email);
	return text.data;
}
