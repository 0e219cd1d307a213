/* A change as `git apply` reads it. What that format cannot carry becomes a comment, which git skips. */
#include "base/message.h"
#include "vfs/diff.h"

struct open_side {
	struct patch_side side;
	char target[PATH_MAX];
};

static void close_side(struct open_side *open)
{
	close_fd(&open->side.fd);
}

static int open_side(struct vfs_node *node, struct open_side *open)
{
	open->side.mode = node ? node->attr->st_mode : 0;
	open->side.link_target = open->target;
	if (S_ISLNK(open->side.mode))
		return vfs_read_link(node, NULL, open->target);
	struct vfs_opened opened = {.fd = -1};
	int err = S_ISREG(open->side.mode) ? vfs_open(node, O_RDONLY, &opened) : 0;
	open->side.fd = err ? -1 : opened.fd;
	return err;
}

static int write_change(struct patch_sink *sink, const struct change *change, const char *label,
			size_t hash_size)
{
	CLEANUP(close_side) struct open_side before = {.side.fd = -1}, after = {.side.fd = -1};
	const char *why = change->left_out;
	int result = why ? 0 : open_side(change->host, &before) ?: open_side(change->guest, &after);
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
	const char *below = path_below(change->path, base), *label = *below ? below : ".";
	char kind = (char)change->kind;
	int err = change->risk ? patch_comment(sink, kind, label, "risky", change->risk) : 0;
	if (!err && change->conflicts)
		err = patch_comment(sink, kind, label, "conflict", "changed on the host meanwhile");
	err = err ?: write_change(sink, change, label, hash_size);
	return err ? report_errno(err, "cannot put %s in a patch", change->path) : 0;
}
