/* What git needs in the guest beside the workspace, and what a write-through guest is kept from. */
#include "supervisor/view/view.h"
#include "vfs/git/alternates.h"
#include "vfs/git/obeyed.h"
#include "vfs/git/repository.h"
#include "vfs/git/source.h"
#include "vfs/git/user.h"

/* Not in $HOME, where a mount would pin the folders around it. */
#define PATTERN_FILE_PREFIX "/run/git"

static bool is_shown(const struct view *view, const char *path)
{
	return view_entry_over(view, path)->host;
}

static void add_alternates(struct view *view, const struct git_repository *repository)
{
	AUTO_STRINGS struct strings git_folders = {0}, borrowed = {0};
	git_source_list_folders(&git_host_source, repository->common, &git_folders);
	for (size_t i = 0; i < git_folders.count; i++)
		git_list_alternates(git_folders.items[i], &borrowed);
	for (size_t i = 0; i < borrowed.count; i++) {
		AUTO_FREE char *real = realpath(borrowed.items[i], NULL);
		if (real && streq(path_last_name(real), "objects") && !view_hides(view, "/", real, true) &&
		    view_entry_over(view, borrowed.items[i])->origin < FROM_WORKSPACE)
			view_add(view, VIEW_READ_ONLY, FROM_WORKSPACE, borrowed.items[i], real);
	}
}

static void guard_what_git_obeys(struct view *view)
{
	AUTO_STRINGS struct strings paths = {0};
	git_list_obeyed(view->workspace, &paths);
	for (size_t i = 0; i < paths.count; i++) {
		const struct view_entry *over = view_entry_over(view, paths.items[i]);
		if (over->kind == VIEW_WRITE_THROUGH && !streq(over->guest, paths.items[i]))
			view_add(view, VIEW_GUARDED, FROM_WORKSPACE, paths.items[i], paths.items[i]);
	}
}

void view_plan_repository(struct view *view, const struct git_repository *repository)
{
	if (!view->is_sketch)
		add_alternates(view, repository);
	if (view->policy->level == LEVEL_LIGHT)
		guard_what_git_obeys(view);
}

static bool add_pattern_file(struct view *view, const char *guest, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);
	if (!real || !git_has_type(real, S_IFREG) || view_hides(view, "/", real, false) || access(real, R_OK))
		return false;
	view_add(view, VIEW_COPY_ON_WRITE, FROM_TOOLCHAIN, guest, real);
	return true;
}

/* A hostile repository's settings can name any file, so its name has to say what it is. */
static void add_pattern_file_of_repository(struct view *view, const char *setting)
{
	AUTO_FREE char *spelled = git_expand_path(view->home, view->workspace, setting);
	AUTO_FREE char *path = path_normalize(spelled), *real = realpath(spelled, NULL);
	const char *name = real ? path_last_name(real) : "";
	if (!is_shown(view, path) &&
	    (strcasestr(name, "ignore") || strcasestr(name, "exclude") || strcasestr(name, "attributes")))
		add_pattern_file(view, path, real);
}

static void add_pattern_file_of_user(struct view *view, struct git_user *user, size_t number)
{
	const struct git_pattern_file *kind = &git_pattern_files[number];
	const char *setting = user->pattern_files[number];
	if (setting && *setting != '/' && *setting != '~') {
		git_user_add_setting(user, kind->key, setting);
		return;
	}
	AUTO_FREE char *path = setting ? git_expand_path(view->caller_home, "/", setting)
				       : git_user_file(view->caller_home, kind->name);
	const struct short_text guest = short_printf(PATTERN_FILE_PREFIX "%s", kind->name);
	if (add_pattern_file(view, guest.text, path))
		git_user_add_setting(user, kind->key, guest.text);
}

void view_plan_git_settings(struct view *view)
{
	const Trapbox__Policy *policy = view->policy;
	if (!view->caller_home || (policy->no_workspace && !policy->n_cow && !policy->n_rw))
		return;
	CLEANUP(git_user_free) struct git_user user = {0}, effective = {0};
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	git_user_read(&user, view->caller_home, view->git_folder);
	if (view->git_folder && git_repository_find(view->workspace, &repository))
		git_settings_visit(&repository, NULL, git_user_note_pattern_file, &effective);
	for (size_t i = 0; i < GIT_PATTERN_FILE_COUNT; i++) {
		const char *own = user.pattern_files[i], *last = effective.pattern_files[i];
		if (own || !last)
			add_pattern_file_of_user(view, &user, i);
		if (last && !streq(last, own ?: ""))
			add_pattern_file_of_repository(view, last);
	}
	view->git_identity = user.settings.length ? buffer_take(&user.settings) : NULL;
}
