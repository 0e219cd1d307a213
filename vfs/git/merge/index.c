/* Merges indexes path by path. The stages of a path go together, since some of each side make no sense. */
#include "vfs/git/index/index.h"
#include "vfs/git/merge/merge.h"

/* A run of sorted entries. It does not own their paths. */
struct entries {
	struct git_entry *items;
	size_t count;
};

struct merging {
	struct git_index sides[GIT_SIDE_COUNT];
	struct entries from_ours, from_theirs;
	bool differs_from_theirs;
};

static void merging_free(struct merging *merging)
{
	for (enum git_side side = 0; side < GIT_SIDE_COUNT; side++)
		git_index_free(&merging->sides[side]);
	free(merging->from_ours.items);
	free(merging->from_theirs.items);
}

static struct entries all_of(const struct merging *merging, enum git_side side)
{
	return (struct entries){merging->sides[side].entries, merging->sides[side].count};
}

static size_t count_before(struct entries entries, const char *path)
{
	return git_entries_before(entries.items, entries.count, path);
}

/* The first path that does not sort before `path`, or "". */
static const char *first_from(struct entries entries, const char *path)
{
	size_t next = count_before(entries, path);
	return next < entries.count ? entries.items[next].path : "";
}

static bool is_in_sparse_folder(struct entries entries, const char *path)
{
	size_t count = count_before(entries, path);
	return count && git_entry_is_folder(&entries.items[count - 1]) &&
	       starts_with(path, entries.items[count - 1].path);
}

static bool ends_in_slash(const char *path)
{
	return path[strlen(path) - 1] == '/';
}

/* What both sides have changed in such a folder could only be merged by reading its trees. */
static bool is_sparse_on_some_side(const struct merging *merging, const char *path)
{
	return ends_in_slash(path) || is_in_sparse_folder(all_of(merging, GIT_OURS), path) ||
	       is_in_sparse_folder(all_of(merging, GIT_THEIRS), path);
}

static bool are_same(struct entries a, struct entries b)
{
	for (size_t i = 0; i < a.count && a.count == b.count; i++) {
		const struct git_entry *first = &a.items[i], *second = &b.items[i];
		if (first->stat.mode != second->stat.mode || first->flags != second->flags ||
		    first->more_flags != second->more_flags ||
		    memcmp(first->id, second->id, sizeof(first->id)) != 0)
			return false;
	}
	return a.count == b.count;
}

static const char *least_path(const struct entries left[GIT_SIDE_COUNT])
{
	const char *least = NULL;
	for (enum git_side side = 0; side < GIT_SIDE_COUNT; side++)
		if (left[side].count && (!least || strcmp(left[side].items->path, least) < 0))
			least = left[side].items->path;
	return least;
}

static struct entries take_path(struct entries *left, const char *path)
{
	struct entries taken = {left->items, 0};
	for (; left->count && streq(left->items->path, path); left->items++, left->count--)
		taken.count++;
	return taken;
}

static void add_all(struct entries *to, struct entries added)
{
	for (size_t i = 0; i < added.count; i++)
		APPEND(to->items, to->count) = added.items[i];
}

static bool choose_sides(struct merging *merging)
{
	struct entries left[] = {all_of(merging, GIT_BASE), all_of(merging, GIT_OURS),
				 all_of(merging, GIT_THEIRS)};
	for (const char *path; (path = least_path(left));) {
		struct entries base = take_path(&left[GIT_BASE], path),
			       ours = take_path(&left[GIT_OURS], path),
			       theirs = take_path(&left[GIT_THEIRS], path);
		if (are_same(ours, base) || are_same(ours, theirs)) {
			add_all(&merging->from_theirs, theirs);
			continue;
		}
		if (!are_same(theirs, base) && is_sparse_on_some_side(merging, path))
			return false;
		add_all(&merging->from_ours, ours);
		merging->differs_from_theirs = true;
	}
	return true;
}

/* Whether one needs a folder where the other has a file. */
static bool clashes(struct entries entries, const char *path)
{
	AUTO_FREE char *inside = xprintf("%s/", path);
	if (starts_with(first_from(entries, inside), inside))
		return true;
	for (char *slash = strrchr(inside, '/'); slash; slash = strrchr(inside, '/')) {
		*slash = '\0';
		if (*inside && streq(first_from(entries, inside), inside))
			return true;
	}
	return false;
}

/* A clash that ours has in itself is a merge in progress, and stays. */
static bool gives_way(const struct merging *merging, const char *path)
{
	return clashes(merging->from_ours, path) && !streq(first_from(all_of(merging, GIT_OURS), path), path);
}

/*
 * Git distrusts the stat data of a file that is no older than the index. The merged index is newer, so such
 * an entry gets git's own mark for that, a size of 0. The guest's stat data says nothing about the host.
 */
static void withdraw_stat_data(struct merging *merging, time_t written)
{
	for (size_t i = 0; i < merging->from_theirs.count; i++) {
		struct git_stat *data = &merging->from_theirs.items[i].stat;
		if (be32toh(data->modified[0]) >= written)
			data->size = 0;
	}
	for (size_t i = 0; i < merging->from_ours.count; i++) {
		struct git_stat *data = &merging->from_ours.items[i].stat;
		*data = (struct git_stat){.mode = data->mode};
	}
}

static int in_order(const void *a, const void *b)
{
	return git_entry_compare(a, b);
}

static bool write_merged(const struct merging *merging, struct buffer *merged)
{
	struct entries all = {0};
	add_all(&all, merging->from_ours);
	for (size_t i = 0; i < merging->from_theirs.count; i++)
		if (!gives_way(merging, merging->from_theirs.items[i].path))
			APPEND(all.items, all.count) = merging->from_theirs.items[i];
	AUTO_FREE struct git_entry *entries = all.items;
	if (all.count)
		qsort(entries, all.count, sizeof(*entries), in_order);
	for (size_t i = 1; i < all.count; i++)
		if (git_entry_is_folder(&entries[i - 1]) && starts_with(entries[i].path, entries[i - 1].path))
			return false;
	struct git_index index = merging->sides[GIT_THEIRS];
	index.entries = entries;
	index.count = all.count;
	git_index_write(&index, merged);
	return true;
}

static enum git_merge_result merge_with(size_t hash_size, const struct git_merge *merge,
					struct buffer *merged)
{
	CLEANUP(merging_free) struct merging merging = {0};
	for (enum git_side side = 0; side < GIT_SIDE_COUNT; side++) {
		const struct buffer *file = git_merge_side(merge, side);
		merging.sides[side].hash_size = hash_size;
		/* A guest's empty file is damage, and no wish to remove every entry. */
		if (!file->length && side != GIT_OURS)
			continue;
		if (file->length > GIT_INDEX_MAX_BYTES ||
		    git_index_parse(&merging.sides[side], file, hash_size, merge->read_sibling,
				    merge->context))
			return GIT_MERGE_FAILED;
	}
	if (!choose_sides(&merging))
		return GIT_MERGE_FAILED;
	if (!merging.differs_from_theirs)
		return GIT_MERGE_THEIRS;
	withdraw_stat_data(&merging, merge->theirs_written);
	return write_merged(&merging, merged) ? GIT_MERGE_MADE : GIT_MERGE_FAILED;
}

/* An index does not say how long its object names are, but adds up with only one length. */
enum git_merge_result git_merge_index(const struct git_merge *merge, struct buffer *merged)
{
	return merge_with(20, merge, merged) ?: merge_with(32, merge, merged);
}
