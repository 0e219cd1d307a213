/* The paths that nodes have on the host, and what the hide rules say of them. No host call is made here. */
#include <stdio.h>

#include "vfs/hide.h"
#include "vfs/host.h"
#include "vfs/layer.h"

/* A folder of an upper layer remembers where on the host it came from, wherever it has been moved. */
static bool has_own_origin(const struct vfs_node *node)
{
	return vfs_is_mount_root(node) || (node->inode && vfs_is_dir(node));
}

bool host_relative_path(const struct vfs_node *node, struct buffer *out)
{
	const struct vfs_node *top = node;
	while (!has_own_origin(top))
		top = top->parent;
	const char *origin = top->inode ? top->inode->origin : "";
	if (!node->mount->host || !origin)
		return false;
	buffer_add_text(out, origin);
	node_path_from(top, node, out);
	return true;
}

void host_tree_path(const struct host_tree *tree, struct buffer *out)
{
	buffer_add_text(out, streq(tree->path, "/") ? "" : tree->path);
}

bool host_path(const struct vfs_node *node, struct buffer *out)
{
	if (node->mount->host)
		host_tree_path(node->mount->host, out);
	return host_relative_path(node, out);
}

bool host_is_hidden_in(const struct vfs_mount *mount, struct buffer *path, const char *name, bool is_folder)
{
	const struct hide_rules *rules = mount->vfs->hidden;
	if (!rules || !hide_may_match(rules, name))
		return false;
	size_t length = path->length;
	buffer_add_text(path, "/");
	buffer_add_text(path, name);
	bool hidden = hide_matches(rules, path->data, is_folder, mount->host->options.hides_secrets);
	buffer_set_length(path, length);
	return hidden;
}

bool host_has_hide_rules(const struct vfs_mount *mount)
{
	const struct hide_rules *rules = mount->vfs->hidden;
	return rules && rules->rule_count &&
	       (mount->host->options.hides_secrets || !rules->rules[rules->rule_count - 1].is_default);
}

bool host_name_is_hidden(const struct vfs_node *dir, const char *name, bool is_folder)
{
	AUTO_BUFFER struct buffer path = {0};
	return host_has_hide_rules(dir->mount) && hide_may_match(dir->mount->vfs->hidden, name) &&
	       host_path(dir, &path) && host_is_hidden_in(dir->mount, &path, name, is_folder);
}

/* A rule such as "config/key.pem" would lose track of its file if "config" moved. mv then copies instead. */
static bool move_keeps_rules(const struct vfs_node *node, const struct vfs_node *dir, const char *name)
{
	const struct hide_rules *rules = node->mount->vfs->hidden;
	if (!rules || !vfs_is_dir(node))
		return true;
	AUTO_BUFFER struct buffer from = {0}, to = {0};
	host_path(node, &from);
	host_path(dir, &to);
	buffer_printf(&to, "/%s", name);
	return hide_is_same_below(rules, from.data, to.data);
}

int host_may_rename(const struct vfs_node *node, const struct vfs_node *dir, const char *name,
		    const struct vfs_node *victim, unsigned flags)
{
	bool exchange = flags & RENAME_EXCHANGE;
	if (!move_keeps_rules(node, dir, name) ||
	    (exchange && !move_keeps_rules(victim, node->parent, node->name)))
		return -EXDEV;
	return exchange && host_name_is_hidden(node->parent, node->name, vfs_is_dir(victim)) ? -EACCES : 0;
}
