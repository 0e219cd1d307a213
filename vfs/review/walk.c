/* The walk that compares two views of a mount. It goes only where one of them has something of its own. */
#include "base/message.h"
#include "base/sort.h"
#include "vfs/git/ignores.h"
#include "vfs/hiding/secrets.h"
#include "vfs/review/diff.h"
#include "vfs/review/risk.h"
#include "vfs/store/body.h"

struct walk {
	struct diff *diff;
	struct diff_tree *tree;
	const struct file_view *after, *before;
	struct buffer path; /* on the host */
	struct git_ignores *ignores;
	/* Sorted: the host's files that the guest has changed by one name, and that may have others. */
	ino_t *linked;
	size_t linked_count;
};

/* What a path inherits from the folders above it. */
struct place {
	size_t parent;
	enum change_group group;
	const char *left_out;
	const struct git_level *git;
};

static const char *relative_path(const struct walk *walk)
{
	return buffer_text(&walk->path) + walk->tree->top_length;
}

static void list_linked_files(struct walk *walk, const struct layer *layer)
{
	AUTO_FREE ino_t *numbers = NULL;
	for (size_t i = layer_find_linked_files(layer, true, &numbers); i--;)
		APPEND(walk->linked, walk->linked_count) = numbers[i];
	if (walk->linked_count)
		qsort(walk->linked, walk->linked_count, sizeof(*walk->linked), compare_inodes);
}

struct listing {
	const struct walk *walk;
	struct strings *names;
	bool takes_all;
	dev_t device;
};

static int take_name(const struct dirent64 *entry, void *context)
{
	const struct listing *listing = context;
	const struct walk *walk = listing->walk;
	const ino_t number =
		inode_number_in_mount(&(struct stat){.st_dev = listing->device, .st_ino = entry->d_ino},
				      walk->tree->host.tree.device);
	if (listing->takes_all || entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN ||
	    bsearch(&number, walk->linked, walk->linked_count, sizeof(number), compare_inodes))
		strings_add(listing->names, entry->d_name);
	return 0;
}

static int list_on_host(const struct walk *walk, const struct file *folder, bool takes_all,
			struct strings *names)
{
	int fd = file_is_folder(folder) && folder->source
			 ? host_files_folder(&walk->tree->host, folder->source)
			 : -ENOENT;
	struct stat st = {0};
	int err = fd < 0 ? fd : takes_all ? 0 : or_errno(fstat(fd, &st));
	err = err ?: visit_folder(fd, take_name, &(struct listing){walk, names, takes_all, st.st_dev});
	/* A folder that cannot be read holds no other name that the guest could have seen. */
	return err == -ENOENT || !takes_all ? 0 : err;
}

static void list_stored(const struct file *folder, struct strings *names)
{
	for (const struct dentry *dentry = folder->inode ? folder->inode->entries : NULL; dentry;
	     dentry = dentry->hh.next)
		if (!dentry->inode || !dentry->inode->is_transient)
			strings_add(names, dentry->name);
}

static bool show_one_folder(const struct change *change)
{
	return file_is_folder(&change->after) && file_is_folder(&change->before) &&
	       files_have_one_source(&change->after, &change->before);
}

static int list_names(const struct walk *walk, const struct change *folder, struct strings *names)
{
	list_stored(&folder->after, names);
	list_stored(&folder->before, names);
	if (show_one_folder(folder))
		return walk->linked_count ? list_on_host(walk, &folder->before,
							 !records_are_plain_in(walk->tree->host.tree.records,
									       folder->before.source),
							 names)
					  : 0;
	return list_on_host(walk, &folder->after, true, names)
		       ?: list_on_host(walk, &folder->before, true, names);
}

/* Whether the host has a file of that name which the guest does not see. */
static bool is_hidden_in(const struct walk *walk, const struct change *folder, const char *name)
{
	if (!file_is_folder(&folder->before) || !folder->before.source || walk->before->layer ||
	    walk->before->renames)
		return false;
	return faccessat(host_files_folder(&walk->tree->host, folder->before.source), name, F_OK,
			 AT_SYMLINK_NOFOLLOW) == 0;
}

/* One that showed, and has kept its name. */
static bool is_moved_secret(const struct walk *walk, const struct change *change)
{
	const char *origin = change_origin(change);
	const enum hide_verdict verdict =
		secrets_judge_name(&walk->tree->host.tree, change->path, file_is_folder(&change->after));
	return hide_is_secret(verdict) && origin && !streq(origin, relative_path(walk)) &&
	       streq(path_last_name(origin), path_last_name(change->path));
}

