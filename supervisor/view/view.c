/* The plan of the view: the user, the hide rules, the system folders and the private ones. */
#include "supervisor/view/view.h"

#include "base/message.h"
#include "helpers/image/cache.h"

static const char *const system_folders[] = {"/usr", "/etc",   "/opt",   "/bin",   "/sbin",
					     "/lib", "/lib32", "/lib64", "/libx32"};

/* Others are in the system folders. */
static const char *const package_databases[] = {VIEW_PACKAGE_DATABASE, "/var/lib/rpm",
						"/var/lib/pacman/local"};

static const char *system_folder_over(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(system_folders); i++)
		if (path_below(path, system_folders[i]))
			return system_folders[i];
	return NULL;
}

bool is_in_system_folder(const char *path)
{
	return system_folder_over(path);
}

bool is_system_folder(const char *path)
{
	const char *folder = system_folder_over(path);
	return folder && streq(folder, path);
}

struct view_entry *view_add(struct view *view, enum view_kind kind, enum view_origin origin,
			    const char *guest, const char *host)
{
	struct view_entry added = {kind, origin, xstrdup(guest), host ? xstrdup(host) : NULL, .mode = 0755};
	size_t i = 0;
	while (i < view->entry_count && !streq(view->entries[i].guest, guest))
		i++;
	if (i == view->entry_count)
		APPEND(view->entries, view->entry_count) = (struct view_entry){0};
	free(view->entries[i].guest);
	free(view->entries[i].host);
	view->entries[i] = added;
	return &view->entries[i];
}

const struct view_entry *view_entry_over(const struct view *view, const char *guest_path)
{
	const struct view_entry *deepest = NULL;
	FOR_EACH_ENTRY(entry, view)
		if (path_below(guest_path, entry->guest) &&
		    (!deepest || strlen(entry->guest) > strlen(deepest->guest)))
			deepest = entry;
	return deepest;
}

bool view_would_expose_home(const struct view *view, const char *path)
{
	return streq(path, "/") || streq(path, "/home") || streq(path, "/root") ||
	       (view->caller_home && path_below(view->caller_home, path));
}

bool view_hides(const struct view *view, const char *top, const char *path, bool is_folder)
{
	return hide_matches_below(&view->hidden, top, path, is_folder, true);
}

char *view_resolve(const struct view *view, const char *path)
{
	char *real = realpath(path, NULL);
	if (real || !view->is_sketch)
		return real;
	AUTO_FREE char *parent = path_parent(path), *real_parent = view_resolve(view, parent);
	AUTO_FREE char *joined = path_join(real_parent, path_last_name(path));
	return path_normalize(joined);
}

static int plan_user(struct view *view)
{
	const Trapbox__User *user = view->policy->user;
	view->uid = user ? user->uid : VIEW_DEFAULT_ID;
	view->gid = user ? user->gid : VIEW_DEFAULT_ID;

	const char *variable = getenv("HOME");
	AUTO_FREE char *home = variable && *variable == '/' ? path_normalize(variable) : home_of_caller();
	view->caller_home = home ? realpath(home, NULL) : NULL;
	bool is_usable = home && !streq(home, "/") && !is_system_folder(home) && !streq(home, "/usr/sbin") &&
			 !path_below(home, "/dev") && !path_below(home, "/proc") && !path_below(home, "/sys");
	view->home = is_usable ? TAKE(home) : xstrdup(view->uid ? "/home/" VIEW_USER_NAME : "/root");
	if (view->uid == POLICY_UNKNOWN_ID && !view->policy->image)
		return report_error("--user %s: expected UID or UID:GID, as numbers below 4294967295; only "
				    "an --image has names",
				    user ? user->spelled : "");
	return view->image ? view_plan_image_user(view) : 0;
}

static int plan_hide_rules(struct view *view)
{
	const Trapbox__Policy *policy = view->policy;
	hide_add_defaults(&view->hidden);
	/* The last rule decides, so --unhide lifts a default and never a --hide. */
	for (size_t i = 0; i < policy->n_unhide + policy->n_hide; i++) {
		bool unhide = i < policy->n_unhide;
		const char *pattern = unhide ? policy->unhide[i] : policy->hide[i - policy->n_unhide];
		if (hide_add(&view->hidden, pattern, unhide))
			return report_error("--%s %s: there can be at most %d patterns",
					    unhide ? "unhide" : "hide", pattern, HIDE_MAX_RULES);
	}
	return 0;
}

/* A sandbox with no workspace runs a stranger's code, and gets only programs and libraries. */
static enum view_part part_of_system_folder(const struct view *view, const char *folder)
{
	if (!view->policy->no_workspace)
		return PART_ALL;
	/* Installing a package takes the settings of all the others. */
	return streq(folder, "/usr")                ? PART_OF_USR
	       : streq(folder, "/etc") && view->uid ? PART_OF_ETC
						    : PART_ALL;
}

