#include "supervisor/audit/used_folders.h"

#include "supervisor/audit/denials.h"

void places_add(struct places *places, struct place place)
{
	APPEND(places->items, places->count) = place;
}

static int rank_of_byte(char byte)
{
	return byte == '/' ? 1 : (unsigned char)byte * 2;
}

/* What is in a folder comes straight after it, and at one path the strongest use comes first. */
static int in_tree_order(const void *first, const void *second)
{
	const struct place *a = first, *b = second;
	size_t i = 0;
	while (a->path[i] && a->path[i] == b->path[i])
		i++;
	return rank_of_byte(a->path[i]) - rank_of_byte(b->path[i])
		       ?: b->is_changed - a->is_changed ?: a->is_only_looked_at - b->is_only_looked_at;
}

static void drop_covered(struct places *places)
{
	qsort(places->items, places->count, sizeof(*places->items), in_tree_order);
	const char *readable = NULL, *changeable = NULL;
	size_t kept = 0;
	for (size_t i = 0; i < places->count; i++) {
		struct place place = places->items[i];
		bool is_on_the_way = place.is_only_looked_at && i + 1 < places->count &&
				     path_below(places->items[i + 1].path, place.path);
		bool is_readable = readable && path_below(place.path, readable);
		if (is_on_the_way || (changeable && path_below(place.path, changeable)) ||
		    (is_readable && !place.is_changed)) {
			free(place.path);
			continue;
		}
		readable = is_readable ? readable : place.path;
		changeable = place.is_changed ? place.path : changeable;
		place.is_only_looked_at = false;
		places->items[kept++] = place;
	}
	places->count = kept;
}

/* The deepest folder that holds both, if it is fit to mount. */
static char *shared_folder(const struct view *view, const struct place *a, const struct place *b)
{
	AUTO_FREE char *folder = xstrdup(a->path);
	while (*folder && !path_below(b->path, folder))
		*strrchr(folder, '/') = '\0';
	return *folder && !is_too_broad(view, folder) ? TAKE(folder) : NULL;
}

static size_t depth_of(const char *path)
{
	size_t depth = 0;
	for (; path && *path; path++)
		depth += *path == '/';
	return depth;
}

static bool merge_deepest_neighbours(struct places *places, const struct view *view)
{
	size_t pairs = places->count - 1, deepest = 0;
	AUTO_FREE char **folders = xresize(NULL, pairs, sizeof(*folders));
	for (size_t i = 0; i < pairs; i++) {
		folders[i] = shared_folder(view, &places->items[i], &places->items[i + 1]);
		deepest = MAX(deepest, depth_of(folders[i]));
	}
	for (size_t i = 0; i < pairs; i++) {
		bool is_changed = places->items[i].is_changed || places->items[i + 1].is_changed;
		if (folders[i] && depth_of(folders[i]) == deepest)
			places_add(places, (struct place){TAKE(folders[i]), is_changed, false});
		free(folders[i]);
	}
	return deepest;
}

void places_reduce(struct places *places, const struct view *view)
{
	if (!places->count)
		return;
	do
		drop_covered(places);
	while (places->count > FEW_PLACES && merge_deepest_neighbours(places, view));
}

void places_free(struct places *places)
{
	for (size_t i = 0; i < places->count; i++)
		free(places->items[i].path);
	free(places->items);
}
