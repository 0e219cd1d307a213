/* The walk that compares a layer with the host. It goes only where the guest has changed something. */
#include "vfs/diff.h"

#include "base/clock.h"
#include "base/message.h"
#include "vfs/hide.h"
#include "vfs/mount.h"

struct walk {
	struct diff *diff;
	struct diff_tree *tree;
	enum diff_depth depth;
	struct buffer path; /* on the host */
	struct git_ignores *ignores;
	struct strings origins; /* of the layer's folders, sorted */
};

/* One name on both sides, and what it inherits from the folders above it. */
struct place {
	struct vfs_node *guest, *host;
	size_t parent;
	enum change_group group;
	const char *left_out;
	const struct git_level *git;
	bool carried; /* the host's folder lives on in the sandbox under another name */
};

static const char *relative_path(const struct walk *walk)
{
	return buffer_text(&walk->path) + walk->tree->top_length;
}

static const struct baseline *baseline_here(const struct walk *walk)
{
	return baseline_find(walk->tree->layer, relative_path(walk), false);
}

static bool host_has_changed(const struct walk *walk, const struct place *place)
{
	const struct baseline *baseline = baseline_here(walk);
	if (is_folder(place->guest) && (!place->host || is_folder(place->host)))
		return false;
	if (!place->host)
		return baseline && !S_ISDIR(baseline->mode);
	return baseline ? !baseline_matches(baseline, place->host->attr) : !place->carried;
}

/* A copy that the guest made and never altered must not undo what the host has done since. */
static bool guest_has_only_copied(const struct walk *walk, const struct vfs_node *guest)
{
	const struct baseline *baseline = baseline_here(walk);
	if (!guest || !baseline || !is_in_place(guest, relative_path(walk)))
		return false;
	const struct stat *attr = guest->attr;
	if (vfs_is_dir(guest))
		return attr->st_mode == baseline->mode;
	return attr->st_mode == baseline->mode && (uint64_t)attr->st_size == baseline->size &&
	       time_equal(attr->st_mtim, baseline->modified);
}

/* apply makes a folder writable while it works there, and may have been killed before it undid that. */
static bool host_folder_mode_has_changed(const struct walk *walk, const struct vfs_node *host)
{
	const struct baseline *baseline = baseline_here(walk);
	return baseline && host->attr->st_mode != baseline->mode &&
	       host->attr->st_mode != (baseline->mode | S_IWUSR);
}

static bool differs(const struct walk *walk, const struct place *place)
{
	if (!is_folder(place->guest) && host_has_changed(walk, place) &&
	    guest_has_only_copied(walk, place->guest))
		return false;
	if (is_folder(place->guest) && is_folder(place->host) &&
	    host_folder_mode_has_changed(walk, place->host) && guest_has_only_copied(walk, place->guest))
		return false;
	return !place->guest || !place->host || !diff_nodes_are_alike(place->guest, place->host);
}

static bool is_ignored(struct walk *walk, const struct place *place)
{
	const struct diff_git *git = walk->diff->git;
	if (!walk->ignores)
		walk->ignores = git->open_ignores(walk->tree->layer->host_path);
	return git->is_ignored(walk->ignores, buffer_text(&walk->path),
			       is_folder(place->guest ?: place->host));
}

static bool is_executable(const struct vfs_node *node)
{
	return node && vfs_type(node) == S_IFREG && (node->attr->st_mode & 0111);
}

static size_t add_change(struct walk *walk, const struct place *place)
{
	struct change change = {
		.tree = walk->tree,
		.guest = place->guest,
		.host = place->host,
		.parent = place->parent,
		.kind = !place->host    ? CHANGE_ADDED
			: !place->guest ? CHANGE_DELETED
					: CHANGE_MODIFIED,
		.group = place->group,
		.left_out = place->left_out,
		.conflicts = !place->left_out && host_has_changed(walk, place),
		.new_executable = is_executable(place->guest) && !is_executable(place->host),
	};
	mode_t type = place->guest ? vfs_type(place->guest) : 0;
	if (type == S_IFCHR || type == S_IFBLK || type == S_IFSOCK)
		change.left_out = type == S_IFSOCK ? "a socket" : "a device";
	if (change.group == GROUP_PROJECT && is_ignored(walk, place))
		change.group = GROUP_IGNORED;
	if (walk->depth == DIFF_TO_REVIEW)
		change.path = xstrdup(walk->path.length ? walk->path.data : "/");
	if (change.path && place->guest && !change.left_out)
		change.risk = risk_of(&change, place->git);
	APPEND(walk->diff->changes, walk->diff->count) = change;
	return walk->diff->count - 1;
}