static void plan_system_folder(struct view *view, const char *folder)
{
	enum view_kind kind = view->uid ? VIEW_READ_ONLY : VIEW_COPY_ON_WRITE;
	char target[PATH_MAX];
	int err = read_link_at(AT_FDCWD, folder, target);
	if (err == -EINVAL)
		view_add(view, kind, FROM_SYSTEM, folder, folder)->part = part_of_system_folder(view, folder);
	if (err)
		return;
	if (starts_with(target + (*target == '/'), "usr/")) {
		view_add(view, VIEW_LINK, FROM_SYSTEM, folder, target);
		return;
	}
	AUTO_FREE char *real = realpath(folder, NULL);
	if (real && !view_would_expose_home(view, real))
		view_add(view, kind, FROM_SYSTEM, folder, real);
}

static int plan_root(struct view *view)
{
	const char *rootfs = view->policy->rootfs;
	/* A sketch of an image shows nothing of the host. */
	if (view->policy->image) {
		view_add(view, view->image ? VIEW_COPY_ON_WRITE : VIEW_PRIVATE,
			 view->image ? FROM_IMAGE : FROM_SYSTEM, "/", view->image ? view->image->root : NULL);
		return 0;
	}
	if (rootfs) {
		AUTO_FREE char *real = view_resolve(view, rootfs);
		if (!real)
			return report_errno(errno, "--rootfs %s", rootfs);
		view_add(view, VIEW_COPY_ON_WRITE, FROM_IMAGE, "/", real);
		return 0;
	}
	view_add(view, VIEW_PRIVATE, FROM_SYSTEM, "/", NULL);
	for (size_t i = 0; i < ARRAY_SIZE(system_folders); i++)
		if (!view->policy->no_workspace || !streq(system_folders[i], "/opt"))
			plan_system_folder(view, system_folders[i]);
	for (size_t i = 0; i < ARRAY_SIZE(package_databases); i++)
		plan_system_folder(view, package_databases[i]);
	view_add(view, VIEW_LINK, FROM_SYSTEM, "/var/run", "/run");
	return 0;
}

static void plan_private_folders(struct view *view)
{
	static const char *const temporary[] = {"/tmp", "/var/tmp", "/run", "/dev/shm"};
	view_add(view, VIEW_PROC, FROM_SYSTEM, "/proc", NULL);
	view_add(view, VIEW_SYS, FROM_SYSTEM, "/sys", NULL);
	view_add(view, VIEW_DEV, FROM_SYSTEM, "/dev", NULL);
	view_add(view, VIEW_TERMINALS, FROM_SYSTEM, "/dev/pts", NULL);
	/* An image has its own, often with files in them. */
	if (view->policy->image) {
		view_add(view, VIEW_PRIVATE, FROM_SYSTEM, "/dev/shm", NULL)->mode = 01777;
		return;
	}
	view_add(view, VIEW_PRIVATE, FROM_HOME, view->home, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(temporary); i++) {
		enum view_origin origin = streq(temporary[i], view->home) ? FROM_HOME : FROM_SYSTEM;
		view_add(view, VIEW_PRIVATE, origin, temporary[i], NULL)->mode = 01777;
	}
}

void view_plan_anchors(struct view *view)
{
	FOR_EACH_ENTRY(entry, view)
		if (entry->host && entry->kind != VIEW_LINK && entry->kind != VIEW_GUARDED &&
		    entry->origin >= FROM_WORKSPACE)
			hide_add_anchor(&view->hidden, entry->host, entry->guest);
	if (view->entries[0].origin == FROM_IMAGE)
		hide_add_anchor(&view->hidden, view->entries[0].host, "/");
}

int view_plan(struct view *view, const Trapbox__Policy *policy)
{
	*view = (struct view){view->is_sketch, view->image, .policy = policy};
	int err = plan_user(view) ?: plan_hide_rules(view) ?: plan_root(view);
	if (err)
		return err;
	plan_private_folders(view);
	err = view_plan_workspace(view) ?: view_plan_options(view);
	if (err)
		return err;
	if (!view_has_own_root(view))
		view_plan_toolchains(view);
	view_plan_environment(view);
	view_plan_anchors(view);
	if (!view->is_sketch) {
		view_plan_worktree_locks(view);
		view_plan_git_settings(view);
	}
	return 0;
}

void view_free(struct view *view)
{
	for (size_t i = 0; i < view->entry_count; i++) {
		free(view->entries[i].guest);
		free(view->entries[i].host);
	}
	free(view->entries);
	hide_rules_free(&view->hidden);
	strings_free(&view->environment);
	image_user_free(&view->account);
	free(view->home);
	free(view->caller_home);
	free(view->workspace);
	free(view->git_folder);
	free(view->git_identity);
	strings_free(&view->worktrees_to_lock);
	free(view->start);
	*view = (struct view){0};
}
