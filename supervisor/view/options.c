/* The mounts that the user asks for: which host path each really is, and where in the guest it lands. */
#include "base/message.h"
#include "supervisor/view/view.h"

/* The rest of VFS_MAX_MOUNTS is for the default view, and for the folders that lead to mounts. */
#define MAX_USER_MOUNTS 400

struct request {
	enum view_kind kind;
	const char *host; /* as spelled; NULL for --tmp */
	const char *guest;
	bool is_folder;
	char *landed;
};

const char *view_option_name(enum view_kind kind)
{
	static const char *const names[] = {[VIEW_PRIVATE] = "--tmp",
					    [VIEW_READ_ONLY] = "--ro",
					    [VIEW_COPY_ON_WRITE] = "--cow",
					    [VIEW_WRITE_THROUGH] = "--rw"};
	return names[kind];
}

static bool read_guest_link(const struct view *view, const char *path, char target[PATH_MAX])
{
	const struct view_entry *over = view_entry_over(view, path);
	if (!over->host)
		return false;
	if (over->kind == VIEW_LINK) {
		memcpy(target, over->host, strlen(over->host) + 1);
		return true;
	}
	AUTO_FREE char *host = path_join(over->host, path_below(path, over->guest));
	return read_link_at(AT_FDCWD, host, target) == 0;
}

/* Follows the links that the guest will see, as mount_attach() does. NULL if they form a loop. */
static char *resolve_in_guest(const struct view *view, const char *path, bool follow_last)
{
	AUTO_FREE char *done = xstrdup("/"), *pending = xstrdup(path);
	int links = 0;
	for (char *rest = pending; rest;) {
		AUTO_FREE char *joined = path_join(done, strsep(&rest, "/")), *step = path_normalize(joined);
		char target[PATH_MAX];
		if ((!rest && !follow_last) || !read_guest_link(view, step, target)) {
			free(done);
			done = TAKE(step);
			continue;
		}
		if (++links > VFS_MAX_SYMLINKS)
			return NULL;
		if (*target == '/')
			done[1] = '\0';
		rest = path_join(target, rest ?: "");
		free(pending);
		pending = rest;
	}
	return TAKE(done);
}

static bool leaves_project(const struct view *view, const char *spelled, const char *real)
{
	AUTO_FREE char *current = view->workspace ? NULL : getcwd(NULL, 0);
	const char *project = view->workspace ?: current;
	return project && !view_would_expose_home(view, project) && path_below(spelled, project) &&
	       !path_below(real, project);
}

/* A checkout can hold a link named "dist" that leads anywhere. What is wrong with following it, or NULL. */
static const char *objection_to_link(const struct view *view, const struct request *request, const char *real)
{
	if (streq(real, request->host))
		return NULL;
	if (view_hides(view, "/", real, request->is_folder) &&
	    !view_hides(view, "/", request->host, request->is_folder))
		return "which is hidden";
	bool is_grave = request->kind == VIEW_WRITE_THROUGH || view_would_expose_home(view, real) ||
			path_below(real, "/etc");
	return is_grave && leaves_project(view, request->host, real) ? "outside the project" : NULL;
}

static int plan_request(struct view *view, struct request *request)
{
	const char *option = view_option_name(request->kind);
	AUTO_FREE char *real = request->host ? view_resolve(view, request->host) : NULL;
	if (request->host && !real)
		return report_errno(errno, "%s %s", option, request->host);
	struct stat st;
	request->is_folder = !real || stat(real, &st) || S_ISDIR(st.st_mode);
	const char *objection = real ? objection_to_link(view, request, real) : NULL;
	if (objection)
		return report_error("%s %s is a link to %s, %s: to mount that, name it", option,
				    request->host, real, objection);
	request->landed = resolve_in_guest(view, request->guest, request->is_folder);
	if (!request->landed)
		return report_errno(ELOOP, "%s %s", option, request->guest);
	view_add(view, request->kind, FROM_OPTION, request->landed, real);
	return 0;
}

/* The plan is what policies are compared by, so it has to be where things really land. */
static int check_still_there(const struct view *view, const struct request *request)
{
	AUTO_FREE char *again = resolve_in_guest(view, request->landed, request->is_folder);
	if (again && streq(again, request->landed))
		return 0;
	return report_error("%s %s: another mount puts a link on the way there",
			    view_option_name(request->kind), request->guest);
}

static int outer_first(const void *a, const void *b)
{
	return strcmp(((const struct request *)a)->guest, ((const struct request *)b)->guest);
}

static void add_requests(struct request *requests, size_t *count, enum view_kind kind,
			 Trapbox__Mount *const *mounts, size_t mount_count)
{
	for (size_t i = 0; i < mount_count; i++)
		requests[(*count)++] =
			(struct request){kind, .host = mounts[i]->host, .guest = mounts[i]->guest};
}

int view_plan_options(struct view *view)
{
	const Trapbox__Policy *policy = view->policy;
	size_t total = policy->n_ro + policy->n_rw + policy->n_cow + policy->n_tmp, count = 0;
	if (total > MAX_USER_MOUNTS)
		return report_error("too many mounts: at most %d can be given", MAX_USER_MOUNTS);
	AUTO_FREE struct request *requests = xalloc(total * sizeof(*requests));
	add_requests(requests, &count, VIEW_READ_ONLY, policy->ro, policy->n_ro);
	add_requests(requests, &count, VIEW_WRITE_THROUGH, policy->rw, policy->n_rw);
	add_requests(requests, &count, VIEW_COPY_ON_WRITE, policy->cow, policy->n_cow);
	for (size_t i = 0; i < policy->n_tmp; i++)
		requests[count++] = (struct request){VIEW_PRIVATE, .guest = policy->tmp[i]};
	qsort(requests, count, sizeof(*requests), outer_first);

	int err = 0;
	for (size_t i = 0; !err && i < count; i++)
		err = plan_request(view, &requests[i]);
	for (size_t i = 0; i < count; i++) {
		err = err ?: check_still_there(view, &requests[i]);
		free(requests[i].landed);
	}
	return err;
}