static int count_entry(UNUSED const struct dirent64 *entry, void *count)
{
	++*(size_t *)count;
	return 0;
}

static bool holds_hidden_names(struct vfs_node *host, size_t visible)
{
	size_t count = 0;
	return visit_folder(host_folder_fd(host), count_entry, &count) == 0 && count > visible;
}

static int names_to_compare(const struct walk *walk, const struct place *place, struct strings *names)
{
	if (place->guest && is_in_place(place->guest, relative_path(walk)) && vfs_is_dir(place->guest)) {
		FOR_EACH_CHILD(child, place->guest)
			if (child->stored)
				strings_add(names, child->name);
		return 0;
	}
	int err = is_folder(place->host) ? diff_list(place->host, names) : 0;
	if (!err && !is_folder(place->guest) && holds_hidden_names(place->host, names->count))
		walk->diff->changes[place->parent].holds_hidden = true;
	return err ?: is_folder(place->guest) ? diff_list(place->guest, names) : 0;
}

static const char *reason_to_leave_out(const struct walk *walk, const struct place *folder,
				       const struct place *place, const char *name)
{
	if (walk->path.length >= PATH_MAX)
		return "its path is too long";
	if (place->host)
		return NULL;
	if (starts_with(name, DRAFT_PREFIX))
		return "a reserved name";
	const struct vfs_mount *mount = walk->tree->host;
	struct stat st;
	bool hidden = (mount->vfs->hidden &&
		       hide_matches(mount->vfs->hidden, walk->path.data, is_folder(place->guest),
				    mount->host->options.hides_secrets)) ||
		      (is_folder(folder->host) &&
		       fstatat(host_folder_fd(folder->host), name, &st, AT_SYMLINK_NOFOLLOW) == 0);
	return hidden ? "a hidden name" : NULL;
}

static bool is_carried(const struct walk *walk, const struct place *place)
{
	if (is_folder(place->guest) && is_in_place(place->guest, relative_path(walk)))
		return false;
	return sorted_strings_contain(&walk->origins, relative_path(walk)) ||
	       (place->carried && !baseline_here(walk));
}

static int compare(struct walk *walk, struct place place);

static int compare_name(struct walk *walk, const struct place *folder, const char *name)
{
	struct place place = *folder;
	int err = diff_lookup(folder->guest, name, &place.guest)
			  ?: diff_lookup(folder->host, name, &place.host);
	if (err)
		return report_errno(err, "%s", walk->path.data);
	if ((!place.guest && !place.host) ||
	    (place.guest && place.guest->inode && place.guest->inode->generated))
		return 0;
	/* The host has added it to a folder that the guest had made anew. */
	if (!place.guest && is_folder(folder->guest) && !folder->carried && !baseline_here(walk))
		return 0;
	place.left_out = place.left_out ?: reason_to_leave_out(walk, folder, &place, name);
	if (place.group != GROUP_IMAGE && strcasecmp(name, ".git") == 0)
		place.group = GROUP_GIT;
	return compare(walk, place);
}

static int compare_contents(struct walk *walk, struct place place)
{
	AUTO_STRINGS struct strings names = {0};
	int err = names_to_compare(walk, &place, &names);
	if (err)
		return report_errno(err, "%s", buffer_text(&walk->path));
	strings_sort(&names);
	size_t length = walk->path.length;
	struct git_level level = {length, place.git};
	if (strcasecmp(path_last_name(buffer_text(&walk->path)), ".git") == 0 ||
	    looks_like_git_folder(place.guest, place.host))
		place.git = &level;
	place.carried = is_carried(walk, &place);
	for (size_t i = 0; !err && i < names.count; i++) {
		if (i && streq(names.items[i], names.items[i - 1]))
			continue;
		buffer_printf(&walk->path, "/%s", names.items[i]);
		err = compare_name(walk, &place, names.items[i]);
		buffer_set_length(&walk->path, length);
	}
	return err;
}

/* Recursion ends at PATH_MAX, and so within 2048 levels. */
static int compare(struct walk *walk, struct place place)
{
	struct diff *diff = walk->diff;
	if (place.guest && place.guest->inode)
		inode_refresh(place.guest->inode);
	bool is_too_deep = walk->path.length >= PATH_MAX;
	bool changed = differs(walk, &place) || (is_too_deep && is_folder(place.guest));
	if (changed)
		place.parent = add_change(walk, &place);
	if (is_too_deep || !(is_folder(place.guest) || (changed && is_folder(place.host))))
		return 0;
	int err = compare_contents(walk, place);
	/* The host has removed a folder that the guest only passed through. */
	if (changed && place.parent == diff->count - 1 && !is_folder(place.host) &&
	    guest_has_only_copied(walk, place.guest))
		free(diff->changes[--diff->count].path);
	return err;
}

