/* Which folder is the workspace, how it is mounted, and where the command starts. */
#include "base/message.h"
#include "supervisor/view/view.h"
#include "vfs/git/repository.h"

#define EMPTY_WORKSPACE "/work"

/* Why a folder is not to be handed over unasked, or NULL. */
static const char *objection_to(const struct view *view, const char *folder)
{
	if (streq(folder, "/"))
		return "is the root folder";
	if (view->caller_home && streq(folder, view->caller_home))
		return "is the home folder";
	if (view_would_expose_home(view, folder))
		return "holds a home folder";
	if (is_system_folder(folder) || path_below(folder, "/etc") || path_below(folder, "/proc") ||
	    path_below(folder, "/sys") || streq(folder, "/dev") || streq(folder, "/dev/pts") ||
	    streq(folder, "/run") || path_below(folder, "/run/secrets") || streq(folder, "/var"))
		return "is a system folder";
	return view_hides(view, "/", folder, true) ? "is hidden" : NULL;
}

static char *repository_around(const struct view *view, const char *current)
{
	/* Anyone can make /tmp/.git, so the search ends at a folder that is open to all. */
	struct stat st;
	for (char *folder = xstrdup(current);;) {
		AUTO_FREE char *tried = folder, *marker = path_join(folder, ".git");
		if (objection_to(view, tried))
			break;
		if (lstat(marker, &st) == 0) {
			if (stat(tried, &st) == 0 && !(st.st_mode & S_ISVTX))
				return TAKE(tried);
			break;
		}
		folder = path_parent(tried);
	}
	return xstrdup(current);
}

static enum view_kind kind_at(Trapbox__Policy__Level level)
{
	if (level == LEVEL_STRICT)
		return VIEW_READ_ONLY;
	return level == LEVEL_STANDARD ? VIEW_COPY_ON_WRITE : VIEW_WRITE_THROUGH;
}

static void add_workspace(struct view *view)
{
	Trapbox__Policy__Level level = view->policy->level;
	view_add(view, kind_at(level), FROM_WORKSPACE, view->workspace, view->workspace);
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	if (!git_repository_find(view->workspace, &repository))
		return;
	if (!path_below(repository.common, view->workspace)) {
		if (objection_to(view, repository.common))
			return;
		view_add(view, kind_at(level), FROM_WORKSPACE, repository.common, repository.common);
	}
	view_plan_repository(view, &repository);
	view->git_folder = TAKE(repository.own);
}

static bool list_shows(Trapbox__Mount *const *mounts, size_t count, const char *folder)
{
	for (size_t i = 0; i < count; i++)
		if (streq(mounts[i]->host, mounts[i]->guest) && path_below(folder, mounts[i]->host))
			return true;
	return false;
}

static bool is_mounted_by_option(const Trapbox__Policy *policy, const char *folder)
{
	return list_shows(policy->ro, policy->n_ro, folder) || list_shows(policy->rw, policy->n_rw, folder) ||
	       list_shows(policy->cow, policy->n_cow, folder);
}

static int choose_named(struct view *view, const char *current)
{
	const char *named = view->policy->workspace;
	AUTO_FREE char *inside = path_join(named, ".");
	view->workspace = view_resolve(view, inside);
	if (!view->workspace)
		return report_errno(errno, "the workspace %s", named);
	const char *objection = objection_to(view, view->workspace);
	if (objection)
		return report_error("%s %s, so it cannot be the workspace: mount it with --cow", named,
				    objection);
	view->start = xstrdup(current && path_below(current, view->workspace) ? current : view->workspace);
	return 0;
}

static int choose_around(struct view *view, const char *current)
{
	if (!current)
		return report_error("the current folder no longer exists: leave it, or give --no-workspace");
	const char *objection = objection_to(view, current);
	if (!objection)
		view->workspace = repository_around(view, current);
	if (!objection || is_mounted_by_option(view->policy, current))
		view->start = xstrdup(current);
	else if (!view->policy->quiet && !view->is_sketch && !view->policy->image)
		notice("%s %s, so there is no workspace; to mount it anyway, give --cow .", current,
		       objection);
	return 0;
}

int view_plan_workspace(struct view *view)
{
	const Trapbox__Policy *policy = view->policy;
	if (!policy->no_workspace) {
		AUTO_FREE char *current = getcwd(NULL, 0);
		int err = policy->workspace ? choose_named(view, current) : choose_around(view, current);
		if (err)
			return err;
	}
	if (view->workspace)
		add_workspace(view);
	if (!view->start && policy->image)
		view->start = view_image_folder(view);
	if (!view->start) {
		view_add(view, VIEW_PRIVATE, FROM_WORKSPACE, EMPTY_WORKSPACE, NULL);
		view->start = xstrdup(EMPTY_WORKSPACE);
	}
	if (policy->workdir) {
		free(view->start);
		view->start = xstrdup(policy->workdir);
	}
	return 0;
}
