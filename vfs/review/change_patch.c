/* A change as `git apply` reads it. What that format cannot carry becomes a comment, which git skips. */
#include "base/message.h"
#include "vfs/review/diff.h"

struct open_side {
	struct patch_side side;
	char target[PATH_MAX];
};

static void close_side(struct open_side *open)
{
	close_fd(&open->side.fd);
}

static int open_side(const struct file_view *view, const struct file *file, struct open_side *open)
{
	open->side.mode = file->version.mode;
	open->side.link_target = open->target;
	if (S_ISLNK(open->side.mode))
		return view_read_link(view, file, open->target);
	open->side.fd = S_ISREG(open->side.mode) ? view_open(view, file) : -1;
	return S_ISREG(open->side.mode) ? MIN(open->side.fd, 0) : 0;
}

static int open_sides(const struct change *change, struct open_side *before, struct open_side *after)
{
	return open_side(&change->tree->before, &change->before, before)
		       ?: open_side(&change->tree->after, &change->after, after);
}

static int write_change(struct patch_sink *sink, const struct change *change, const char *label,
			size_t hash_size)
{
	CLEANUP(close_side) struct open_side before = {.side.fd = -1}, after = {.side.fd = -1};
	const char *why = change->left_out;
	int result = why ? 0 : open_sides(change, &before, &after);
	if (result)
		why = strerror(-result);
	if (!why) {
		result = patch_write(sink, label, &before.side, &after.side, hash_size);
		if (result <= 0)
			return result;
		why = result == PATCH_NOTHING ? "git does not record it" : "git refuses this path";
	}
	return patch_comment(sink, (char)change->kind, label, "not in this patch", why);
}

int patch_add(struct patch_sink *sink, const struct change *change, const char *base, size_t hash_size)
{
	const char *below = path_below(change_shown_path(change), base), *label = *below ? below : ".";
	char kind = (char)change->kind;
	int err = change->risk ? patch_comment(sink, kind, label, "risky", change->risk) : 0;
	if (!err && change->conflicts)
		err = patch_comment(sink, kind, label, "conflict", "changed on the host meanwhile");
	err = err ?: write_change(sink, change, label, hash_size);
	return err ? report_errno(err, "cannot put %s in a patch", change->path) : 0;
}

int change_count_lines(const struct change *change, struct line_counts *counts)
{
	CLEANUP(close_side) struct open_side before = {.side.fd = -1}, after = {.side.fd = -1};
	/* What cannot be read has no lines to count. */
	*counts = (struct line_counts){.is_binary = true};
	int err = open_sides(change, &before, &after) ? 0
						      : patch_count_lines(&before.side, &after.side, counts);
	return err ? report_errno(err, "%s", change->path) : 0;
}
