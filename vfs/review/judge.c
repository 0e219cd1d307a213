/* What a diff can tell only once it has seen both ends of each move: conflicts, groups, and what is listed.
 */
#include "vfs/git/merge/bookkeeping.h"
#include "vfs/review/git_refs.h"
#include "vfs/store/body.h"

/* What has become of the host's file at a path. */
enum fate {
	FATE_COPIED = 1, /* it has been moved, and the store has a copy */
	FATE_SHOWN = 2,  /* it shows in a folder that has been moved */
	FATE_INTACT = 4, /* what has been moved equals it as it is now */
};

struct judging {
	struct diff *diff;
	unsigned char *fates;
	struct strings mounts; /* on the host */
};

static const struct base *base_of(const struct change *change)
{
	return base_find(change->tree->after.layer, change_relative_path(change));
}

static void find_source(struct judging *judging, struct change *change)
{
	const char *origin = change_origin(change);
	if (!origin || streq(origin, change_relative_path(change)))
		return;
	struct change *source = diff_find(judging->diff, change->tree, origin);
	if (!source || !source->kind || !file_exists(&source->before) ||
	    file_is_folder(&source->before) != file_is_folder(&change->after))
		return;
	const size_t index = source - judging->diff->changes;
	judging->fates[index] |= change->after.source ? FATE_SHOWN : FATE_COPIED;
	const struct base *base = base_of(source);
	if (base && !version_matches(&base->version, &source->before.version) &&
	    files_are_alike(&change->tree->after, &change->after, &change->tree->before, &source->before))
		judging->fates[index] |= FATE_INTACT;
	if (change->kind)
		change->moved_from = index;
}

/* Both sides have made a folder of that name, so the guest will see the host's names in it when it next
 * looks. */
static bool is_made_twice(const struct diff *diff, const struct change *folder)
{
	if (!file_is_folder(&folder->after) || !folder->after.inode || folder->after.inode->origin ||
	    base_of(folder))
		return false;
	const struct change *above = &diff->changes[folder->parent];
	return files_have_one_source(&above->after, &above->before) || is_made_twice(diff, above);
}

static bool is_stranger(const struct judging *judging, const struct change *change, unsigned fate)
{
	if (change->kind != CHANGE_DELETED || (fate & FATE_SHOWN) || base_of(change))
		return false;
	const struct change *parent = &judging->diff->changes[change->parent];
	return parent->is_stranger || is_made_twice(judging->diff, parent);
}

static bool shows_a_folder_that_has_gone(const struct change *change)
{
	const struct inode *folder = change->after.inode;
	return folder && change->after.source && !inode_is_with_parent(folder) &&
	       host_files_folder(&change->tree->host, change->after.source) == -ENOENT;
}

static int stop_at_first(UNUSED const char *name, UNUSED const struct buffer *value, UNUSED void *context)
{
	return 1;
}

/* Only its times or its inode are new. Attributes are not in the checksum, so neither side may have any. */
static bool has_contents_of(const struct change *change, const struct version *base)
{
	const struct file_view *host = &change->tree->before;
	const struct file *file = &change->before;
	if (!base->checksum || !base->number || base->size != file->version.size ||
	    base->mode != file->version.mode || (change->after.inode && change->after.inode->xattrs) ||
	    view_xattrs_visit(host, file, stop_at_first, NULL))
		return false;
	AUTO_CLOSE int fd = view_open(host, file);
	uint32_t checksum;
	return contents_checksum(fd, &checksum) == 0 && checksum == base->checksum;
}

static bool has_conflict(const struct change *change, unsigned fate)
{
	if (file_is_folder(&change->after) &&
	    (!file_exists(&change->before) || file_is_folder(&change->before)))
		return shows_a_folder_that_has_gone(change);
	const struct base *base = base_of(change);
	if (!file_exists(&change->before))
		return base && base->version.mode && !S_ISDIR(base->version.mode);
	const bool is_other_name =
		!file_is_folder(&change->after) && files_have_one_source(&change->after, &change->before);
	if ((fate & (FATE_SHOWN | FATE_INTACT)) || is_other_name)
		return false;
	return !base || !(version_matches(&base->version, &change->before.version) ||
			  has_contents_of(change, &base->version));
}

static void yield(struct change *change)
{
	change->kind = CHANGE_NONE;
	change->yields = true;
	change->conflicts = false;
}

