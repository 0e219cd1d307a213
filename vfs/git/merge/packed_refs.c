/* The file packed-refs has a line "ID NAME" for each ref. For a tag, "^ID" may follow with what it leads to.
 */
#include "base/files.h"
#include "vfs/git/merge/merge.h"

#define HEADER "# pack-refs with:"

struct ref {
	const char *name, *id;
	const char *peeled; /* or NULL */
	enum git_side side;
};

struct refs {
	struct buffer texts[GIT_SIDE_COUNT]; /* cut up */
	struct ref *items;
	size_t count;
	/* Whether some side does not promise a "^ID" for each tag: in refs/tags, or anywhere. */
	bool lacks_peeled, lacks_fully_peeled;
};

static void refs_free(struct refs *refs)
{
	for (enum git_side side = 0; side < GIT_SIDE_COUNT; side++)
		buffer_free(&refs->texts[side]);
	free(refs->items);
}

static bool add_line(struct refs *refs, char *line, enum git_side side)
{
	if (*line == '^') {
		struct ref *last = refs->count ? &refs->items[refs->count - 1] : NULL;
		if (!last || last->side != side || last->peeled)
			return false;
		last->peeled = line + 1;
		return *last->peeled && git_id_length(last->peeled) == strlen(last->peeled);
	}
	size_t length = git_id_length(line);
	if (!length || line[length] != ' ' || !line[length + 1])
		return false;
	line[length] = '\0';
	APPEND(refs->items, refs->count) = (struct ref){line + length + 1, line, NULL, side};
	return true;
}

static bool add_side(struct refs *refs, const struct buffer *text, enum git_side side)
{
	if (!text->length)
		return true;
	if (text->length > GIT_MERGE_MAX_TEXT_BYTES || strlen(text->data) != text->length ||
	    text->data[text->length - 1] != '\n')
		return false;
	struct buffer *copy = &refs->texts[side];
	buffer_add(copy, text->data, text->length);
	const char *traits = "";
	FOR_EACH_LINE(line, copy) {
		if (line == copy->data && starts_with(line, HEADER))
			traits = line;
		else if (!add_line(refs, line, side))
			return false;
	}
	refs->lacks_peeled |= side != GIT_BASE && !strstr(traits, " peeled ");
	refs->lacks_fully_peeled |= side != GIT_BASE && !strstr(traits, " fully-peeled ");
	return true;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct ref *)a)->name, ((const struct ref *)b)->name);
}

static bool is_same(const struct ref *a, const struct ref *b)
{
	return a && b ? streq(a->id, b->id) : a == b;
}

static struct short_text value_of(const struct ref *ref)
{
	return ref ? short_printf("%s\n", ref->id) : (struct short_text){""};
}

/* For one that ours has changed. Gives 1 if that is to stand, 0 if not, and -1 for a conflict. */
static int takes_ours(const struct git_merge *merge, const struct ref *const on[GIT_SIDE_COUNT])
{
	const struct short_text base = value_of(on[GIT_BASE]), ours = value_of(on[GIT_OURS]),
				theirs = value_of(on[GIT_THEIRS]);
	if (on[GIT_OURS] && merge->keeps_packed)
		return merge->keeps_packed(merge->context, on[GIT_OURS]->name, base.text, ours.text,
					   theirs.text);
	const enum git_ref_verdict verdict = git_ref_verdict(base.text, ours.text, theirs.text);
	return verdict == GIT_REF_CONFLICT ? -1 : verdict == GIT_REF_OURS;
}

/* Leaves the merged refs in `refs`. */
static enum git_merge_result choose(const struct git_merge *merge, struct refs *refs)
{
	enum git_merge_result result = GIT_MERGE_THEIRS;
	size_t kept = 0;
	for (size_t next = 0; next < refs->count;) {
		const struct ref *on[GIT_SIDE_COUNT] = {0}, *first = &refs->items[next];
		for (; next < refs->count && streq(refs->items[next].name, first->name); next++) {
			if (on[refs->items[next].side])
				return GIT_MERGE_FAILED;
			on[refs->items[next].side] = &refs->items[next];
		}
		const struct ref *chosen = on[GIT_THEIRS];
		const int takes = is_same(on[GIT_OURS], on[GIT_BASE]) ? 0 : takes_ours(merge, on);
		if (takes < 0)
			return GIT_MERGE_FAILED;
		if (takes && !is_same(on[GIT_OURS], chosen)) {
			chosen = on[GIT_OURS];
			result = GIT_MERGE_MADE;
		}
		if (chosen)
			refs->items[kept++] = *chosen;
	}
	refs->count = kept;
	return result;
}

/* Git allows no ref "a" beside a ref "a/b". */
static bool has_refs_below(const struct refs *refs, size_t index)
{
	AUTO_FREE char *inside = xprintf("%s/", refs->items[index].name);
	size_t low = index;
	for (size_t high = refs->count; low < high;) {
		size_t middle = (low + high) / 2;
		if (strcmp(refs->items[middle].name, inside) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < refs->count && starts_with(refs->items[low].name, inside);
}

enum git_merge_result git_merge_packed_refs(const struct git_merge *merge, struct buffer *merged)
{
	CLEANUP(refs_free) struct refs refs = {0};
	for (enum git_side side = 0; side < GIT_SIDE_COUNT; side++)
		if (!add_side(&refs, git_merge_side(merge, side), side))
			return GIT_MERGE_FAILED;
	if (refs.count)
		qsort(refs.items, refs.count, sizeof(*refs.items), by_name);
	enum git_merge_result result = choose(merge, &refs);
	if (result != GIT_MERGE_MADE)
		return result;

	buffer_printf(merged, HEADER "%s%s sorted \n", refs.lacks_peeled ? "" : " peeled",
		      refs.lacks_fully_peeled ? "" : " fully-peeled");
	for (size_t i = 0; i < refs.count; i++) {
		if (has_refs_below(&refs, i))
			return GIT_MERGE_FAILED;
		buffer_printf(merged, "%s %s\n", refs.items[i].id, refs.items[i].name);
		if (refs.items[i].peeled)
			buffer_printf(merged, "^%s\n", refs.items[i].peeled);
	}
	return GIT_MERGE_MADE;
}
