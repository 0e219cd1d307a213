#include "supervisor/control/guest_paths.h"

#include <stdio.h>

#include "base/message.h"

struct vfs_user guest_user(const struct sandbox *sandbox)
{
	return sandbox_user(sandbox);
}

int guest_path_begin(struct guest_path *path, struct control_server *server, ProtobufCBinaryData given)
{
	struct vfs_node *root = server->sandbox->vfs.root;
	path->user = guest_user(server->sandbox);
	path->walk = (struct vfs_walk){.user = &path->user, .root = root, .start = root};
	AUTO_FREE char *text = text_of_bytes(given);
	if (!text || !*text)
		return report_error("a path is empty, or has a NUL in it");
	AUTO_FREE char *absolute = *text == '/' ? TAKE(text) : path_join(server->view->start, text);
	if (snprintf(path->text, sizeof(path->text), "%s", absolute) >= (int)sizeof(path->text))
		return report_errno(ENAMETOOLONG, "%.64s...", absolute);
	return 0;
}

int guest_path_report(const struct guest_path *path, int err)
{
	return err ? report_errno(err, "%s", path->text) : 0;
}

void guest_path_fail(struct control_call *call, const char *path, int err)
{
	AUTO_BUFFER struct buffer message = {0};
	buffer_add_escaped(&message, path);
	buffer_printf(&message, ": %s", strerror(-err));
	call_fail(call, ERROR_KIND(FAILED), err, message.data);
}

/* Anything else could make us wait, or have effects of its own. */
int guest_path_may_open(const struct guest_path *path, struct vfs_node *node, int flags)
{
	if (vfs_type(node) != S_IFREG && !vfs_is_dir(node))
		return report_error("%s: not a regular file", path->text);
	return guest_path_report(path, vfs_is_dir(node) ? -EISDIR : vfs_may_open(node, &path->user, flags));
}

static int make_if_missing(struct guest_path *path, const char *folder)
{
	struct vfs_parent parent;
	struct vfs_node *node;
	path->walk.links_followed = 0;
	int err = vfs_walk_to_create(&path->walk, folder, true, &parent, &node);
	path->walk.links_followed = 0;
	if (err || node)
		return err;
	return vfs_create(&parent, &path->user, (struct vfs_new){.mode = S_IFDIR | 0755}, &node,
			  &(struct vfs_opened){.fd = -1});
}

int guest_path_make_parents(struct guest_path *path)
{
	for (const char *end = path->text;
	     (end = strchr(end + strspn(end, "/"), '/')) && end[strspn(end, "/")];) {
		AUTO_FREE char *folder = xstrndup(path->text, end - path->text);
		int err = make_if_missing(path, folder);
		if (err)
			return err;
	}
	return 0;
}

int describe_node(struct vfs_node *node, const struct vfs_user *user, Trapbox__FileInfo *info,
		  char link_target[PATH_MAX])
{
	struct stat st;
	int err = vfs_stat(node, &st);
	if (err)
		return err;
	if (vfs_read_link(node, user, link_target))
		*link_target = '\0';
	/* A guest can set a time that nanoseconds cannot hold. */
	const int64_t most_seconds = INT64_MAX / NS_PER_SECOND - 1;
	int64_t seconds = MAX(MIN(st.st_mtim.tv_sec, most_seconds), -most_seconds);
	*info = *MESSAGE(FileInfo, file_info, .name = bytes_of_text(node->name), .mode = st.st_mode,
			 .size = st.st_size, .modified_ns = seconds * NS_PER_SECOND + st.st_mtim.tv_nsec,
			 .uid = st.st_uid, .gid = st.st_gid, .link_target = bytes_of_text(link_target));
	return 0;
}
