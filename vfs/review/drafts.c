/*
 * Staging: each file that is to arrive is first written beside its place, under a name of ours. A new folder
 * is staged whole. The host's own files are not touched.
 */
#include <sys/xattr.h>

#include "base/clock.h"
#include "vfs/review/plan.h"
#include "vfs/review/risk.h"

/* A file of the sandbox with several names, and the first of them that has been staged. */
struct staged_file {
	const struct inode *inode;
	const char *draft;
	UT_hash_handle hh;
};

struct staging {
	struct plan *plan;
	struct staged_file *staged;
	bool is_root;
	uid_t uid; /* of the folder that was last staged in */
	gid_t gid;
	size_t owner_of;
};

/* One draft in the making. */
struct draft {
	struct staging *staging;
	const struct change *change;
	struct step *step;
	struct host_files *host;
	int folder;
	const char *name;
};

static int set_xattr(const char *name, const struct buffer *value, void *path)
{
	int err = or_errno(setxattr(path, name, buffer_text(value), value->length, 0));
	return err == -EOPNOTSUPP ? 0 : err;
}

int give_guests_xattrs(const struct change *change, int fd)
{
	if (change->after.inode && !change->after.inode->xattrs)
		return 0;
	return view_xattrs_visit(&change->tree->after, &change->after, set_xattr, fd_path(fd).text);
}

/* Not those that are privileges, or that vouch for the old contents. Without its ACL, more could use the
 * file. */
static int carry_xattr(const char *name, const struct buffer *value, void *path)
{
	if (starts_with(name, "user.") || streq(name, "security.capability") || streq(name, "security.ima") ||
	    streq(name, "security.evm"))
		return 0;
	int err = set_xattr(name, value, path);
	return starts_with(name, "system.") ? err : 0;
}

/* The host's file whose place it takes or that it has been moved from, if that is of the same type. */
static const char *model_of(const struct draft *draft)
{
	const struct change *change = draft->change;
	const struct diff *first = &draft->staging->plan->diff;
	const char *origin = change_origin(change);
	const struct change *source = origin && !streq(origin, change->before.source ?: "")
					      ? diff_find(first, change->tree, origin)
					      : NULL;
	const struct file *model = source && file_exists(&source->before) ? &source->before : &change->before;
	return (model->version.mode ^ change->after.version.mode) & S_IFMT ? NULL : model->source;
}

/* The guest's owners mean nothing here. A file keeps the host's, and a new one takes its folder's. */
static int take_after_host(const struct draft *draft, int fd)
{
	struct staging *staging = draft->staging;
	const char *model = model_of(draft);
	struct stat st;
	if (!model && staging->is_root && staging->owner_of != draft->change->parent &&
	    fstat(draft->folder, &st) == 0) {
		staging->owner_of = draft->change->parent;
		staging->uid = st.st_uid;
		staging->gid = st.st_gid;
	}
	if (!model && staging->is_root && (staging->uid || staging->gid))
		(void)!fchownat(fd, "", staging->uid, staging->gid, AT_EMPTY_PATH);
	if (!model)
		return 0;
	AUTO_CLOSE int handle = host_files_handle(draft->host, model);
	if (handle < 0 || fstat(handle, &st))
		return -ESTALE;
	(void)!fchownat(fd, "", staging->is_root ? st.st_uid : (uid_t)-1, st.st_gid, AT_EMPTY_PATH);
	if (S_ISLNK(st.st_mode))
		return 0;
	struct short_text path = fd_path(fd);
	(void)removexattr(path.text, ACCESS_ACL);
	if (S_ISDIR(st.st_mode))
		(void)removexattr(path.text, DEFAULT_ACL);
	return host_xattrs_visit(fd_path(handle).text, carry_xattr, path.text);
}