static const char *reason_to_leave_out(const struct walk *walk, const struct change *change, const char *name)
{
	const struct host_tree *tree = &walk->tree->host.tree;
	const mode_t type = change->after.version.mode & S_IFMT;
	if (walk->path.length >= PATH_MAX)
		return "its path is too long";
	if (type == S_IFCHR || type == S_IFBLK || type == S_IFSOCK)
		return type == S_IFSOCK ? "a socket" : "a device";
	if (change->after.is_damaged)
		return "its contents are missing from the state directory";
	if (file_exists(&change->before))
		return NULL;
	if (starts_with(name, DRAFT_PREFIX))
		return "a reserved name";
	const bool is_hidden =
		!(secrets_allow_making(tree, walk->path.data, type) || is_moved_secret(walk, change)) ||
		is_hidden_in(walk, &walk->diff->changes[change->parent], name);
	return is_hidden ? "a hidden name" : NULL;
}

static bool is_executable(const struct file *file)
{
	return S_ISREG(file->version.mode) && (file->version.mode & 0111);
}

static bool is_ignored(struct walk *walk, const struct change *change)
{
	walk->ignores = walk->ignores ?: git_ignores_open(walk->tree->spec->host_path);
	return git_ignores_path(
		walk->ignores, change->path,
		file_is_folder(file_exists(&change->after) ? &change->after : &change->before));
}

/* Nothing in a cached image ever goes to the host. */
static bool judges_risks(const struct walk *walk)
{
	return walk->diff->scope.depth == DIFF_TO_REVIEW && !layer_is_of_cached_image(walk->tree->spec);
}

static void describe(struct walk *walk, struct change *change, const struct place *place)
{
	change->left_out = place->left_out ?: reason_to_leave_out(walk, change, path_last_name(change->path));
	change->new_executable = is_executable(&change->after) && !is_executable(&change->before);
	if (change->group == GROUP_PROJECT && is_ignored(walk, change))
		change->group = GROUP_IGNORED;
	if (judges_risks(walk) && file_exists(&change->after) && !change->left_out)
		change->risk = risk_of(change, place->git);
}

/* A copy that the guest has made and never altered must not undo what the host has done since. */
static bool is_only_copied(const struct walk *walk, const struct change *change)
{
	struct inode *inode = change->after.inode;
	if (walk->diff->scope.since || !inode || !inode->is_spare || !inode->origin ||
	    !streq(inode->origin, change->before.source ?: relative_path(walk)))
		return false;
	if (inode_is_folder(inode))
		return base_of_spare(walk->after->layer, inode);
	const struct base *base = base_of_spare(walk->after->layer, inode);
	return base && !version_matches(&base->version, &change->before.version) &&
	       body_is_as_its_base(walk->after->store, walk->after->layer, inode);
}

static enum change_kind kind_of(const struct walk *walk, const struct change *change)
{
	if (files_are_alike(walk->after, &change->after, walk->before, &change->before) &&
	    !(walk->path.length >= PATH_MAX && file_is_folder(&change->after) && change->after.inode))
		return CHANGE_NONE;
	return !file_exists(&change->before) ? CHANGE_ADDED
	       : file_exists(&change->after) ? CHANGE_MODIFIED
					     : CHANGE_DELETED;
}

static bool either_has(const struct walk *walk, const struct change *folder, const char *name)
{
	AUTO_FREE char *path = xprintf("%s/%s", relative_path(walk), name);
	AUTO_FILE struct file after = {0}, before = {0};
	return (!view_look_up(walk->after, &folder->after, path, &after) && file_exists(&after)) ||
	       (!view_look_up(walk->before, &folder->before, path, &before) && file_exists(&before));
}

/* git takes any such folder for a bare repository, and obeys its config. */
static bool looks_like_git_folder(const struct walk *walk, const struct change *folder)
{
	return either_has(walk, folder, "HEAD") &&
	       (either_has(walk, folder, "objects") || either_has(walk, folder, "config") ||
		either_has(walk, folder, "commondir"));
}

static int compare(struct walk *walk, struct change found, struct place place);

static int compare_name(struct walk *walk, const struct place *folder, const char *name)
{
	struct change *above = &walk->diff->changes[folder->parent];
	struct change change = {0};
	int err = view_look_up(walk->after, &above->after, relative_path(walk), &change.after)
			  ?: view_look_up(walk->before, &above->before, relative_path(walk), &change.before);
	if (err) {
		file_free(&change.after);
		return report_errno(err, "%s", walk->path.data);
	}
	if (!file_exists(&change.before) && !show_one_folder(above) && is_hidden_in(walk, above, name))
		above->holds_hidden = true;
	struct place place = *folder;
	if (place.group != GROUP_IMAGE && strcasecmp(name, ".git") == 0)
		place.group = GROUP_GIT;
	return compare(walk, change, place);
}

