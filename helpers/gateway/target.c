#include "helpers/gateway/target.h"

#include <ctype.h>

#include "helpers/gateway/bounds.h"
#include "helpers/gateway/rules.h"

/* What a server may do to a path, in the order in which it would. */
enum {
	DROPS_RAW_PARAMETERS = 1 << 0, /* "/a;b", as servlets do */
	DECODES_DOTS = 1 << 1,         /* but not slashes, as RFC 3986 has it */
	DECODES = 1 << 2,
	DECODES_AGAIN = 1 << 3, /* behind a proxy that has */
	TURNS_BACKSLASHES = 1 << 4,
	DROPS_PARAMETERS = 1 << 5,
	TRIMS_NAMES = 1 << 6, /* of final dots and spaces, as Windows does */
	MERGES_SLASHES = 1 << 7,
	RESOLVES_DOTS = 1 << 8,
};

/* Leaves what is not an escape as it is. A decoded NUL ends the text, as it does for a server in C. */
static void decode_leniently(char *text, bool only_dots)
{
	char *out = text;
	for (; *text; text++) {
		*out++ = *text;
		if (*text != '%' || !isxdigit((uint8_t)text[1]) || !isxdigit((uint8_t)text[2]))
			continue;
		const char byte = (char)strtoul((char[]){text[1], text[2], 0}, NULL, 16);
		if (!only_dots || byte == '.') {
			out[-1] = byte;
			text += 2;
		}
	}
	*out = '\0';
}

static void replace_byte(char *text, char from, char to)
{
	while ((text = strchr(text, from)))
		*text++ = to;
}

/* In place, since nothing grows. */
static void tidy_segments(char *path, unsigned steps)
{
	char *out = path;
	for (const char *at = path, *next; *at; at = next) {
		const char *name = at + 1;
		next = strchrnul(name, '/');
		size_t length = strcspn(name, steps & DROPS_PARAMETERS ? "/;" : "/");
		if ((steps & TRIMS_NAMES) && strspn(name, ".") < length) {
			const char *trimmed = strspn(name, ". ") < length ? ". " : " ";
			while (length && strchr(trimmed, name[length - 1]))
				length--;
		}
		const bool is_dots =
			(steps & RESOLVES_DOTS) && length && length <= 2 && strspn(name, ".") >= length;
		if (is_dots && length == 2)
			out = memrchr(path, '/', out - path) ?: path;
		if (is_dots || (!length && (steps & MERGES_SLASHES))) {
			if (*next)
				continue;
			length = 0;
		}
		*out++ = '/';
		memmove(out, name, length);
		out += length;
	}
	*out = '\0';
}

static char *read_path(const char *raw, unsigned steps)
{
	char *path = xstrdup(raw);
	if (steps & DROPS_RAW_PARAMETERS)
		tidy_segments(path, DROPS_PARAMETERS);
	if (steps & (DECODES | DECODES_DOTS))
		decode_leniently(path, !(steps & DECODES));
	if (steps & DECODES_AGAIN) {
		path[strcspn(path, "?#")] = '\0';
		decode_leniently(path, false);
	}
	if (steps & TURNS_BACKSLASHES)
		replace_byte(path, '\\', '/');
	tidy_segments(path, steps);
	if (!(steps & DECODES))
		decode_leniently(path, false);
	return path;
}

/* Only those that could change this path, so that a plain one is read once. */
static unsigned steps_that_matter(const char *raw, const char *decoded)
{
	unsigned steps = (strchr(raw, ';') ? DROPS_RAW_PARAMETERS : 0) |
			 (strcasestr(raw, "%2e") ? DECODES_DOTS : 0) | (strchr(raw, '%') ? DECODES : 0) |
			 (strpbrk(decoded, "%?#") ? DECODES_AGAIN : 0);
	if (strpbrk(decoded, "%?#\\; ") || strstr(decoded, "./") || decoded[strlen(decoded) - 1] == '.' ||
	    strstr(decoded, "//"))
		steps |= TURNS_BACKSLASHES | DROPS_PARAMETERS | TRIMS_NAMES | MERGES_SLASHES | RESOLVES_DOTS;
	return steps;
}

