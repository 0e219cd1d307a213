/* What an image's settings mean for the view. */
#include "helpers/image/cache.h"
#include "supervisor/policy/options.h"
#include "supervisor/view/view.h"

static const char *home_in_environment(const struct image *image)
{
	const char *home = NULL;
	for (size_t i = 0; i < image->config.environment.count; i++)
		if (starts_with(image->config.environment.items[i], "HOME=/"))
			home = image->config.environment.items[i] + strlen("HOME=");
	return home;
}

int view_plan_image_user(struct view *view)
{
	const Trapbox__User *given = view->policy->user;
	struct image_user *account = &view->account;
	AUTO_FREE char *spelled =
		given ? option_format(option_named("user"), (struct policy_value){.message = &given->base})
		      : NULL;
	if (image_find_user(view->image, spelled ?: view->image->config.user ?: "0", account))
		return -EINVAL;
	view->uid = account->uid;
	/* Docker would put a stranger in root's group. */
	view->gid = given && !account->name && given->gid != POLICY_UNKNOWN_ID ? given->gid : account->gid;
	const char *home = home_in_environment(view->image) ?: account->home;
	free(view->home);
	view->home = home && *home == '/' && strlen(home) < PATH_MAX
			     ? path_normalize(home)
			     : xstrdup(view->uid ? "/home/" VIEW_USER_NAME : "/");
	return 0;
}

char *view_image_folder(const struct view *view)
{
	AUTO_FREE char *absolute =
		xprintf("/%s", view->image && view->image->config.folder ? view->image->config.folder : "");
	return path_normalize(absolute);
}

/* Where one cannot be made, the guest finds that out when it needs it. */
void view_generate_image_folders(const struct view *view, struct vfs *vfs)
{
	const struct vfs_new own = {.mode = S_IFDIR | 0755, .uid = view->uid, .gid = view->gid};
	struct vfs_node *node;
	view_generate_folder(vfs, "/tmp", NULL, &node);
	view_generate_folder(vfs, view->home, &own, &node);
	view_generate_folder(vfs, view->start, &own, &node);
}