static int compare_contents(struct walk *walk, struct place place)
{
	const struct change *folder = &walk->diff->changes[place.parent];
	AUTO_STRINGS struct strings names = {0};
	int err = list_names(walk, folder, &names);
	if (err)
		return report_errno(err, "%s", folder->path);
	strings_sort(&names);
	const size_t length = walk->path.length;
	struct git_level level = {length, place.git};
	if (judges_risks(walk) && names.count &&
	    (strcasecmp(path_last_name(folder->path), ".git") == 0 || looks_like_git_folder(walk, folder)))
		place.git = &level;
	else if (judges_risks(walk) && folder->parent != NO_CHANGE && file_is_folder(&folder->before) &&
		 exists_in(folder->path, ".git"))
		list_paths_run_by_host(folder->path, &walk->tree->run_by_host);
	for (size_t i = 0; !err && i < names.count; i++) {
		if (i && streq(names.items[i], names.items[i - 1]))
			continue;
		buffer_printf(&walk->path, "/%s", names.items[i]);
		err = compare_name(walk, &place, names.items[i]);
		buffer_set_length(&walk->path, length);
	}
	return err;
}

static bool has_change_below(const struct diff *diff, size_t index)
{
	while (++index < diff->count)
		if (diff->changes[index].kind)
			return true;
	return false;
}

static void yield(struct change *change)
{
	change->kind = CHANGE_NONE;
	change->yields = true;
}

/* Recursion ends at PATH_MAX, and so within 2048 levels. */
static int compare(struct walk *walk, struct change found, struct place place)
{
	struct diff *diff = walk->diff;
	const size_t index = diff->count;
	found.tree = walk->tree;
	found.path = xstrdup(walk->path.length ? walk->path.data : "/");
	found.parent = place.parent;
	found.moved_from = NO_CHANGE;
	found.group = place.group;
	found.kind = kind_of(walk, &found);
	found.is_asked_for = true;
	const bool is_folder = file_is_folder(&found.after),
		   is_spare = found.kind && is_only_copied(walk, &found);
	if (is_spare && (!is_folder || file_is_folder(&found.before)))
		yield(&found);
	if (found.kind && diff->scope.depth != DIFF_TO_WRITE)
		describe(walk, &found, &place);
	APPEND(diff->changes, diff->count) = found;
	if (walk->path.length >= PATH_MAX || !(is_folder || (found.kind && file_is_folder(&found.before))))
		return 0;
	place.parent = index;
	place.left_out = is_folder ? place.left_out ?: found.left_out : place.left_out;
	int err = compare_contents(walk, place);
	/* The host has removed a folder that the guest only passed through. */
	if (is_spare && found.kind && !has_change_below(diff, index))
		yield(&diff->changes[index]);
	return err;
}

/* A mount may start inside a repository's folder, as the common folder of a worktree does. */
static struct place top_place(const struct walk *walk, const struct change *top, struct git_level *above)
{
	struct place place = {.parent = NO_CHANGE};
	const char *path = walk->tree->spec->host_path, *git = strstr(path, "/.git/");
	if (git) {
		*above = (struct git_level){git - path + strlen("/.git"), NULL};
		place.git = above;
	}
	const struct change on_host = {.before = {top->before.version, .source = ""}};
	if (walk->tree->spec->role == LAYER_IMAGE)
		place.group = GROUP_IMAGE;
	else if (git || streq(path_last_name(path), ".git") || looks_like_git_folder(walk, &on_host))
		place.group = GROUP_GIT;
	return place;
}

int diff_walk(struct diff *diff, struct diff_tree *tree, const struct file_view *before)
{
	struct walk walk = {diff, tree, &tree->after, .before = before};
	if (diff->scope.depth != DIFF_TO_COUNT) {
		list_linked_files(&walk, tree->after.layer);
		list_linked_files(&walk, before->layer);
	}
	buffer_add(&walk.path, tree->spec->host_path, tree->top_length);
	struct change top = {0};
	view_top(walk.after, &top.after);
	view_top(walk.before, &top.before);
	struct git_level above;
	int err = compare(&walk, top, top_place(&walk, &top, &above));
	buffer_free(&walk.path);
	free(walk.linked);
	git_ignores_close(walk.ignores);
	return err;
}
