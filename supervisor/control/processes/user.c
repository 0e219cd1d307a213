#include "supervisor/control/processes/user.h"

#include "base/message.h"
#include "helpers/image/accounts.h"

int order_take_user(struct job_order *order, struct control_server *server, const char *spelled)
{
	struct sandbox *sandbox = server->sandbox;
	CLEANUP(accounts_free) struct accounts accounts = {.owner = "sandbox"};
	view_read_file(&sandbox->vfs, "/etc/passwd", &accounts.passwd);
	view_read_file(&sandbox->vfs, "/etc/group", &accounts.group);
	CLEANUP(image_user_free) struct image_user user;
	const int err = accounts_find_user(&accounts, spelled, &user);
	if (err)
		return err;
	/* The client is a guest of the sandbox around this one, and was held to its user when it asked for
	 * this. */
	if (!user.uid && sandbox->parent && sandbox->uid && !server->view->policy->image)
		return report_errno(
			EPERM, "a nested sandbox runs commands as root only if it was started with --user 0");
	/* Not root's group, which all such users would share. */
	if (!user.name && !strchr(spelled, ':'))
		user.gid = user.uid;
	order->user = (struct job_user){true, user.uid, user.gid, TAKE(user.groups), user.group_count};
	if (user.uid != sandbox->uid) {
		environment_assign(&order->environment,
				   xprintf("HOME=%s", user.home && *user.home ? user.home : "/"));
		environment_assign(&order->environment,
				   xprintf("USER=%s", user.name ?: decimal(user.uid).text));
	}
	return 0;
}
