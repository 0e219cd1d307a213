/*
 * The records of an apply's intent, in the store's folder. docs/design/state.md has the formats.
 *
 * The first lists the host's folders that may have drafts in them or have been made writable. The second says
 * that the host may be half applied. It lists the changes that were brought along by those that the user
 * named, since nothing may tie them together any more once a part is done.
 */
#include <stdio.h>

#include "base/message.h"
#include "vfs/review/plan.h"
#include "vfs/store/commit.h"
#include "vfs/store/format.h"
#include "vfs/store/moves.h"

#define STAGING_NAME "staging"
#define APPLYING_NAME "applying"
#define STAGING_HEADING "trapbox staging 1\n"
#define APPLYING_HEADING "trapbox applying 1\n"
#define ALL_OPTION " --all"
#define MAX_INTENT_BYTES ((size_t)1 << 30)

bool apply_is_half_done(int folder_fd)
{
	return faccessat(folder_fd, APPLYING_NAME, F_OK, 0) == 0;
}

bool apply_was_cut_short(int folder_fd)
{
	return apply_is_half_done(folder_fd) || faccessat(folder_fd, STAGING_NAME, F_OK, 0) == 0;
}

/* The same at each try, and different for each sandbox. */
struct short_text draft_prefix_of(int folder_fd)
{
	struct stat st = {0};
	fstat(folder_fd, &st);
	return short_printf(DRAFT_PREFIX "-%lx-", st.st_ino);
}

struct clearing {
	int fd;
	struct short_text prefix;
};

static int remove_if_draft(const struct dirent64 *entry, void *context)
{
	const struct clearing *clearing = context;
	if (starts_with(entry->d_name, clearing->prefix.text))
		remove_tree(clearing->fd, entry->d_name);
	return 0;
}

/* The draft of a mounted file is beside it. */
static bool holds_mounted_file(const char *folder, const struct strings *mounts)
{
	for (size_t i = 0; i < mounts->count; i++) {
		AUTO_FREE char *above = path_parent(mounts->items[i]);
		struct stat st;
		if (streq(above, folder) && lstat(mounts->items[i], &st) == 0 && !S_ISDIR(st.st_mode))
			return true;
	}
	return false;
}

/* The list is in a folder that a supervisor can write. */
static bool may_clear(int fd, mode_t mode, const struct granted_mounts *granted)
{
	char path[PATH_MAX];
	return !granted ||
	       (read_link_at(AT_FDCWD, fd_path(fd).text, path) == 0 &&
		(path_is_below_any(path, &granted->projects) || path_is_below_any(path, &granted->images) ||
		 ((mode & S_IWUSR) && holds_mounted_file(path, &granted->projects))));
}

static void clear_folder(const char *entry, int folder_fd, const struct granted_mounts *granted,
			 bool has_drafts)
{
	char *rest;
	const uint64_t number = strtoull(entry, &rest, 10);
	const mode_t mode = strtoul(rest, &rest, 8);
	if (!*rest || (!has_drafts && (mode & S_IWUSR)))
		return;
	AUTO_CLOSE int fd = open(rest + 1, HANDLE_FLAGS | O_DIRECTORY);
	struct stat st;
	if (fd < 0 || fstat(fd, &st) || st.st_ino != number || !may_clear(fd, mode, granted))
		return;
	if (has_drafts)
		visit_folder(fd, remove_if_draft, &(struct clearing){fd, draft_prefix_of(folder_fd)});
	if (!(mode & S_IWUSR) && (st.st_mode & ALLPERMS) == (mode | S_IWUSR))
		(void)chmod(fd_path(fd).text, mode);
}

/* Gives the entries that follow the heading, each of which ends in a NUL. */
static void read_entries(int folder_fd, const char *name, const char *heading, struct strings *entries)
{
	AUTO_BUFFER struct buffer bytes = {0};
	if (read_file_at(folder_fd, name, &bytes, MAX_INTENT_BYTES) ||
	    !starts_with(buffer_text(&bytes), heading))
		return;
	for (size_t at = strlen(heading); at < bytes.length; at += strlen(bytes.data + at) + 1)
		strings_add(entries, bytes.data + at);
}

static void clear_intent(int folder_fd, const struct granted_mounts *granted, bool has_drafts)
{
	AUTO_STRINGS struct strings entries = {0};
	read_entries(folder_fd, STAGING_NAME, STAGING_HEADING, &entries);
	for (size_t i = 0; i < entries.count; i++)
		clear_folder(entries.items[i], folder_fd, granted, has_drafts);
	unlinkat(folder_fd, STAGING_NAME, 0);
}

const char *apply_unfinished_options(int folder_fd)
{
	AUTO_BUFFER struct buffer bytes = {0};
	read_file_at(folder_fd, APPLYING_NAME, &bytes, MAX_INTENT_BYTES);
	const char *line = starts_with(buffer_text(&bytes), APPLYING_HEADING)
				   ? bytes.data + strlen(APPLYING_HEADING)
				   : "";
	return starts_with(line + strcspn(line, " \n"), ALL_OPTION) ? ALL_OPTION : "";
}

/* With a checksum of the paths that were named. */
static struct short_text applying_heading(const struct plan *plan)
{
	AUTO_BUFFER struct buffer named = {0};
	const struct strings *paths = &plan->request->paths;
	for (size_t i = 0; i < paths->count; i++)
		buffer_add(&named, paths->items[i], strlen(paths->items[i]) + 1);
	return short_printf(APPLYING_HEADING "%08x%s\n", checksum_of(named.data, named.length),
			    plan->request->all ? ALL_OPTION
					       : apply_unfinished_options(plan->diff.scope.store->top.fd));
}

