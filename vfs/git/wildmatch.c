/* The patterns of gitignore(5). fnmatch() has no "**", and differs on broken sets and on case. */
#include "vfs/git/wildmatch.h"

#include <ctype.h>

#include "base/base.h"

static int is_space_to_git(int letter)
{
	return letter && strchr(" \t\n\r", letter);
}

static const struct {
	const char *name;
	int (*has)(int letter);
} classes[] = {
	{"[:alnum:]", isalnum}, {"[:alpha:]", isalpha},         {"[:blank:]", isblank},
	{"[:cntrl:]", iscntrl}, {"[:digit:]", isdigit},         {"[:graph:]", isgraph},
	{"[:lower:]", islower}, {"[:print:]", isprint},         {"[:punct:]", ispunct},
	{"[:upper:]", isupper}, {"[:space:]", is_space_to_git}, {"[:xdigit:]", isxdigit},
};

/* A byte of the path. Both are the same unless case is ignored. */
struct letter {
	unsigned char lower, upper;
};

static bool is_class(const char *text)
{
	const char *end = starts_with(text, "[:") ? strchr(text + 2, ']') : NULL;
	return end && end > text + 2 && end[-1] == ':';
}

/* NULL if there is no such class. */
static const char *read_class(const char *text, struct letter letter, bool *is_member)
{
	for (size_t i = 0; i < ARRAY_SIZE(classes); i++) {
		if (starts_with(text, classes[i].name)) {
			*is_member |= classes[i].has(letter.lower) || classes[i].has(letter.upper);
			return text + strlen(classes[i].name);
		}
	}
	return NULL;
}

/* NULL at the end of the pattern. */
static const char *read_member(const char *text, unsigned char *member)
{
	text += *text == '\\';
	*member = *text;
	return *text ? text + 1 : NULL;
}

/* `set` follows a '['. A set that is broken matches nothing. */
static const char *match_set(const char *set, struct letter letter)
{
	bool is_negated = *set == '!' || *set == '^', is_member = false;
	set += is_negated;
	do {
		unsigned char low, high;
		if (is_class(set)) {
			set = read_class(set, letter, &is_member);
			continue;
		}
		set = read_member(set, &low);
		is_member |= low == letter.lower;
		if (set && set[0] == '-' && set[1] != ']') {
			set = read_member(set + 1, &high);
			is_member |= (low <= letter.lower && letter.lower <= high) ||
				     (low <= letter.upper && letter.upper <= high);
		}
	} while (set && *set != ']');
	return set && is_member != is_negated ? set + 1 : NULL;
}

/* The rest of the pattern if its first item matches, else NULL. Git folds no letter in a set or an escape. */
static const char *match_byte(const char *pattern, unsigned char byte, bool ignores_case)
{
	struct letter letter = {byte, byte};
	if (ignores_case)
		letter = (struct letter){tolower(byte), toupper(byte)};
	unsigned char item = *pattern;
	if (item == '?' || item == '[')
		return byte == '/' ? NULL : item == '?' ? pattern + 1 : match_set(pattern + 1, letter);
	if (item == '\\')
		return (unsigned char)pattern[1] == letter.lower ? pattern + 2 : NULL;
	return item == letter.lower || item == letter.upper ? pattern + 1 : NULL;
}

struct position {
	const char *pattern, *path;
};

static const char *next_name(const char *path)
{
	const char *slash = strchr(path, '/');
	return slash ? slash + 1 : NULL;
}

/* Only the last "*" and the last "**" ever need to take more, so no pattern takes exponential time. */
bool git_wildmatch(const char *pattern, const char *path, bool ignores_case)
{
	struct position at = {pattern, path}, star = {0}, any_depth = {0};
	while (at.path && (*at.pattern || *at.path)) {
		const char *rest;
		if (*at.pattern == '*') {
			rest = at.pattern + strspn(at.pattern, "*");
			bool may_cross =
				rest - at.pattern > 1 && (at.pattern == pattern || at.pattern[-1] == '/');
			if (may_cross && !*rest)
				return true;
			star = (struct position){0};
			if (may_cross && *rest == '/')
				at = any_depth = (struct position){rest + 1, at.path};
			else if (may_cross && starts_with(rest, "\\/"))
				at = any_depth = (struct position){rest + 2, next_name(at.path)};
			else
				at = star = (struct position){rest, at.path};
		} else if (*at.path && (rest = match_byte(at.pattern, *at.path, ignores_case))) {
			if (*at.path == '/')
				star = (struct position){0};
			at = (struct position){rest, at.path + 1};
		} else if (star.path && *star.path && *star.path != '/') {
			star.path++;
			at = star;
		} else {
			star = (struct position){0};
			any_depth.path = any_depth.path ? next_name(any_depth.path) : NULL;
			at = any_depth;
		}
	}
	return at.path;
}