static void read_query(const char *query, struct strings *parameters)
{
	for (size_t length; *query; query += length + (query[length] != '\0')) {
		length = strcspn(query, "&;");
		if (!length)
			continue;
		char *parameter = xstrndup(query, length);
		replace_byte(parameter, '+', ' ');
		decode_leniently(parameter, false);
		strings_add_owned(parameters, parameter);
	}
}

const char *target_read(const char *text, struct target *target)
{
	*target = (struct target){0};
	if (streq(text, "*")) {
		strings_add(&target->readings, "/");
		return NULL;
	}
	const size_t length = strcspn(text, "?");
	AUTO_FREE char *raw = xstrndup(text, length), *decoded = xstrndup(text, length);
	if (*text != '/' || strchr(text, '#'))
		return "the target is not a path and a query";
	if (!percent_decode(decoded))
		return "the path has a stray % or a control character";
	if (strpbrk(decoded, "\xc0\xc1"))
		return "the path has overlong UTF-8";
	const unsigned possible = steps_that_matter(raw, decoded);
	for (unsigned steps = 0; steps <= possible; steps++) {
		if ((steps & ~possible) || (steps & DECODES ? steps & DECODES_DOTS : steps & DECODES_AGAIN))
			continue;
		AUTO_FREE char *reading = read_path(raw, steps);
		if (strings_contain(&target->readings, reading))
			continue;
		if (target->readings.count == MAX_PATH_READINGS)
			return "servers could read the path in too many ways";
		strings_add(&target->readings, reading);
	}
	read_query(text + length + (text[length] != '\0'), &target->parameters);
	return NULL;
}

void target_free(struct target *target)
{
	strings_free(&target->readings);
	strings_free(&target->parameters);
}

/* The glob's own escapes are decoded already. */
static struct strings wanted_parameters(const char *query)
{
	struct strings wanted = {0};
	for (size_t length; *query; query += length + (query[length] != '\0')) {
		length = strcspn(query, "&;");
		if (length)
			strings_add_owned(&wanted, xstrndup(query, length));
	}
	return wanted;
}

/* A query has no segments, so its slashes are hidden from the matcher. */
static bool parameter_matches(const char *glob, const char *parameter, bool ignores_case)
{
	AUTO_FREE char *flat_glob = xstrdup(glob), *flat = xstrdup(parameter);
	replace_byte(flat_glob, '/', '\n');
	replace_byte(flat, '/', '\n');
	return http_glob_matches(flat_glob, flat, ignores_case);
}

static bool has_each(const struct target *target, const struct strings *wanted, bool ignores_case)
{
	for (size_t i = 0; i < wanted->count; i++) {
		bool is_there = false;
		for (size_t k = 0; k < target->parameters.count && !is_there; k++)
			is_there = parameter_matches(wanted->items[i], target->parameters.items[k],
						     ignores_case);
		if (!is_there)
			return false;
	}
	return true;
}

static bool has_no_other(const struct target *target, const struct strings *wanted)
{
	for (size_t k = 0; k < target->parameters.count; k++) {
		bool is_wanted = false;
		for (size_t i = 0; i < wanted->count && !is_wanted; i++)
			is_wanted = parameter_matches(wanted->items[i], target->parameters.items[k], false);
		if (!is_wanted)
			return false;
	}
	return true;
}

bool target_is_allowed_by(const struct target *target, const char *reading, const char *glob)
{
	const char *query = strchr(glob, '?');
	if (!query)
		return http_glob_matches(glob, reading, false);
	AUTO_FREE char *path = xstrndup(glob, query - glob);
	AUTO_STRINGS struct strings wanted = wanted_parameters(query + 1);
	return http_glob_matches(path, reading, false) && has_each(target, &wanted, false) &&
	       has_no_other(target, &wanted);
}

bool target_is_denied_by(const struct target *target, const char *glob)
{
	const char *query = strchrnul(glob, '?');
	AUTO_FREE char *path = xstrndup(glob, query - glob);
	AUTO_STRINGS struct strings wanted = wanted_parameters(*query ? query + 1 : query);
	for (size_t i = 0; i < target->readings.count; i++) {
		const char *reading = target->readings.items[i];
		const size_t length = strlen(reading);
		AUTO_FREE char *other =
			reading[length - 1] == '/' ? xstrndup(reading, length - 1) : xprintf("%s/", reading);
		if (http_glob_matches(path, reading, true) || http_glob_matches(path, other, true))
			return has_each(target, &wanted, true);
	}
	return false;
}
