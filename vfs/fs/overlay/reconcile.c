/*
 * Bringing nodes into line with a change tree that a restore, a revert or an apply has changed without them.
 *
 * To a process it is as if another had made the changes. A file with other contents is replaced as by a
 * rename. A folder that stays, moves or is the host's again keeps its node, and so whoever is in it. Mounts
 * stay, and so do the folders that lead to them.
 */
#include "vfs/core/watch.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"

struct work {
	struct vfs_node **folders; /* whose children are still to be looked at */
	size_t count;
	struct vfs_node **lifted; /* folders that are somewhere else now */
	size_t lifted_count;
};

static bool is_folder_in_tree(const struct inode *record)
{
	return inode_is_folder(record) && record->name;
}

/* It comes off first, so that no folder is ever moved into itself on the way. */
static void lift(struct work *work, struct vfs_node *dir)
{
	node_detach(dir);
	vfs_unref(dir->parent);
	dir->parent = vfs_ref(dir->mount->root);
	APPEND(work->lifted, work->lifted_count) = dir;
	APPEND(work->folders, work->count) = dir;
}

static void take_away(struct work *work, struct vfs_node *node)
{
	node_detach(node);
	if (!vfs_is_dir(node))
		return;
	node->removed = true;
	node->attr->st_nlink = 0;
	APPEND(work->folders, work->count) = node;
}

static void rebind(struct vfs_node *node, struct inode *record)
{
	const struct file_id id = file_id_of(node->attr);
	node_bind(node, record);
	node->is_upper = record;
	node_close_fd(node);
	watch_follow(node, id);
}

static bool is_origin_of(const struct inode *record, const struct vfs_node *node)
{
	AUTO_BUFFER struct buffer path = {0};
	if (!inode_is_folder(record) || !inode_lower_path(record) || !lower_origin_of(node->parent, &path))
		return false;
	buffer_printf(&path, "/%s", node->name);
	return streq(path.data, record->origin);
}

/* The node goes on as that of the lower layer's file. */
static bool adopt_lower(struct vfs_node *node)
{
	struct lower_entry found;
	if (lower_find(node->parent, node->name, &found) || (found.st.st_mode & S_IFMT) != vfs_type(node))
		return false;
	const struct file_id body = node->inode->file;
	lower_bind(node, &found);
	rebind(node, NULL);
	if (body.inode)
		node_note_new_contents(node, body);
	return true;
}

/* A nameless folder for a node whose inode a mount needs elsewhere. */
static void evict(struct work *work, struct vfs_node *dir)
{
	node_bind(dir, record_new(dir->mount, &(struct vfs_new){.mode = S_IFDIR}));
	take_away(work, dir);
}

static void keep_way_to_mount(struct work *work, struct vfs_node *node, struct inode *wanted)
{
	struct vfs_node *dir = node->parent;
	const struct vfs_inode *other = wanted ? wanted->user : NULL;
	const bool fits = wanted && (wanted->attr.st_mode & S_IFMT) == vfs_type(node);
	if (fits && other && vfs_is_dir(node) && !other->aliases->leads_to_mount)
		evict(work, other->aliases);
	if (fits && (!wanted->user || !vfs_is_dir(node))) {
		rebind(node, wanted);
		return;
	}
	const bool is_covered = node_dentry(dir, node->name);
	if (!is_covered && (node->inode ? adopt_lower(node) : !vfs_is_dir(node) || lower_shows_in(dir)))
		return;
	if (!vfs_is_dir(node) || copy_up(dir, COPY_TO_CHANGE))
		return;
	const struct stat *attr = node->attr;
	struct inode *made = record_new(
		node->mount,
		&(struct vfs_new){.mode = attr->st_mode, .uid = attr->st_uid, .gid = attr->st_gid});
	dentry_set(node->mount->store, node_record(dir), node->name, made);
	count_subfolders(node_record(dir), 1);
	inode_changed(node->mount->store, node_record(dir));
	rebind(node, made);
}

/* Returns whether it stays under its name. */
static bool settle_node(struct work *work, struct vfs_node *node)
{
	const struct dentry *dentry = node->parent->removed ? NULL : node_dentry(node->parent, node->name);
	struct inode *wanted = dentry ? dentry->inode : NULL, *own = node_record(node);
	if (own && own == wanted) {
		node->is_upper = true;
		if (vfs_is_dir(node))
			rebind(node, own);
		return true;
	}
	if (node->leads_to_mount) {
		keep_way_to_mount(work, node, wanted);
		return true;
	}
	if (node->parent->removed || is_folder_in_tree(own))
		return false;
	if (dentry) {
		const bool is_same_folder = vfs_is_dir(node) && is_origin_of(wanted, node) && !wanted->user &&
					    (!own || is_origin_of(own, node));
		if (is_same_folder)
			rebind(node, wanted);
		return is_same_folder;
	}
	if (!lower_shows_in(node->parent) || !own)
		return lower_shows_in(node->parent);
	if (own->link && !node->is_upper)
		return true;
	return (own->is_on_host || is_origin_of(own, node)) && adopt_lower(node);
}

static void look_at(struct work *work, struct vfs_node *node)
{
	if (settle_node(work, node)) {
		if (node->children)
			APPEND(work->folders, work->count) = node;
	} else if (is_folder_in_tree(node_record(node))) {
		lift(work, node);
	} else {
		take_away(work, node);
	}
}

static void finish(struct work *work)
{
	while (work->count) {
		struct vfs_node *dir = work->folders[--work->count];
		/* Looking at one may take another away. */
		AUTO_FREE struct vfs_node **children = NULL;
		size_t count = 0;
		FOR_EACH_CHILD(child, dir)
			APPEND(children, count) = child;
		while (count--)
			if (!children[count]->detached && children[count]->parent == dir)
				look_at(work, children[count]);
	}
	for (size_t i = 0; i < work->lifted_count; i++) {
		struct vfs_node *dir = work->lifted[i];
		AUTO_BUFFER struct buffer path = {0};
		if (is_folder_in_tree(node_record(dir)) &&
		    folder_path(node_record(dir), &path) == layer_of(dir->mount))
			overlay_find(dir->mount, path.data);
	}
	free(work->folders);
	free(work->lifted);
}

void reconcile_node(struct vfs_node *node)
{
	struct work work = {0};
	if (!node->detached && !vfs_is_mount_root(node))
		look_at(&work, node);
	finish(&work);
}

static void reconcile_root(struct vfs_mount *mount)
{
	struct vfs_node *root = mount->root;
	const struct file_id id = file_id_of(root->attr),
			     body = root->inode ? root->inode->file : (struct file_id){0};
	const bool is_on_host = root->inode && root->inode->record->is_on_host;
	overlay_take_up_layer(mount);
	/* An apply has put a new file in place of the one that is the mount. */
	if (mount->lower && !vfs_is_dir(root) && overlay_is_reviewed(mount))
		lower_open_top(mount);
	if (is_on_host && body.inode)
		node_note_new_contents(root, body);
	watch_follow(root, id);
}

int overlay_reconcile(struct vfs_mount *mount)
{
	struct work work = {0};
	reconcile_root(mount);
	APPEND(work.folders, work.count) = mount->root;
	finish(&work);
	store_commit(mount->store);
	return overlay_regenerate(mount);
}
