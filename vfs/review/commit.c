/* Changing the host: folders and drafts are renamed into place, and what is to go goes last. */
#include <stdio.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/message.h"
#include "vfs/review/plan.h"
#include "vfs/store/moves.h"

int report_change(int err, const struct change *change)
{
	if (err == -ESTALE)
		return report_error("%s: changed on the host during the apply", change->path);
	return err ? report_errno(err, "%s", change->path) : 0;
}

/* A name in a folder of the host. */
struct entry {
	int folder;
	const char *name;
};

static int find_entry(struct host_files *host, const char *path, struct entry *entry)
{
	entry->folder = host_files_parent(host, path, &entry->name);
	return entry->folder == -ENOENT ? -ESTALE : MIN(entry->folder, 0);
}

/* Narrows the time in which an edit on the host could be lost from the whole apply to two calls. */
static int check_is_as_seen(const struct entry *entry, const struct version *seen)
{
	struct stat st = {0};
	if (fstatat(entry->folder, entry->name, &st, AT_SYMLINK_NOFOLLOW) && errno != ENOENT)
		return -errno;
	const struct version now = version_of(&st);
	return version_matches(seen, &now) ? 0 : -ESTALE;
}

static int rename_folder(struct host_files *host, const char *from_path, const char *to_path, uint64_t number)
{
	struct entry from, to;
	struct stat st;
	int err = find_entry(host, from_path, &from) ?: find_entry(host, to_path, &to);
	err = err ?: check_is_as_seen(&to, &(struct version){0});
	err = err
		      ?: fstatat(from.folder, from.name, &st, AT_SYMLINK_NOFOLLOW) || st.st_ino != number
			 ? -ESTALE
			 : 0;
	err = err ?: or_errno(renameat(from.folder, from.name, to.folder, to.name));
	host_files_forget_folders(host);
	return err;
}

static int deepest_first(const struct rename *a, const struct rename *b)
{
	return strcmp(b->from, a->from);
}

static int park_folders(struct plan *plan)
{
	int err = 0;
	FOR_EACH_TREE(tree, &plan->diff) {
		struct renames *renames = renames_of(plan, tree);
		if (!renames)
			continue;
		HASH_SRT(by_from, renames->by_from, deepest_first);
		for (const struct rename *each = renames->by_from; each && !err; each = each->by_from.next)
			if (each->is_in_the_way)
				err = rename_folder(&tree->host, each->from, parked_path(each->number).text,
						    each->number);
	}
	return err;
}

static int remove_entry(const struct change *change, const struct entry *entry)
{
	const bool is_folder = file_is_folder(&change->before);
	int err = check_is_as_seen(entry, &change->before.version)
			  ?: or_errno(unlinkat(entry->folder, entry->name, is_folder ? AT_REMOVEDIR : 0));
	return err == -ENOTEMPTY ? -ESTALE : err;
}

/* The draft is beside its place, wherever their folder has been moved. */
static int put_draft(const struct change *change, struct step *step)
{
	struct entry entry;
	int err = find_entry(&change->tree->host, change_relative_path(change), &entry);
	const bool changes_type = file_exists(&change->before) &&
				  file_is_folder(&change->before) != file_is_folder(&change->after);
	err = err
		      ?: changes_type ? remove_entry(change, &entry)
				      : check_is_as_seen(&entry, &change->before.version);
	err = err ?: or_errno(renameat(entry.folder, path_last_name(step->draft), entry.folder, entry.name));
	/* A rename between two names of one file leaves the first. */
	if (!err && change->before.version.links > 1 && !changes_type)
		unlinkat(entry.folder, path_last_name(step->draft), 0);
	if (file_is_folder(&change->after) || changes_type)
		host_files_forget_folders(&change->tree->host);
	return err;
}

