#include "vfs/git/credentials.h"

#include "vfs/git/repository.h"

#define ENDS_AUTHORITY "/?# \t\r\n"
#define YARNS_KEY "npmAuth" /* and "Token" or "Ident" */
#define MAX_PLAIN_WORD 11
#define ENDS_URL "\"' \t\r\n"

static bool has_any(const char *text, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcasestr(text, words[i]))
			return true;
	return false;
}

static bool ends_in_any(const char *text, const char *const *words, size_t count)
{
	const size_t length = strlen(text);
	for (size_t i = 0; i < count; i++)
		if (strlen(words[i]) <= length && strcasecmp(text + length - strlen(words[i]), words[i]) == 0)
			return true;
	return false;
}

static bool speaks_of_a_secret(const char *text)
{
	static const char *const words[] = {"token",    "password",  "passwd",    "passphrase",
					    "smtppass", "secret",    "apikey",    "api-key",
					    "api_key",  "accesskey", "privatekey"};
	static const char *const others[] = {"tokeniz", "tokenis", "secretar", "passwordless"};
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		for (const char *at = text; (at = strcasestr(at, words[i])); at++) {
			AUTO_FREE char *word = xstrndup(at, strlen(words[i]) + strlen("less"));
			if (!has_any(word, others, ARRAY_SIZE(others)))
				return true;
		}
	return false;
}

static bool names_a_secret(const char *name)
{
	static const char *const endings[] = {"oauth", "cookie", "cookies", "authorization", "bearer"};
	static const char *const about_one[] = {"file", "path", "dir", "type", "length", "limit"};
	return streq(name, "pass") || streq(name, "pat") || streq(name, "auth") ||
	       ends_in_any(name, endings, ARRAY_SIZE(endings)) ||
	       (speaks_of_a_secret(name) && !ends_in_any(name, about_one, ARRAY_SIZE(about_one)));
}

/* Any header can carry a key, so one passes only with a plain name and short words. */
static bool is_plain_header(const char *header)
{
	static const char *const words[] = {"auth", "key",  "cookie", "session", "pass",
					    "sig",  "cred", "jwt",    "bearer"};
	const char *value = strchr(header, ':');
	if (!value || speaks_of_a_secret(header) || has_any(header, words, ARRAY_SIZE(words)))
		return false;
	for (; *value; value += !!*value) {
		const size_t length = strcspn(value, ":/ ;,");
		if (length > MAX_PLAIN_WORD)
			return false;
		value += length;
	}
	return true;
}

/* As in "sshpass -p x ssh" and "!TOKEN=x tool". What starts with "$" only says where the secret is. */
static bool is_command_with_secret(const char *command)
{
	AUTO_FREE char *words = xstrdup(command);
	const char *last = "";
	bool is_sshpass = false;
	for (char *rest, *word = strtok_r(words, " \t\"'!;", &rest); word;
	     last = word, word = strtok_r(NULL, " \t\"'!;", &rest)) {
		if ((is_sshpass && starts_with(word, "-p")) || streq(word, "-pw") ||
		    strcasestr(word, "authorization:") ||
		    (starts_with(last, "--") && !strchr(last, '=') && names_a_secret(last) &&
		     !strchr("$-", *word)))
			return true;
		is_sshpass = streq(path_last_name(word), "sshpass") || (is_sshpass && *word == '-');
		char *sign = strpbrk(word, "=:");
		if (!sign || *sign != '=' || sign[1] == '$')
			continue;
		AUTO_FREE char *name = xstrndup(word, sign - word);
		if (names_a_secret(name) || streq(name, "SSHPASS"))
			return true;
	}
	return false;
}

/* An empty one may have been. */
static bool is_secret_setting(const struct git_statement *statement)
{
	static const char *const plain[] = {"true", "false", "yes", "no", "on", "off", "0", "1"};
	const char *name = strrchr(statement->key, '.') + 1, *value = statement->value;
	if (!*value || (strpbrk(value, " \t") && is_command_with_secret(value)))
		return true;
	if (starts_with(statement->key, "alias."))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
		if (strcasecmp(value, plain[i]) == 0)
			return false;
	if (streq(name, "helper"))
		return strpbrk(value, " \t") && speaks_of_a_secret(value);
	return strstr(name, "extraheader") ? !is_plain_header(value) : names_a_secret(name);
}

