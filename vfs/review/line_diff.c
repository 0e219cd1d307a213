#include "vfs/review/line_diff.h"

#define CONTEXT_LINES 3
/* Steps of the search. Past these, each range that is left is given as removed and added whole. */
#define MAX_STEPS 200000000L

struct line {
	const char *text;
	size_t length; /* with its newline, if it has one */
	unsigned hash;
	bool changed;
};

struct range {
	struct line *lines;
	long count;
};

struct search {
	long *forward, *backward; /* the furthest line of `a` reached on each diagonal */
	long steps_left;
};

static struct range split_lines(const struct buffer *text)
{
	struct range range = {0};
	for (size_t offset = 0; offset < text->length;) {
		struct line line = {.text = text->data + offset};
		const char *newline = memchr(line.text, '\n', text->length - offset);
		line.length = newline ? (size_t)(newline + 1 - line.text) : text->length - offset;
		HASH_FNV(line.text, line.length, line.hash);
		APPEND(range.lines, range.count) = line;
		offset += line.length;
	}
	range.lines = range.lines ?: NEW(struct line);
	return range;
}

static bool same_line(const struct line *a, const struct line *b)
{
	return a->hash == b->hash && a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

/* Takes one more edit onto `diagonal`, then all the equal lines that follow. Backward, lines count from the
 * end. */
static long advance(struct search *search, struct range a, struct range b, long edits, long diagonal,
		    bool backward)
{
	long *furthest = backward ? search->backward : search->forward;
	bool by_insertion =
		diagonal == -edits || (diagonal != edits && furthest[diagonal - 1] < furthest[diagonal + 1]);
	long x = by_insertion ? furthest[diagonal + 1] : furthest[diagonal - 1] + 1, y = x - diagonal;
	for (; x < a.count && y < b.count; x++, y++, search->steps_left--)
		if (!same_line(&a.lines[backward ? a.count - 1 - x : x],
			       &b.lines[backward ? b.count - 1 - y : y]))
			break;
	search->steps_left--;
	return furthest[diagonal] = x;
}

/* Searches from both ends for a point that a shortest edit passes through. */
static bool find_middle(struct search *search, struct range a, struct range b, long *x, long *y)
{
	long delta = a.count - b.count;
	search->forward[1] = search->backward[1] = 0;
	for (long edits = 0; edits <= (a.count + b.count + 1) / 2 && search->steps_left > 0; edits++) {
		for (int backward = 0; backward < 2; backward++) {
			const long *opposite = backward ? search->forward : search->backward;
			bool may_meet = (delta & 1) != backward;
			for (long diagonal = -edits; diagonal <= edits; diagonal += 2) {
				long reached = advance(search, a, b, edits, diagonal, backward);
				if (!may_meet || labs(delta - diagonal) > edits - !backward ||
				    reached + opposite[delta - diagonal] < a.count)
					continue;
				*x = backward ? a.count - reached : reached;
				*y = backward ? b.count - (reached - diagonal) : reached - diagonal;
				if (*x >= 0 && *x <= a.count && *y >= 0 && *y <= b.count)
					return true;
			}
		}
	}
	return false;
}

/* Each level of the recursion has half the edits of the one above. */
static void mark_changes(struct search *search, struct range a, struct range b)
{
	for (; a.count && b.count && same_line(a.lines, b.lines); a.count--, b.count--) {
		a.lines++;
		b.lines++;
	}
	for (; a.count && b.count && same_line(&a.lines[a.count - 1], &b.lines[b.count - 1]); a.count--)
		b.count--;
	long x, y;
	if (a.count && b.count && find_middle(search, a, b, &x, &y) && x + y > 0 &&
	    x + y < a.count + b.count) {
		mark_changes(search, (struct range){a.lines, x}, (struct range){b.lines, y});
		mark_changes(search, (struct range){a.lines + x, a.count - x},
			     (struct range){b.lines + y, b.count - y});
		return;
	}
	for (long i = 0; i < a.count; i++)
		a.lines[i].changed = true;
	for (long i = 0; i < b.count; i++)
		b.lines[i].changed = true;
}

static bool is_changed(struct range range, long index)
{
	return index < range.count && range.lines[index].changed;
}

static void add_line(struct buffer *out, const char *sign, const struct line *line)
{
	buffer_add_text(out, sign);
	buffer_add(out, line->text, line->length);
	if (line->text[line->length - 1] != '\n')
		buffer_add_text(out, "\n\\ No newline at end of file\n");
}

static void add_hunk(struct buffer *out, struct range a, struct range b, long x, long y, long x_end,
		     long y_end)
{
	/* An empty side is given by the line before it. */
	buffer_printf(out, "@@ -%ld,%ld +%ld,%ld @@\n", x + (x_end > x), x_end - x, y + (y_end > y),
		      y_end - y);
	while (x < x_end || y < y_end) {
		if (is_changed(a, x)) {
			add_line(out, "-", &a.lines[x++]);
		} else if (is_changed(b, y)) {
			add_line(out, "+", &b.lines[y++]);
		} else {
			add_line(out, " ", &a.lines[x++]);
			y++;
		}
	}
}

static long skip_equal_lines(struct range a, struct range b, long *x, long *y)
{
	long skipped = 0;
	for (; *x < a.count && !is_changed(a, *x) && !is_changed(b, *y); ++*x, ++*y)
		skipped++;
	return skipped;
}

static void add_hunks(struct buffer *out, struct range a, struct range b)
{
	long x = 0, y = 0, gap = skip_equal_lines(a, b, &x, &y);
	while (x < a.count || y < b.count) {
		long x_start = x - MIN(gap, CONTEXT_LINES), y_start = y - MIN(gap, CONTEXT_LINES);
		do {
			while (is_changed(a, x))
				x++;
			while (is_changed(b, y))
				y++;
			gap = skip_equal_lines(a, b, &x, &y);
		} while (gap <= 2 * CONTEXT_LINES && (x < a.count || y < b.count));
		long excess = MAX(0, gap - CONTEXT_LINES);
		add_hunk(out, a, b, x_start, y_start, x - excess, y - excess);
	}
}

static void compare(struct range a, struct range b)
{
	long reach = (a.count + b.count) / 2 + 2;
	AUTO_FREE long *diagonals = xresize(NULL, 4 * reach + 2, sizeof(long));
	struct search search = {diagonals + reach, diagonals + 3 * reach + 1, MAX_STEPS};
	mark_changes(&search, a, b);
}

void line_diff_add_hunks(struct buffer *out, const struct buffer *before, const struct buffer *after)
{
	struct range a = split_lines(before), b = split_lines(after);
	compare(a, b);
	add_hunks(out, a, b);
	free(a.lines);
	free(b.lines);
}

static uint64_t count_changed(struct range range)
{
	uint64_t count = 0;
	for (long i = 0; i < range.count; i++)
		count += range.lines[i].changed;
	return count;
}

void line_diff_count(const struct buffer *before, const struct buffer *after, uint64_t *removed,
		     uint64_t *added)
{
	struct range a = split_lines(before), b = split_lines(after);
	compare(a, b);
	*removed = count_changed(a);
	*added = count_changed(b);
	free(a.lines);
	free(b.lines);
}
