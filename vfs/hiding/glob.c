#include "vfs/hiding/glob.h"

#include <fnmatch.h>

#include "base/files.h"

static bool is_any_depth(const char *part)
{
	return streq(part, "**");
}

int glob_parse(const char *line, struct glob *glob)
{
	*glob = (struct glob){.negated = *line == '!'};
	if (*line == '#')
		return -ENODATA;
	AUTO_FREE char *text = xstrdup(line + glob->negated);
	size_t length = strlen(text);
	while (length && strchr(" \r", text[length - 1]) && !(length > 1 && text[length - 2] == '\\'))
		text[--length] = '\0';
	for (; length && text[length - 1] == '/'; glob->folders_only = true)
		text[--length] = '\0';
	glob->anchored = strchr(text, '/');

	char *rest;
	for (char *part = strtok_r(text, "/", &rest); part; part = strtok_r(NULL, "/", &rest))
		if (!streq(part, "."))
			strings_add(&glob->parts, part);
	size_t count = glob->parts.count;
	if (!count || count >= GLOB_MAX_PARTS) {
		glob_free(glob);
		return count ? -E2BIG : -ENODATA;
	}
	/* A last "**" matches what is inside a folder, not the folder. */
	if (glob->anchored && is_any_depth(glob->parts.items[count - 1]))
		strings_add(&glob->parts, "*");
	char initial = glob->parts.items[glob->parts.count - 1][0];
	glob->initial = strchr("*?[\\", initial) ? 0 : glob_initial(initial);
	return 0;
}

void glob_free(struct glob *glob)
{
	strings_free(&glob->parts);
}

static bool name_matches(const struct glob *glob, const char *part, const char *name)
{
	if (strpbrk(part, "*?[\\"))
		return fnmatch(part, name, glob->ignores_case ? FNM_CASEFOLD : 0) == 0;
	return glob->ignores_case ? strcasecmp(part, name) == 0 : streq(part, name);
}

/* Bit N of a state says that the first N parts can account for the names so far. */
static uint64_t skip_any_depth(const struct glob *glob, uint64_t state)
{
	for (size_t i = 0; i < glob->parts.count; i++)
		if ((state >> i & 1) && is_any_depth(glob->parts.items[i]))
			state |= 2ULL << i;
	return state;
}

static uint64_t run(const struct glob *glob, const char *path)
{
	uint64_t state = skip_any_depth(glob, 1);
	while (*path && state) {
		char name[NAME_MAX + 1];
		size_t length = strchrnul(path, '/') - path;
		*(char *)mempcpy(name, path, MIN(length, NAME_MAX)) = '\0';
		path += length + (path[length] == '/');

		uint64_t next = 0;
		for (size_t i = 0; i < glob->parts.count; i++) {
			const char *part = glob->parts.items[i];
			if (!(state >> i & 1))
				continue;
			if (is_any_depth(part))
				next |= 1ULL << i;
			else if (name_matches(glob, part, name))
				next |= 2ULL << i;
		}
		state = skip_any_depth(glob, next);
	}
	return state;
}

bool glob_last_part_matches(const struct glob *glob, const char *name)
{
	return name_matches(glob, glob->parts.items[glob->parts.count - 1], name);
}

bool glob_matches(const struct glob *glob, const char *path, bool is_folder)
{
	if (glob->folders_only && !is_folder)
		return false;
	/* The last name settles most cases, and all for a pattern with no slash. */
	if (!*path || !glob_last_part_matches(glob, path_last_name(path)))
		return false;
	return !glob->anchored || (run(glob, path) >> glob->parts.count & 1);
}

uint64_t glob_progress(const struct glob *glob, const char *path)
{
	return glob->anchored ? run(glob, path) & ((1ULL << glob->parts.count) - 1) : 0;
}

char *glob_quote(const char *text)
{
	struct buffer out = {0};
	for (; *text; text++) {
		bool is_special = strchr("*?[", *text) || (strchr(" \r", *text) && !text[1]);
		if (*text == '\\')
			buffer_add_text(&out, "\\\\");
		else
			buffer_printf(&out, is_special ? "[%c]" : "%c", *text);
	}
	return buffer_take(&out);
}