static int arrive(const struct change *change, struct step *step, bool *cannot_rename)
{
	const struct rename *rename = step->rename;
	if (rename) {
		const struct short_text parked = parked_path(rename->number);
		int err =
			rename_folder(&change->tree->host, rename->is_in_the_way ? parked.text : rename->from,
				      rename->to, rename->number);
		*cannot_rename = err;
		return err;
	}
	if (!step->draft || step->is_in_place || change_removes_folder(change))
		return 0;
	return report_change(put_draft(change, step), change);
}

static int leave(const struct change *change, struct step *step)
{
	if (!change->selected || (change->kind != CHANGE_DELETED && !change_removes_folder(change)))
		return 0;
	if (step->draft)
		return put_draft(change, step);
	struct entry entry;
	return find_entry(&change->tree->host, change_relative_path(change), &entry)
		       ?: remove_entry(change, &entry);
}

int plan_commit(struct plan *plan)
{
	const struct diff *work = plan->work;
	FOR_EACH_TREE(tree, &plan->diff)
		host_files_forget_folders(&tree->host);
	int err = park_folders(plan);
	plan->must_copy = err;
	for (size_t i = 0; !err && i < work->count; i++)
		err = arrive(&work->changes[i], &plan->steps[i], &plan->must_copy);
	for (size_t i = work->count; !err && i--;)
		err = report_change(leave(&work->changes[i], &plan->steps[i]), &work->changes[i]);
	return err;
}

static int remove_users_xattr(const char *name, UNUSED const struct buffer *value, void *path)
{
	if (starts_with(name, "user."))
		(void)removexattr(path, name);
	return 0;
}

static int finish_folder(const struct change *change, struct stat *st)
{
	AUTO_CLOSE int fd = host_files_handle(&change->tree->host, change_relative_path(change));
	int err = fd < 0 ? fd : or_errno(fstat(fd, st));
	if (err || !S_ISDIR(st->st_mode))
		return err ?: -ESTALE;
	struct short_text path = fd_path(fd);
	if (!(st->st_mode & S_IWUSR))
		(void)chmod(path.text, (st->st_mode & ALLPERMS) | S_IWUSR);
	if (file_is_folder(&change->before))
		host_xattrs_visit(path.text, remove_users_xattr, path.text);
	err = give_guests_xattrs(change, fd);
	/* On a folder the host's set-group-id bit is how a team shares it, so that stays. */
	st->st_mode = S_IFDIR | (change->after.version.mode & CARRIED_MODE_BITS) | (st->st_mode & S_ISGID);
	return or_errno(chmod(path.text, st->st_mode & ALLPERMS)) ?: err;
}

/* Only now does a file have its last change time, with all its names in place. */
static int look_at_written(const struct change *change, struct stat *st)
{
	struct entry entry;
	return find_entry(&change->tree->host, change_relative_path(change), &entry)
		       ?: or_errno(fstatat(entry.folder, entry.name, st, AT_SYMLINK_NOFOLLOW));
}

int plan_finish(struct plan *plan)
{
	for (size_t i = plan->work->count; i--;) {
		const struct change *change = &plan->work->changes[i];
		if (!change->selected || !file_exists(&change->after))
			continue;
		struct stat st = {0};
		const bool is_folder = file_is_folder(&change->after);
		int err = is_folder ? finish_folder(change, &st) : look_at_written(change, &st);
		if (err && is_folder)
			return report_change(err, change);
		/* The host may have changed it again already. */
		if (is_folder || (!err && time_equal(st.st_mtim, plan->steps[i].modified)))
			plan->steps[i].written = version_of(&st);
	}
	return 0;
}

int plan_sync_host(const struct plan *plan)
{
	FOR_EACH_TREE(tree, &plan->diff) {
		AUTO_CLOSE int fd = reopen_fd(tree->host.fd, O_RDONLY | O_NONBLOCK);
		if (fd >= 0 && syncfs(fd))
			return report_errno(errno, "%s", tree->spec->host_path);
	}
	return 0;
}
