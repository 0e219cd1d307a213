/* A line of a reflog is "OLD NEW WHO WHEN\tWHY". */
#include "vfs/git/merge/merge.h"

struct line {
	const char *start, *end;
	const char *key; /* leaves out OLD, which git rewrites when it drops the line before */
	enum git_side side;
};

struct lines {
	struct line *items;
	size_t count;
};

static void lines_free(struct lines *lines)
{
	free(lines->items);
}

static bool add_lines(struct lines *lines, const struct buffer *text, enum git_side side)
{
	if (text->length > GIT_MERGE_MAX_TEXT_BYTES || strlen(buffer_text(text)) != text->length)
		return false;
	for (const char *start = buffer_text(text); *start;) {
		const char *end = strchrnul(start, '\n');
		size_t length = git_id_length(start);
		/* Git skips a line that is damaged. */
		if (length && start[length] == ' ' && git_id_length(start + length + 1))
			APPEND(lines->items, lines->count) = (struct line){start, end, start + length, side};
		else if (side == GIT_OURS)
			return false;
		start = end + (*end == '\n');
	}
	return true;
}

static int compare_keys(const struct line *a, const struct line *b)
{
	int length = (int)(a->end - a->key);
	return length - (int)(b->end - b->key) ?: memcmp(a->key, b->key, length);
}

static int by_position(const void *a, const void *b)
{
	const struct line *first = a, *second = b;
	return (int)first->side - (int)second->side ?: (int)(first->start - second->start);
}

static int by_key(const void *a, const void *b)
{
	return compare_keys(a, b) ?: by_position(a, b);
}

/* One step taken twice in a second gives two equal lines, so they are counted. */
static void find_added(const struct lines *sorted, struct lines *added)
{
	for (size_t first = 0, end = 0; first < sorted->count; first = end) {
		size_t counts[GIT_SIDE_COUNT] = {0};
		for (; end < sorted->count && !compare_keys(&sorted->items[first], &sorted->items[end]);
		     end++)
			counts[sorted->items[end].side]++;
		const struct line *ours = &sorted->items[first + counts[GIT_BASE]];
		if (counts[GIT_OURS] <= counts[GIT_BASE])
			continue;
		for (size_t i = counts[GIT_THEIRS]; i < counts[GIT_OURS]; i++)
			APPEND(added->items, added->count) = ours[i];
	}
}

enum git_merge_result git_merge_reflog(const struct git_merge *merge, struct buffer *merged)
{
	CLEANUP(lines_free) struct lines all = {0}, added = {0};
	for (enum git_side side = 0; side < GIT_SIDE_COUNT; side++)
		if (!add_lines(&all, git_merge_side(merge, side), side))
			return GIT_MERGE_FAILED;
	if (all.count)
		qsort(all.items, all.count, sizeof(*all.items), by_key);
	find_added(&all, &added);
	if (!added.count)
		return GIT_MERGE_THEIRS;
	qsort(added.items, added.count, sizeof(*added.items), by_position);

	buffer_add(merged, merge->theirs->data, merge->theirs->length);
	if (merged->length && merged->data[merged->length - 1] != '\n')
		buffer_add_text(merged, "\n");
	for (size_t i = 0; i < added.count; i++) {
		buffer_add(merged, added.items[i].start, added.items[i].end - added.items[i].start);
		buffer_add_text(merged, "\n");
	}
	return GIT_MERGE_MADE;
}