/* The value of each parameter that is named for a secret. Returns where the URL ends, or another starts. */
static const char *strip_parameters(const char *text, struct buffer *out)
{
	for (;;) {
		const size_t length = strcspn(text, "?&=:" ENDS_URL);
		AUTO_FREE char *name = text[length] == '=' ? xstrndup(text, length) : NULL;
		const bool ends = strchr(ENDS_URL, text[length]) || starts_with(text + length, "://");
		buffer_add(out, text, length + !ends);
		text += length + !ends;
		if (ends)
			return text;
		if (name && names_a_secret(name))
			text += strcspn(text, "&" ENDS_URL);
	}
}

/* A token can stand for the user. Only SSH needs the name, and has no use for a secret there. */
static void strip_urls(const char *line, struct buffer *out)
{
	for (const char *start = line, *mark; (mark = strstr(line, "://"));) {
		const bool keeps_user = mark - start >= 3 && strncasecmp(mark - 3, "ssh", 3) == 0;
		const char *authority = mark + strlen("://");
		const char *at = memrchr(authority, '@', strcspn(authority, ENDS_AUTHORITY));
		buffer_add(out, line, authority - line);
		if (at && keeps_user)
			buffer_printf(out, "%.*s@", (int)strcspn(authority, ":@"), authority);
		line = strip_parameters(at ? at + 1 : authority, out);
	}
	buffer_add_text(out, line);
}

/* Yarn's settings say how to build, so they cannot be hidden whole. */
static void strip_yarns_tokens(const char *line, struct buffer *out)
{
	for (const char *key; (key = strstr(line, YARNS_KEY));) {
		const char *colon = key + strcspn(key, ":");
		const char *value = colon + strspn(colon, ": \t\"'");
		const char *end = *colon && !starts_with(value, "${") ? colon + 1 : value;
		buffer_add(out, line, end - line);
		line = end == value && *value == '$'
			       ? end
			       : end + strcspn(end, memchr(line, '{', key - line) ? ",}" : "");
	}
	buffer_add_text(out, line);
}

/* A part of a text that can hold a credential. */
struct place {
	const char *name; /* the same with the credential as without it */
	const char *text, *stripped;
};

/* Gives what is to stand there. */
typedef const char *place_editor(const struct place *place, void *context);

static void edit_lines(const struct buffer *text, place_editor *edit, void *context, struct buffer *out)
{
	for (const char *done = buffer_text(text), *end = done + text->length; done < end;) {
		const size_t indent = strspn(done, " \t"), length = strcspn(done + indent, "\r\n");
		buffer_add(out, done, indent);
		AUTO_FREE char *line = xstrndup(done + indent, length);
		const char *edited = line;
		AUTO_BUFFER struct buffer halfway = {0}, stripped = {0};
		if (strstr(line, "://") || strstr(line, YARNS_KEY)) {
			strip_urls(line, &halfway);
			strip_yarns_tokens(buffer_text(&halfway), &stripped);
			edited = edit(&(struct place){buffer_text(&stripped), line, buffer_text(&stripped)},
				      context);
		}
		buffer_add_text(out, edited);
		done += indent + length;
		if (done < end)
			buffer_add(out, done++, 1);
	}
}

struct editing {
	place_editor *edit;
	void *context;
	const char *done;
	struct buffer *out;
};