static int read_sibling(void *context, const char *name, struct buffer *out)
{
	const struct draft *draft = context;
	const struct change *folder = &draft->staging->plan->work->changes[draft->change->parent];
	const struct file_view *view = &folder->tree->after;
	AUTO_FREE char *path = xprintf("%s/%s", change_relative_path(folder), name);
	AUTO_FILE struct file file;
	int err = view_look_up(view, &folder->after, path, &file);
	AUTO_CLOSE int fd = err ?: S_ISREG(file.version.mode) ? view_open(view, &file) : -ENOENT;
	return fd < 0 ? fd : read_to_end(fd, out, GIT_INDEX_MAX_BYTES);
}

/* The host's file that one of git's own is to be like: itself, if its whole folder has moved, else what it
 * replaces. */
static const struct file *original_of(const struct draft *draft)
{
	const struct change *change = draft->change;
	const struct plan *plan = draft->staging->plan;
	const char *origin = change_origin(change);
	const char *folder =
		change->parent == NO_CHANGE ? NULL : change_origin(&plan->work->changes[change->parent]);
	AUTO_FREE char *in_folder = folder ? xprintf("%s/%s", folder, path_last_name(change->path)) : NULL;
	const struct change *source =
		origin && in_folder && streq(origin, in_folder) && !file_exists(&change->before)
			? diff_find(&plan->diff, change->tree, origin)
			: NULL;
	const struct file *file = &(source ?: change)->before;
	return S_ISREG(file->version.mode) && !file->inode ? file : NULL;
}

/* As substitute_for_host(). */
static int convert_for_host(const struct draft *draft, int from, struct buffer *contents)
{
	const struct change *change = draft->change;
	AUTO_BUFFER struct buffer path = {0};
	const enum substitute_kind kind = host_files_kind(draft->host, change_relative_path(change), &path);
	if (!kind)
		return 0;
	const struct file *original = original_of(draft);
	AUTO_CLOSE int fd = original ? view_open_real(&change->tree->before, original) : -ENOENT;
	const struct conversion conversion = {&draft->host->tree, path.data, kind,
					      change->parent == NO_CHANGE ? NULL : read_sibling,
					      (void *)draft};
	return original && fd < 0 ? fd : substitute_for_host(&conversion, from, fd, contents);
}

static int write_contents(const struct draft *draft, int from, int to)
{
	AUTO_BUFFER struct buffer contents = {0};
	const int differs = convert_for_host(draft, from, &contents);
	if (differs < 0)
		return differs;
	return write_all(to, contents.data, differs ? contents.length : 0)
		       ?: copy_with_times(from, to, !differs);
}

