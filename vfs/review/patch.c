#include "vfs/review/patch.h"

#include "base/message.h"
#include "vfs/review/binary_patch.h"
#include "vfs/review/git_path.h"
#include "vfs/review/line_diff.h"

/* git looks no further for the NUL that makes a file binary. */
#define PROBE_BYTES 8000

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
			  const struct blob *side)
{
	buffer_add_text(out, sign);
	add_name(out, side->mode ? prefix : "", side->mode ? label : "/dev/null");
	buffer_add_text(out, "\n");
}

static void add_header(struct buffer *out, const char *label, const struct blob *before,
		       const struct blob *after)
{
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
}

/* Gives EILSEQ if it is too large for a diff by lines, or has a NUL among its first bytes. */
static int load_text(const struct blob *blob, struct buffer *text)
{
	if (blob->size > PATCH_MAX_TEXT_BYTES)
		return -EILSEQ;
	char start[PROBE_BYTES];
	size_t size = MIN(blob->size, sizeof(start));
	return blob_read(blob, 0, start, size) ?: memchr(start, '\0', size) ? -EILSEQ : blob_load(blob, text);
}

static bool has_nul(const struct buffer *text)
{
	return strlen(buffer_text(text)) < text->length;
}

static int add_hunks(struct buffer *out, const char *label, const struct blob *before,
		     const struct blob *after)
{
	AUTO_BUFFER struct buffer old = {0}, new = {0};
	int err = load_text(before, &old) ?: load_text(after, &new);
	/* Unlike git, go by a late NUL too: much that carries a patch would cut it there. */
	if (err || has_nul(&old) || has_nul(&new))
		return err ?: -EILSEQ;
	add_file_line(out, "---", "a/", label, before);
	add_file_line(out, "+++", "b/", label, after);
	line_diff_add_hunks(out, &old, &new);
	return 0;
}

static int write_file(struct patch_sink *sink, const char *label, const struct blob *before,
		      const struct blob *after, size_t hash_size)
{
	bool same_bytes;
	int err = blobs_compare(before, after, &same_bytes);
	if (err || (same_bytes && before->mode == after->mode))
		return err ?: PATCH_NOTHING;
	AUTO_BUFFER struct buffer out = {0};
	add_header(&out, label, before, after);
	err = same_bytes ? 0 : add_hunks(&out, label, before, after);
	if (err == -EILSEQ)
		return binary_patch_write(sink, out.data, before, after, hash_size);
	return err ?: sink->write(sink, out.data, out.length);
}

int patch_write(struct patch_sink *sink, const char *label, const struct patch_side *before,
		const struct patch_side *after, size_t hash_size)
{
	static const struct blob nothing = {.fd = -1};
	struct blob old, new;
	int err = blob_of_side(before, &old) ?: blob_of_side(after, &new);
	if (err || (!old.mode && !new.mode))
		return err ?: PATCH_NOTHING;
	if (git_refuses_path(label, S_ISLNK(old.mode) || S_ISLNK(new.mode)))
		return PATCH_REFUSED_PATH;
	if (MAX(old.size, new.size) > BINARY_PATCH_MAX_FILE_BYTES)
		return -EFBIG;
	if (old.mode && new.mode && S_ISLNK(old.mode) != S_ISLNK(new.mode))
		return write_file(sink, label, &old, &nothing, hash_size)
			       ?: write_file(sink, label, &nothing, &new, hash_size);
	return write_file(sink, label, &old, &new, hash_size);
}

int patch_comment(struct patch_sink *sink, char kind, const char *label, const char *what, const char *why)
{
	AUTO_BUFFER struct buffer line = {0};
	buffer_printf(&line, "# %c ", kind);
	buffer_add_escaped(&line, label);
	buffer_printf(&line, ": %s: %s\n", what, why);
	return sink->write(sink, line.data, line.length);
}

int patch_count_lines(const struct patch_side *before, const struct patch_side *after,
		      struct line_counts *counts)
{
	struct blob old, new;
	AUTO_BUFFER struct buffer old_text = {0}, new_text = {0};
	int err = blob_of_side(before, &old) ?: blob_of_side(after, &new);
	err = err ?: load_text(&old, &old_text) ?: load_text(&new, &new_text);
	*counts = (struct line_counts){.is_binary = err == -EILSEQ};
	if (!err)
		line_diff_count(&old_text, &new_text, &counts->removed, &counts->added);
	return counts->is_binary ? 0 : err;
}
