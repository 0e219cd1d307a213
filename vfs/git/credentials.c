#include "vfs/git/credentials.h"

#include "vfs/git/repository.h"

#define ENDS_AUTHORITY "/?# \t\r\n"
#define ENDS_URL "\"' \t\r\n"

static bool has_any(const char *text, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcasestr(text, words[i]))
			return true;
	return false;
}

static bool names_a_secret(const char *name)
{
	static const char *const words[] = {"token",    "password",    "passwd",   "passphrase",
					    "smtppass", "secret",      "apikey",   "api-key",
					    "api_key",  "extraheader", "accesskey"};
	return has_any(name, words, ARRAY_SIZE(words));
}

static bool is_secret_setting(const struct git_statement *statement)
{
	static const char *const plain[] = {"true", "false", "yes", "no", "on", "off", "0", "1"};
	if (starts_with(statement->key, "alias."))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
		if (strcasecmp(statement->value, plain[i]) == 0)
			return false;
	const char *name = strrchr(statement->key, '.') + 1;
	if (streq(name, "helper"))
		return !*statement->value ||
		       (strpbrk(statement->value, " \t") && names_a_secret(statement->value));
	return names_a_secret(name) || streq(name, "pass") || streq(name, "pat");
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

/* A part of a text that can hold a credential. */
struct place {
	const char *name; /* the same with the credential as without it */
	const char *text, *stripped;
};

/* Gives what is to stand there. */
typedef const char *place_editor(const struct place *place, void *context);

static void edit_urls(const struct buffer *text, place_editor *edit, void *context, struct buffer *out)
{
	const char *done = buffer_text(text), *end = done + text->length;
	for (const char *mark; (mark = memmem(done, end - done, "://", 3));) {
		const char *start = mark;
		while (start > done && !strchr("\r\n", start[-1]))
			start--;
		start += strspn(start, " \t");
		AUTO_FREE char *line = xstrndup(start, strcspn(start, "\r\n"));
		AUTO_BUFFER struct buffer stripped = {0};
		strip_urls(line, &stripped);
		buffer_add(out, done, start - done);
		buffer_add_text(
			out,
			edit(&(struct place){buffer_text(&stripped), line, buffer_text(&stripped)}, context));
		done = start + strlen(line);
		if (done < end)
			buffer_add(out, done++, 1);
	}
	buffer_add(out, done, end - done);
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
	if (!is_secret_setting(statement))
		return;
	AUTO_FREE char *text = xstrndup(statement->start, statement->end - statement->start);
	AUTO_FREE char *stripped = *statement->value ? xstrndup(text, strcspn(text, "=") + 1) : xstrdup(text);
	buffer_add(editing->out, editing->done, statement->start - editing->done);
	buffer_add_text(editing->out,
			editing->edit(&(struct place){statement->key, text, stripped}, editing->context));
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
	edit_urls(text, strip, NULL, out);
	return keep_if_shorter(out, text);
}

bool git_strip_settings(const struct buffer *text, const struct strings *known, struct buffer *out)
{
	AUTO_BUFFER struct buffer halfway = {0};
	edit_settings(text, strip, (void *)known, &halfway);
	edit_urls(&halfway, strip, (void *)known, out);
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
	edit_urls(text, note_credential, known, &unused);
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
	edit_urls(&without_values, set_aside, &urls, &stripped);
	edit_urls(edited, put_back, urls, &with_urls);
	edit_settings(&with_urls, put_back, settings, out);
	HASH_FREE_ALL(settings, originals_free);
	HASH_FREE_ALL(urls, originals_free);
}