static int make_regular(const struct draft *draft)
{
	const struct change *change = draft->change;
	AUTO_CLOSE int to =
		or_errno(openat(draft->folder, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
	AUTO_CLOSE int from = to < 0 ? to : view_open(&change->tree->after, &change->after);
	struct stat st;
	int err = from < 0 ? from : write_contents(draft, from, to) ?: or_errno(fstat(to, &st));
	if (!err)
		draft->step->modified = st.st_mtim;
	err = err ?: give_guests_xattrs(change, to) ?: take_after_host(draft, to);
	return err ?: or_errno(fchmod(to, change->after.version.mode & CARRIED_MODE_BITS));
}

/* A folder's own mode comes last of all, since it may shut us out. */
static int make_other(const struct draft *draft)
{
	const struct change *change = draft->change;
	const mode_t mode = change->after.version.mode;
	char target[PATH_MAX];
	int err = S_ISDIR(mode)    ? or_errno(mkdirat(draft->folder, draft->name, (mode & CARRIED_MODE_BITS) | S_IRWXU))
		  : S_ISFIFO(mode) ? or_errno(mkfifoat(draft->folder, draft->name, 0600))
				   : view_read_link(&change->tree->after, &change->after, target)
					     ?: or_errno(symlinkat(target, draft->folder, draft->name));
	AUTO_CLOSE int fd = err ?: or_errno(openat(draft->folder, draft->name, HANDLE_FLAGS));
	struct stat st;
	err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (err || ((st.st_mode ^ mode) & S_IFMT))
		return err ?: -ESTALE;
	err = take_after_host(draft, fd);
	if (!err && S_ISFIFO(mode))
		err = or_errno(chmod(fd_path(fd).text, mode & CARRIED_MODE_BITS));
	const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, change->after.version.modified};
	return err
		       ?: S_ISDIR(mode)
			  ? 0
			  : or_errno(utimensat(draft->folder, draft->name, times, AT_SYMLINK_NOFOLLOW));
}

static int link_to(const struct draft *draft, const char *path)
{
	const char *name;
	int folder = host_files_parent(draft->host, path, &name);
	return folder < 0 ? folder : or_errno(linkat(folder, name, draft->folder, draft->name, 0));
}

/* A host file that the guest has only moved, or given another name. */
static int link_to_origin(const struct draft *draft)
{
	const struct change *change = draft->change;
	const char *origin = change_origin(change);
	const struct change *source =
		origin && *origin ? diff_find(&draft->staging->plan->diff, change->tree, origin) : NULL;
	if (!source || streq(origin, change->before.source ?: "") ||
	    (source->before.version.mode & (S_ISUID | S_ISGID)))
		return -ENOENT;
	const bool is_same_file = source->after.inode == change->after.inode;
	if (is_same_file ? source->kind : !source->selected || source->before.version.links > 1)
		return -ENOENT;
	/* A second, harmless name would be a way to edit a hook unnoticed. */
	const struct change at_origin = {change->tree, source->path, change->after, .parent = source->parent};
	if (source->group == GROUP_GIT || view_may_substitute(&change->tree->before, &source->before) ||
	    risk_of(&at_origin, NULL) ||
	    !time_equal(source->before.version.modified, change->after.version.modified) ||
	    !files_are_alike(&change->tree->after, &change->after, &change->tree->before, &source->before))
		return -ENOENT;
	return link_to(draft, origin);
}

static int make_draft(const struct draft *draft)
{
	const struct file *file = &draft->change->after;
	struct staged_file *first = NULL;
	if (file->inode && file->version.links > 1 && !file_is_folder(file)) {
		HASH_FIND_PTR(draft->staging->staged, &file->inode, first);
		if (!first) {
			struct staged_file *staged = NEW(struct staged_file);
			*staged = (struct staged_file){file->inode, .draft = draft->step->draft};
			HASH_ADD_PTR(draft->staging->staged, inode, staged);
		}
	}
	if (!file_is_folder(file) && (first ? link_to(draft, first->draft) : link_to_origin(draft)) == 0)
		return 0;
	return S_ISREG(file->version.mode) ? make_regular(draft) : make_other(draft);
}

static int stage(struct staging *staging, size_t index)
{
	struct plan *plan = staging->plan;
	const struct change *change = &plan->work->changes[index];
	struct step *step = &plan->steps[index];
	const char *new_folder = change->parent == NO_CHANGE ? NULL : plan->steps[change->parent].draft;
	const char *folder = change->parent == NO_CHANGE ? "/.." : new_folder ?: plan->work->changes[change->parent].before.source;
	if (!folder)
		return -ESTALE;
	step->is_in_place = new_folder;
	step->modified = change->after.version.modified;
	step->draft = new_folder ? xprintf("%s/%s", folder, path_last_name(change->path))
				 : xprintf("%s/%s%zu", folder, plan->draft_prefix.text, index);
	struct draft draft = {staging, change, step, .host = &change->tree->host};
	draft.folder =
		host_files_parent(draft.host, change->parent == NO_CHANGE ? "" : step->draft, &draft.name);
	draft.name = path_last_name(step->draft);
	return draft.folder < 0 ? draft.folder : make_draft(&draft);
}

int plan_stage(struct plan *plan)
{
	struct staging staging = {plan, .is_root = geteuid() == 0, .owner_of = NO_CHANGE - 1};
	int err = 0;
	for (size_t i = 0; !err && i < plan->work->count; i++) {
		const struct change *change = &plan->work->changes[i];
		if (change->selected && file_exists(&change->after) &&
		    !(file_is_folder(&change->after) && file_is_folder(&change->before)))
			err = report_change(stage(&staging, i), change);
	}
	HASH_FREE_ALL(staging.staged, free);
	return err;
}