static int open_host_side(struct diff_tree *tree)
{
	const struct vfs_mount *mount = tree->layer->mount;
	const char *top = tree->layer->host_path;
	char real_path[PATH_MAX];
	struct vfs_mount **kept = &tree->layer->host_side;
	int err = *kept ? vfs_stat((*kept)->root, &(struct stat){0})
			: write_through_mount(mount->vfs, top, &mount->host->options, kept);
	tree->host = *kept;
	err = err ?: read_link_at(AT_FDCWD, fd_path(tree->host->root->fd).text, real_path);
	if (err)
		return report_errno(err, "%s", top);
	if (!streq(real_path, top))
		return report_error("%s now leads through a symbolic link, to %s", top, real_path);
	tree->top_length = streq(top, "/") ? 0 : strlen(top);
	return 0;
}

/* A mount may start inside a repository's folder, as the common folder of a worktree does. */
static struct place top_place(const struct diff_tree *tree, struct git_level *above)
{
	struct place place = {
		.guest = tree->layer->mount->root, .host = tree->host->root, .parent = NO_CHANGE};
	const char *top = tree->layer->host_path, *git = strstr(top, "/.git/");
	if (git) {
		*above = (struct git_level){git - top + strlen("/.git"), NULL};
		place.git = above;
	}
	if (tree->layer->role == LAYER_IMAGE)
		place.group = GROUP_IMAGE;
	else if (git || streq(path_last_name(top), ".git") || looks_like_git_folder(NULL, place.host))
		place.group = GROUP_GIT;
	return place;
}

static int compare_layer(struct diff *diff, struct layer *layer, enum diff_depth depth)
{
	struct diff_tree *tree = NEW(struct diff_tree);
	tree->layer = layer;
	LL_APPEND(diff->trees, tree);
	int err = open_host_side(tree);
	if (err)
		return err;
	if (depth == DIFF_TO_REVIEW) {
		tree->is_work_tree = list_paths_run_by_host(layer->host_path, diff->git, &tree->run_by_host);
		err = diff_store_other_names(layer);
		if (err)
			return report_errno(err, "%s", layer->host_path);
	}
	struct walk walk = {.diff = diff, .tree = tree, .depth = depth};
	for (const struct vfs_inode *inode = layer->store->inodes; inode; inode = inode->hh.next)
		if (inode->layer == layer && inode->origin && S_ISDIR(inode->attr.st_mode) &&
		    inode->attr.st_nlink)
			strings_add(&walk.origins, inode->origin);
	strings_sort(&walk.origins);
	buffer_add(&walk.path, layer->host_path, tree->top_length);
	struct git_level above;
	err = compare(&walk, top_place(tree, &above));
	buffer_free(&walk.path);
	strings_free(&walk.origins);
	diff->git->close_ignores(walk.ignores);
	return err;
}

/* Goes from the last change to the first, so that all in a folder is settled before the folder is. */
static void decide_what_is_listed(struct diff *diff)
{
	AUTO_FREE bool *is_implied = xalloc(diff->count + 1);
	for (size_t i = diff->count; i--;) {
		struct change *change = &diff->changes[i];
		if (change->holds_hidden)
			change->left_out = "holds hidden files";
		change->listed = !is_implied[i] || change->holds_hidden || change->kind == CHANGE_MODIFIED;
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

int diff_compute(struct diff *diff, struct store *store, const struct diff_git *git, enum diff_depth depth)
{
	*diff = (struct diff){.git = git};
	struct layer *layer;
	LL_FOREACH(store->layers, layer) {
		if (layer->role == LAYER_PRIVATE || !layer->mount->host || !layer->mount->root->inode)
			continue;
		int err = compare_layer(diff, layer, depth);
		if (err)
			return err;
	}
	decide_what_is_listed(diff);
	return 0;
}

void diff_free(struct diff *diff)
{
	for (size_t i = 0; i < diff->count; i++)
		free(diff->changes[i].path);
	free(diff->changes);
	for (struct diff_tree *tree = diff->trees, *next; tree; tree = next) {
		next = tree->next;
		strings_free(&tree->run_by_host);
		free(tree);
	}
	*diff = (struct diff){0};
}