void intent_list_unfinished(const struct plan *plan, struct strings *paths)
{
	read_entries(plan->diff.scope.store->top.fd, APPLYING_NAME, applying_heading(plan).text, paths);
}

void apply_clear_drafts(int folder_fd, const struct granted_mounts *granted)
{
	clear_intent(folder_fd, granted, true);
}

void intent_restore_modes(int folder_fd, const struct granted_mounts *granted)
{
	clear_intent(folder_fd, granted, false);
}

void intent_end(const struct plan *plan)
{
	const int folder_fd = plan->diff.scope.store->top.fd;
	/* The host may have the guest's index, and not yet its commits. */
	if (!plan->request->all && plan->diff.listed[GROUP_GIT] && *apply_unfinished_options(folder_fd))
		return;
	unlinkat(folder_fd, APPLYING_NAME, 0);
}

static void add_folder(struct buffer *out, const struct version *version, const char *top, const char *path)
{
	buffer_printf(out, "%lu %o %s%s", version->number, version->mode & ALLPERMS, top, path);
	buffer_add(out, "", 1);
}

static void mark_written_folders(const struct plan *plan, bool *is_written)
{
	const struct diff *work = plan->work;
	for (size_t i = 0; i < work->count; i++) {
		const struct change *change = &work->changes[i];
		const bool only_gets_attributes =
			file_is_folder(&change->after) && file_is_folder(&change->before);
		if (change->parent == NO_CHANGE) {
			const struct renames *renames = renames_of(plan, change->tree);
			is_written[i] = renames && renames->by_from;
		} else if ((change->selected && !only_gets_attributes) || plan->steps[i].rename ||
			   (plan->renames && !file_exists(&change->before) && !file_exists(&change->after))) {
			is_written[change->parent] = true;
		}
		/* A folder may have left it. */
		if (plan->renames && file_is_folder(&change->before) &&
		    !files_have_one_source(&change->after, &change->before))
			is_written[i] = true;
	}
}

static void add_folder_of_single_file(struct buffer *out, const struct change *change)
{
	AUTO_FREE char *outside = path_parent(change->path);
	struct stat st;
	if (stat(outside, &st) == 0)
		add_folder(out, &(struct version){st.st_ino, .mode = S_IWUSR}, outside, "");
}

/* Where a folder will wait if it, or one above it, has to make way for another. */
static void add_parked_place(struct buffer *out, const struct plan *plan, const struct change *change)
{
	const struct renames *renames = renames_of(plan, change->tree);
	const char *path = change->before.source;
	const struct rename *rename = NULL;
	for (const char *end = strchr(path, '\0'); renames && !rename && end && end > path;
	     end = memrchr(path, '/', end - path))
		HASH_FIND(by_from, renames->by_from, path, (size_t)(end - path), rename);
	if (!rename || !rename->is_in_the_way)
		return;
	AUTO_FREE char *parked =
		xprintf("%s%s", parked_path(rename->number).text, path + strlen(rename->from));
	add_folder(out, &change->before.version, change->tree->spec->host_path, parked);
}

int intent_begin(struct plan *plan)
{
	const struct diff *work = plan->work;
	const struct store *store = work->scope.store;
	AUTO_FREE bool *is_written = xalloc(work->count + 1);
	mark_written_folders(plan, is_written);
	AUTO_BUFFER struct buffer bytes = {0};
	buffer_add_text(&bytes, STAGING_HEADING);
	for (size_t i = 0; i < work->count; i++) {
		const struct change *change = &work->changes[i];
		const char *top = change->tree->spec->host_path;
		if (change->parent == NO_CHANGE && change->selected && !file_is_folder(&change->before))
			add_folder_of_single_file(&bytes, change);
		is_written[i] &= file_is_folder(&change->before);
		if (is_written[i])
			add_folder(&bytes, &change->before.version, top, change->before.source);
		if (is_written[i])
			add_parked_place(&bytes, plan, change);
		if (is_written[i] && !streq(change->before.source, change_relative_path(change)))
			add_folder(&bytes, &change->before.version, top, change_relative_path(change));
	}
	int err = store_entry_replace(store->top, STAGING_NAME, &bytes, false);
	if (err)
		return report_errno(err, "%s/" STAGING_NAME, store->path);
	for (size_t i = 0; i < work->count; i++) {
		const struct file *folder = &work->changes[i].before;
		if (is_written[i] && !(folder->version.mode & S_IWUSR))
			(void)chmod(
				fd_path(host_files_folder(&work->changes[i].tree->host, folder->source)).text,
				(folder->version.mode & ALLPERMS) | S_IWUSR);
	}
	return 0;
}

int intent_commit(struct plan *plan)
{
	struct store *store = plan->diff.scope.store;
	AUTO_BUFFER struct buffer bytes = {0};
	buffer_add_text(&bytes, applying_heading(plan).text);
	FOR_EACH_CHANGE(change, &plan->diff)
		if (change->is_wanted && !change->is_named)
			buffer_add(&bytes, change->path, strlen(change->path) + 1);
	int err = store_entry_replace(store->top, APPLYING_NAME, &bytes, false);
	err = err ?: store->is_durable ? store->top.ops->sync(store->top, ".") : 0;
	if (!err && plan->renames) {
		err = store_begin(store, true);
		FOR_EACH_TREE(tree, &plan->diff)
			for (const struct rename *each = renames_of(plan, tree)->by_from; each && !err;
			     each = each->by_from.next)
				move_set(store, tree->after.layer->top->layer, each->from, each->to,
					 each->number);
		err = err ?: store_commit_durably(store);
	}
	return err ? report_errno(err, "%s", store->path) : 0;
}
