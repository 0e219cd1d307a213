/* A change as `git apply` reads it. What that format cannot carry becomes a comment, which git skips. */
#include "base/message.h"
#include "vfs/diff.h"
#include "vfs/line_diff.h"

struct side {
	unsigned mode; /* as git spells it; 0 where git would see nothing */
	struct buffer text;
};

static void free_side(struct side *side)
{
	buffer_free(&side->text);
}

static int read_side(struct vfs_node *node, struct side *side)
{
	if (!node || (vfs_type(node) != S_IFREG && vfs_type(node) != S_IFLNK))
		return 0;
	side->mode =
		vfs_type(node) == S_IFLNK ? S_IFLNK : S_IFREG | (node->attr->st_mode & S_IXUSR ? 0755 : 0644);
	int err = diff_read(node, &side->text, PATCH_MAX_FILE_BYTES);
	return err ?: strlen(buffer_text(&side->text)) < side->text.length ? -EILSEQ : 0;
}

static void add_name(struct buffer *out, const char *prefix, const char *label)
{
	AUTO_BUFFER struct buffer name = {0};
	for (const unsigned char *c = (const unsigned char *)label; *c; c++) {
		if (*c < ' ' || *c > '~')
			buffer_printf(&name, "\\%03o", *c);
		else if (*c == '"' || *c == '\\')
			buffer_printf(&name, "\\%c", *c);
		else
			buffer_add(&name, c, 1);
	}
	const char *quote = strpbrk(buffer_text(&name), " \\") ? "\"" : "";
	buffer_printf(out, " %s%s%s%s", quote, prefix, buffer_text(&name), quote);
}

static void add_file_line(struct buffer *out, const char *sign, const char *prefix, const char *label,
			  const struct side *side)
{
	buffer_add_text(out, sign);
	add_name(out, side->mode ? prefix : "", side->mode ? label : "/dev/null");
	buffer_add_text(out, "\n");
}

static void add_file(struct buffer *out, const char *label, const struct side *before,
		     const struct side *after)
{
	bool same_text = streq(buffer_text(&before->text), buffer_text(&after->text));
	if (same_text && before->mode == after->mode)
		return;
	buffer_add_text(out, "diff --git");
	add_name(out, "a/", label);
	add_name(out, "b/", label);
	buffer_add_text(out, "\n");
	if (!before->mode)
		buffer_printf(out, "new file mode %o\n", after->mode);
	else if (!after->mode)
		buffer_printf(out, "deleted file mode %o\n", before->mode);
	else if (before->mode != after->mode)
		buffer_printf(out, "old mode %o\nnew mode %o\n", before->mode, after->mode);
	if (same_text)
		return;
	add_file_line(out, "---", "a/", label, before);
	add_file_line(out, "+++", "b/", label, after);
	line_diff_add_hunks(out, &before->text, &after->text);
}

static void add_comment(struct buffer *out, const struct change *change, const char *label, const char *what,
			const char *why)
{
	buffer_printf(out, "# %c ", change->kind);
	buffer_add_escaped(out, label);
	buffer_printf(out, ": %s: %s\n", what, why);
}

void patch_add(struct buffer *out, const struct change *change, const char *base)
{
	static const struct side nothing;
	const char *below = path_below(change->path, base), *label = *below ? below : ".";
	CLEANUP(free_side) struct side before = {0}, after = {0};
	if (change->risk)
		add_comment(out, change, label, "risky", change->risk);
	if (change->conflicts)
		add_comment(out, change, label, "conflict", "changed on the host meanwhile");
	const char *left_out = change->left_out;
	int err = left_out ? 0 : read_side(change->host, &before) ?: read_side(change->guest, &after);
	if (err)
		left_out = err == -EILSEQ ? "binary" : strerror(-err);
	size_t length = out->length;
	if (!left_out && before.mode && after.mode && ((before.mode ^ after.mode) & S_IFMT)) {
		add_file(out, label, &before, &nothing);
		add_file(out, label, &nothing, &after);
	} else if (!left_out) {
		add_file(out, label, &before, &after);
	}
	if (out->length == length)
		add_comment(out, change, label, "not in this patch", left_out ?: "git does not record it");
}
