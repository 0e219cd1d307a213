#include "vfs/review/git_refs.h"

#include "base/clock.h"
#include "base/message.h"
#include "vfs/git/merge/bookkeeping.h"
#include "vfs/store/body.h"

static void read_whole(int fd, struct buffer *out)
{
	AUTO_CLOSE int own = fd;
	read_to_end(own, out, GIT_MAX_MERGED_BYTES);
}

/* Gives its version, whose mode is 0 unless it is a regular file. */
static struct version read_hosts(const struct diff_tree *tree, const char *path, struct buffer *out)
{
	AUTO_FREE char *folder = xstrndup(path, MAX(path_last_name(path) - path - 1, 0));
	AUTO_FILE struct file file = {0};
	if (view_look_up(&tree->before, &(struct file){{.mode = S_IFDIR}, .source = folder}, path, &file) ||
	    !S_ISREG(file.version.mode))
		return (struct version){0};
	read_whole(view_open(&tree->before, &file), out);
	return file.version;
}

/* Loose or packed. Gives the version of the loose file. */
static struct version read_hosts_ref(const struct diff_tree *tree, const char *path, struct buffer *value)
{
	const struct version loose = read_hosts(tree, path, value);
	const char *name = git_ref_name(path);
	AUTO_FREE char *packed_path = xprintf("%.*spacked-refs", (int)(name - path), path);
	AUTO_BUFFER struct buffer packed = {0};
	if (!loose.mode)
		read_hosts(tree, packed_path, &packed);
	git_packed_ref(&packed, name, value);
	return loose;
}

bool branch_conflicts(const struct change *change, const struct base *base)
{
	struct diff_tree *tree = change->tree;
	AUTO_BUFFER struct buffer original = {0}, ours = {0}, theirs = {0};
	if (!S_ISREG(change->after.version.mode))
		return false;
	read_whole(body_open(tree->after.store, base->copy, O_RDONLY), &original);
	read_whole(view_open(&tree->after, &change->after), &ours);
	read_hosts_ref(tree, base->path, &theirs);
	return git_ref_verdict(buffer_text(&original), buffer_text(&ours), buffer_text(&theirs)) ==
	       GIT_REF_CONFLICT;
}

bool leaves_hosts_commits(const struct change *change, const struct base *base)
{
	struct diff_tree *tree = change->tree;
	AUTO_BUFFER struct buffer head = {0}, then = {0}, now = {0};
	read_hosts(tree, change_relative_path(change), &head);
	AUTO_FREE char *branch = git_branch_of_head(change_relative_path(change), buffer_text(&head));
	if (!branch || !S_ISREG(change->after.version.mode))
		return false;
	const struct version loose = read_hosts_ref(tree, branch, &now);
	/* An earlier trapbox did not note where the branch was. */
	if (!base || !base->copy)
		return time_before(change->after.version.modified, loose.modified);
	read_whole(body_open(tree->after.store, base->copy, O_RDONLY), &then);
	return !streq(buffer_text(&then), buffer_text(&now));
}

static bool is_head(const struct change *change)
{
	return change->group == GROUP_GIT && S_ISREG(change->after.version.mode) &&
	       git_file_kind(change->path, NULL) == GIT_FILE_HEAD;
}

const char *ref_overwrite_cost(const struct change *change)
{
	if (is_head(change))
		return "--overwrite would switch the host away from what it has committed or checked out";
	const char *path = change_relative_path(change);
	if (change->group != GROUP_GIT || !S_ISREG(change->after.version.mode) ||
	    git_ref_name(path) == path || git_file_kind(change->path, NULL) == GIT_FILE_REFLOG)
		return NULL;
	return "--overwrite would take the host's new commits off it";
}

void advise_keeping_both(const struct change *change)
{
	const char *path = change_relative_path(change),
		   *name = is_head(change) ? "HEAD" : git_ref_name(path);
	AUTO_FREE char *branch =
		is_head(change) ? git_branch_of_head(change->path, "ref: refs/heads/NEW")
				: xprintf("%.*srefs/heads/NEW", (int)(name - change->path), change->path);
	notice("to keep both sides' commits: `git branch NEW %s` in the sandbox, then "
	       "`trapbox apply NAME --all %s` and `git merge NEW`",
	       name, branch);
}

static char *describe_head(const struct file_view *view, const struct file *file)
{
	AUTO_BUFFER struct buffer head = {0};
	read_whole(view_open(view, file), &head);
	const char *text = buffer_text(&head);
	const bool is_branch = starts_with(text, "ref: refs/heads/");
	text += is_branch ? strlen("ref: refs/heads/") : 0;
	return xprintf("%s %.*s", is_branch ? "branch" : "commit",
		       (int)MIN(strcspn(text, "\n"), is_branch ? NAME_MAX : 12), text);
}

void report_switch(const struct change *change)
{
	if (!S_ISREG(change->before.version.mode) || !is_head(change))
		return;
	AUTO_FREE char *from = describe_head(&change->tree->before, &change->before),
		       *to = describe_head(&change->tree->after, &change->after);
	if (!streq(from, to))
		notice("%s: switching the host from %s to %s", change->path, from, to);
}
