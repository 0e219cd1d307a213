#include "vfs/git/tracked.h"

#include <ctype.h>

#include "vfs/git/index/index.h"

static char *fold(const struct git_tracked *tracked, char *path)
{
	for (char *letter = path; tracked->ignores_case && *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return path;
}

void git_tracked_load(struct git_tracked *tracked, const struct git_repository *repository, bool ignores_case,
		      size_t *budget)
{
	AUTO_GIT_INDEX struct git_index index = {0};
	*tracked = (struct git_tracked){.ignores_case = ignores_case,
					.is_unknown = git_index_load(&index, repository, budget) != 0};
	for (size_t i = 0; i < index.count; i++) {
		struct git_entry *entry = &index.entries[i];
		/* A few bytes of version 4 can spell a long path. */
		*budget -= MIN(*budget, strlen(entry->path));
		if (tracked->is_unknown)
			continue;
		fold(tracked, entry->path);
		if (be32toh(entry->stat.mode) == GIT_MODE_SUBMODULE)
			strings_add_owned(&tracked->paths, xprintf("%s/", entry->path));
		strings_add_owned(&tracked->paths, TAKE(entry->path));
	}
	strings_sort(&tracked->paths);
}

void git_tracked_free(struct git_tracked *tracked)
{
	strings_free(&tracked->paths);
}

static size_t count_before(const struct strings *sorted, const char *key)
{
	size_t low = 0;
	for (size_t high = sorted->count; low < high;) {
		size_t middle = (low + high) / 2;
		if (strcmp(sorted->items[middle], key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool git_tracks(const struct git_tracked *tracked, const char *path, bool is_folder)
{
	AUTO_FREE char *key = fold(tracked, xstrdup(path));
	bool is_named = sorted_strings_contain(&tracked->paths, key);
	if (is_named || !is_folder)
		return is_named;
	AUTO_FREE char *inside = xprintf("%s/", key);
	size_t next = count_before(&tracked->paths, inside);
	return next < tracked->paths.count && starts_with(tracked->paths.items[next], inside);
}

bool git_may_track(const struct git_tracked *tracked, const char *path)
{
	AUTO_FREE char *key = fold(tracked, xstrdup(path));
	size_t count = count_before(&tracked->paths, key);
	if (!count)
		return tracked->is_unknown;
	const char *before = tracked->paths.items[count - 1];
	return starts_with(key, before) && key[strlen(before) - 1] == '/';
}