static void judge_gits_own(const struct judging *judging, struct change *change)
{
	const struct change *parent = &judging->diff->changes[change->parent];
	const struct base *base = base_of(change);
	if (!change->conflicts && !file_exists(&change->before) && !base &&
	    !strstr(change->path, "/worktrees/"))
		return;
	const enum git_file kind = git_file_kind(change->path, &judging->mounts);
	const bool repository_stays = file_is_folder(&parent->after) || parent->yields;
	if (kind == GIT_FILE_OTHER_WORKTREE)
		change->left_out = change->left_out ?: "a worktree outside the sandbox";
	else if (repository_stays && ((kind == GIT_FILE_OBJECT && file_exists(&change->before)) ||
				      (kind == GIT_FILE_SCRATCH && change->conflicts)))
		yield(change);
	else if (repository_stays && kind == GIT_FILE_OBJECT)
		change->conflicts = false;
	else if (kind == GIT_FILE_HEAD)
		change->conflicts = change->conflicts || leaves_hosts_commits(change, base);
	else if (base && base->copy && !judging->diff->scope.git_is_merged)
		change->conflicts = kind == GIT_FILE_BRANCH && branch_conflicts(change, base);
}

static void judge_against_host(struct judging *judging)
{
	struct diff *diff = judging->diff;
	FOR_EACH_CHANGE(change, diff)
		find_source(judging, change);
	FOR_EACH_CHANGE(change, diff) {
		const unsigned fate = judging->fates[change - diff->changes];
		change->is_stranger = is_stranger(judging, change, fate);
		if (change->is_stranger)
			change->kind = CHANGE_NONE;
		change->conflicts = change->kind && !layer_is_of_cached_image(change->tree->spec) &&
				    has_conflict(change, fate);
		if (change->kind && change->group == GROUP_GIT && change->parent != NO_CHANGE)
			judge_gits_own(judging, change);
		change->conflicts &= !change->left_out;
	}
}

/* A removal that is half of a move is in view together with the other half, and is applied only if that can
 * be. */
static void join_halves(struct diff *diff, struct change *change)
{
	struct change *source = change->moved_from == NO_CHANGE ? NULL : &diff->changes[change->moved_from];
	if (source && (!source->kind || !change->kind)) {
		change->moved_from = NO_CHANGE;
	} else if (source && source->kind == CHANGE_DELETED) {
		if (source->group == GROUP_PROJECT || change->group == GROUP_PROJECT)
			source->group = change->group = GROUP_PROJECT;
		if (change->left_out && !source->left_out)
			source->left_out = "moved to a path that is never applied";
	}
}

/* Goes from the last change to the first, so that all in a folder is settled before the folder is. */
static void decide_what_is_listed(struct diff *diff)
{
	AUTO_FREE bool *is_implied = xalloc(diff->count + 1);
	for (size_t i = diff->count; i--;) {
		struct change *change = &diff->changes[i];
		if (!change->kind)
			continue;
		const bool has_to_stay = change->holds_hidden && change_removes_folder(change);
		if (has_to_stay)
			change->left_out = "holds hidden files";
		change->listed =
			!is_implied[i] || has_to_stay || change->kind == CHANGE_MODIFIED || change->conflicts;
		diff->listed[change->group] += change->listed;
		if (change->parent == NO_CHANGE)
			continue;
		struct change *parent = &diff->changes[change->parent];
		if (change->group == parent->group || change->group == GROUP_PROJECT ||
		    parent->kind == CHANGE_DELETED)
			is_implied[change->parent] = true;
		if (change_removes_folder(parent) && change->left_out)
			parent->left_out = change->left_out;
	}
}

void diff_judge(struct diff *diff)
{
	const struct diff_scope *scope = &diff->scope;
	struct judging judging = {diff, .fates = xalloc(diff->count + 1)};
	for (size_t i = 0; scope->hidden && i < scope->hidden->anchor_count; i++)
		strings_add(&judging.mounts, scope->hidden->anchors[i].host_path);
	if (!scope->since)
		judge_against_host(&judging);
	FOR_EACH_CHANGE(change, diff)
		join_halves(diff, change);
	decide_what_is_listed(diff);
	strings_free(&judging.mounts);
	free(judging.fates);
}
