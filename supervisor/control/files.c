/* The file requests that are over at once. */
#include "vfs/review/files.h"
#include "base/message.h"
#include "supervisor/control/guest_paths.h"
#include "supervisor/control/handlers.h"

static int finish(struct control_call *call, const struct guest_path *path, int err)
{
	return guest_path_report(path, err) ?: call_done(call);
}

int handle_stat(struct control_call *call, const Trapbox__Request *request)
{
	struct guest_path path;
	int err = guest_path_begin(&path, call->server, request->stat->path);
	if (err)
		return err;
	struct vfs_node *node;
	Trapbox__FileInfo info;
	char target[PATH_MAX];
	err = vfs_walk(&path.walk, path.text, !request->stat->no_follow, &node)
		      ?: describe_node(node, &path.user, &info, target);
	return guest_path_report(&path, err) ?: call_finish(call, RESPONSE(FILE, file, &info));
}

static int create(struct guest_path *path, struct vfs_new file)
{
	struct vfs_parent parent;
	struct vfs_node *node;
	return vfs_walk_to_parent(&path->walk, path->text, &parent)
		       ?: vfs_create(&parent, &path->user, file, &node, &(struct vfs_opened){.fd = -1});
}

int handle_make_folder(struct control_call *call, const Trapbox__Request *request)
{
	const Trapbox__MakeFolder *make = request->make_folder;
	struct guest_path path;
	int err = guest_path_begin(&path, call->server, make->path);
	if (err)
		return err;
	err = make->parents ? guest_path_make_parents(&path) : 0;
	err = err
		      ?: create(&path, (struct vfs_new){.mode = S_IFDIR |
								((make->mode ?: 0755) & CARRIED_MODE_BITS)});
	struct vfs_node *node;
	if (err == -EEXIST && make->parents && !vfs_walk(&path.walk, path.text, true, &node) &&
	    vfs_is_dir(node))
		err = 0;
	return finish(call, &path, err);
}

int handle_make_link(struct control_call *call, const Trapbox__Request *request)
{
	struct guest_path path;
	int err = guest_path_begin(&path, call->server, request->make_link->path);
	if (err)
		return err;
	AUTO_FREE char *target = text_of_bytes(request->make_link->target);
	if (!target || !*target || strlen(target) >= PATH_MAX)
		return report_error("%s: the target is empty, too long or has a NUL in it", path.text);
	return finish(call, &path,
		      create(&path, (struct vfs_new){.mode = S_IFLNK | 0777, .link_target = target}));
}

int handle_rename(struct control_call *call, const Trapbox__Request *request)
{
	struct guest_path from, to;
	int err = guest_path_begin(&from, call->server, request->rename->path)
			  ?: guest_path_begin(&to, call->server, request->rename->new_path);
	if (err)
		return err;
	struct vfs_parent old_parent, new_parent;
	err = vfs_walk_to_parent(&from.walk, from.text, &old_parent)
	    ?: vfs_walk_to_parent(&to.walk, to.text, &new_parent)
	    ?: vfs_rename(&old_parent, &new_parent, &from.user, 0);
	return err ? report_errno(err, "cannot rename %s to %s", from.text, to.text) : call_done(call);
}

static struct timespec time_of(int64_t ns)
{
	int64_t rest = ns % NS_PER_SECOND;
	return (struct timespec){ns / NS_PER_SECOND - (rest < 0), rest < 0 ? rest + NS_PER_SECOND : rest};
}

int handle_set_attributes(struct control_call *call, const Trapbox__Request *request)
{
	const Trapbox__SetAttributes *set = request->set_attributes;
	struct guest_path path;
	int err = guest_path_begin(&path, call->server, set->path);
	if (err)
		return err;
	struct vfs_node *node;
	const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, time_of(set->modified_ns)};
	err = vfs_walk(&path.walk, path.text, true, &node);
	if (!err && set->set_mode)
		err = vfs_chmod(node, &path.user, set->mode & ALLPERMS);
	if (!err && set->set_modified)
		err = vfs_set_times(node, &path.user, times);
	return finish(call, &path, err);
}

/* ENOTEMPTY comes with the folder. A mount gives EBUSY, so a removal never crosses into one. */
static int remove_name(const struct vfs_parent *parent, const struct vfs_user *user, struct vfs_node **folder)
{
	int err = is_dot_or_dot_dot(parent->name) ? -EINVAL : vfs_lookup(parent->dir, parent->name, folder);
	return err ?: vfs_is_dir(*folder) ? vfs_rmdir(parent, user) : vfs_unlink(parent, user);
}

/* A folder that is being emptied. The guest chooses the depth, so these are not on the stack. */
struct emptying {
	struct vfs_node *folder;
	struct strings names;
	struct emptying *next;
};

static int enter(struct emptying **top, struct vfs_node *folder, const struct vfs_user *user)
{
	struct emptying *level = NEW(struct emptying);
	level->folder = vfs_ref(folder);
	LL_PREPEND(*top, level);
	return vfs_permission(folder, user, R_OK | X_OK) ?: vfs_list_names(folder, &level->names);
}

static void leave(struct emptying **top)
{
	AUTO_FREE struct emptying *level = *top;
	*top = level->next;
	vfs_unref(level->folder);
	strings_free(&level->names);
}

static int remove_next(struct emptying **top, const struct vfs_user *user)
{
	struct emptying *level = *top;
	bool is_emptied = !level->names.count;
	struct vfs_parent parent = {.dir = is_emptied ? level->folder->parent : level->folder};
	AUTO_FREE char *name =
		is_emptied ? xstrdup(level->folder->name) : TAKE(level->names.items[level->names.count - 1]);
	level->names.count -= !is_emptied;
	memcpy(parent.name, name, strnlen(name, NAME_MAX));
	struct vfs_node *folder;
	int err = remove_name(&parent, user, &folder);
	if (is_emptied)
		leave(top);
	else if (err == -ENOTEMPTY)
		return enter(top, folder, user);
	return err == -ENOENT ? 0 : err;
}

static int remove_folder_and_contents(struct vfs_node *folder, const struct vfs_user *user)
{
	struct vfs *vfs = folder->mount->vfs;
	struct emptying *top = NULL;
	int err = enter(&top, folder, user);
	while (!err && top) {
		vfs_tidy(vfs);
		err = remove_next(&top, user);
	}
	while (top)
		leave(&top);
	return err;
}

int handle_remove(struct control_call *call, const Trapbox__Request *request)
{
	struct guest_path path;
	int err = guest_path_begin(&path, call->server, request->remove->path);
	if (err)
		return err;
	struct vfs_parent parent;
	struct vfs_node *folder = NULL;
	err = vfs_walk_to_parent(&path.walk, path.text, &parent) ?: remove_name(&parent, &path.user, &folder);
	if (err == -ENOTEMPTY && folder && request->remove->recursive)
		err = remove_folder_and_contents(folder, &path.user);
	return finish(call, &path, err);
}