static void edit_setting(const struct git_statement *statement, void *context)
{
	struct editing *editing = context;
	const char *value = statement->value, *at = strrchr(value, '@');
	const bool is_secret = is_secret_setting(statement);
	/* It needs no scheme. The host stays, and is part of the name. */
	const bool is_proxy = !is_secret && ends_in_any(statement->key, &(const char *){"proxy"}, 1) &&
			      !strstr(value, "://") && !strpbrk(at ?: value, " \t\n");
	if (!is_secret && !is_proxy)
		return;
	const char *host = !is_proxy ? "" : at ? at + 1 : value;
	AUTO_FREE char *name = xprintf("%s=%s", statement->key, host);
	AUTO_FREE char *text = xstrndup(statement->start, statement->end - statement->start);
	AUTO_FREE char *stripped = streq(value, host)
					   ? xstrdup(text)
					   : xprintf("%.*s%s", (int)strcspn(text, "=") + 1, text, host);
	buffer_add(editing->out, editing->done, statement->start - editing->done);
	buffer_add_text(editing->out, editing->edit(&(struct place){name, text, stripped}, editing->context));
	editing->done = statement->end;
}

static void edit_settings(const struct buffer *text, place_editor *edit, void *context, struct buffer *out)
{
	struct editing editing = {edit, context, buffer_text(text), out};
	git_config_scan(editing.done, edit_setting, &editing);
	buffer_add(out, editing.done, buffer_text(text) + text->length - editing.done);
}

static const char *strip(const struct place *place, void *known)
{
	return known && sorted_strings_contain(known, place->text) ? place->text : place->stripped;
}

/* Stripping only ever takes away. */
static bool keep_if_shorter(struct buffer *stripped, const struct buffer *text)
{
	if (stripped->length < text->length)
		return true;
	buffer_free(stripped);
	return false;
}

bool git_strip_urls(const struct buffer *text, struct buffer *out)
{
	edit_lines(text, strip, NULL, out);
	return keep_if_shorter(out, text);
}

bool git_strip_settings(const struct buffer *text, const struct strings *known, struct buffer *out)
{
	AUTO_BUFFER struct buffer halfway = {0};
	edit_settings(text, strip, (void *)known, &halfway);
	edit_lines(&halfway, strip, (void *)known, out);
	return keep_if_shorter(out, text);
}

static const char *note_credential(const struct place *place, void *known)
{
	if (!streq(place->text, place->stripped))
		strings_add(known, place->text);
	return place->stripped;
}

void git_list_credentials(const struct buffer *text, struct strings *known)
{
	AUTO_BUFFER struct buffer unused = {0};
	edit_settings(text, note_credential, known, &unused);
	edit_lines(text, note_credential, known, &unused);
}

/* What the places of one name held, in order. */
struct originals {
	struct strings texts;
	size_t used;
	UT_hash_handle hh;
	char name[];
};

static void originals_free(struct originals *originals)
{
	strings_free(&originals->texts);
	free(originals);
}

static const char *set_aside(const struct place *place, void *context)
{
	struct originals **table = context, *originals;
	HASH_FIND_STR(*table, place->name, originals);
	if (!originals) {
		originals = xalloc(sizeof(*originals) + strlen(place->name) + 1);
		strcpy(originals->name, place->name);
		HASH_ADD_STR(*table, name, originals);
	}
	strings_add(&originals->texts, place->text);
	return place->stripped;
}

static const char *put_back(const struct place *place, void *context)
{
	struct originals *table = context, *originals;
	HASH_FIND_STR(table, place->name, originals);
	if (!originals || originals->used == originals->texts.count)
		return place->text;
	const char *original = originals->texts.items[originals->used];
	const bool is_in_place = streq(place->text, place->stripped) || streq(place->text, original);
	originals->used += is_in_place;
	return is_in_place ? original : place->text;
}

void git_restore_settings(const struct buffer *edited, const struct buffer *original, struct buffer *out)
{
	struct originals *settings = NULL, *urls = NULL;
	AUTO_BUFFER struct buffer without_values = {0}, stripped = {0}, with_urls = {0};
	edit_settings(original, set_aside, &settings, &without_values);
	edit_lines(&without_values, set_aside, &urls, &stripped);
	edit_lines(edited, put_back, urls, &with_urls);
	edit_settings(&with_urls, put_back, settings, out);
	HASH_FREE_ALL(settings, originals_free);
	HASH_FREE_ALL(urls, originals_free);
}
