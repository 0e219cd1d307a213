/*
 * A child's store in its parent's view, where the parent can change anything at any time. At worst it spoils
 * its own child's files.
 */
#include "base/broker.h"
#include "base/message.h"
#include "vfs/fs/parent/parent.h"
#include "vfs/store/body.h"
#include "vfs/store/open.h"

/* What a guest can have the supervisor read for a child. */
#define MAX_READ_BYTES ((size_t)256 << 20)
#define REOPEN_FLAGS(flags) ((flags) & ~(O_CREAT | O_EXCL | O_NOATIME | O_CLOEXEC))

static struct parent_view *owner_of(struct store_folder folder)
{
	return folder.owner;
}

/* The names are ours, with at most one folder before the last. */
static int find_lower_parent(struct store_folder folder, const char *name, struct vfs_parent *parent)
{
	struct vfs_node *dir = folder.handle;
	const char *slash = strchr(name, '/');
	AUTO_FREE char *first = slash ? xstrndup(name, slash - name) : NULL;
	int err = first ? parent_view_look_up(owner_of(folder), dir, first, &dir) : 0;
	if (err || !vfs_is_dir(dir))
		return err ?: -ENOTDIR;
	*parent = parent_view_name(dir, slash ? slash + 1 : name);
	return 0;
}

static int find_lower(struct store_folder folder, const char *name, struct vfs_node **node)
{
	struct vfs_parent parent;
	*node = folder.handle;
	if (streq(name, "."))
		return 0;
	return find_lower_parent(folder, name, &parent)
		       ?: parent_view_look_up(owner_of(folder), parent.dir, parent.name, node);
}

static int make_lower(struct store_folder folder, const char *name, struct vfs_new file,
		      struct vfs_opened *opened)
{
	struct vfs_parent parent;
	struct vfs_node *node;
	return find_lower_parent(folder, name, &parent)
		       ?: vfs_create(&parent, &owner_of(folder)->user, file, &node, opened);
}

static int create_lower(struct store_folder folder, const char *name, int flags)
{
	struct vfs_new file = {.mode = S_IFREG | 0600, .open_flags = REOPEN_FLAGS(flags) & ~O_TRUNC};
	struct vfs_opened opened = {.fd = -1};
	return make_lower(folder, name, file, &opened) ?: opened.fd;
}

/* A body that forks share is read-only, but only by its mode, which its owner could change. */
static bool is_shared_body(const struct parent_view *parent_view, struct vfs_node *node)
{
	return vfs_type(node) == S_IFREG && (node->attr->st_mode & ALLPERMS) == SHARED_BODY_MODE &&
	       !node->mount->read_only && vfs_user_owns(&parent_view->user, node);
}

/* Whether a descriptor for reading would be of the very file that the parent's writes go to. */
static bool is_written_in_place(const struct vfs_node *node)
{
	if (!node->mount->store)
		return !is_stacked(node->mount);
	const struct inode *record = node_record(node);
	return record && record->has_body && !body_is_frozen(node->mount->store, record);
}

/*
 * An overlay may later change a body through any descriptor of it. So the parent must be able to write the
 * file, and it has to be the parent's own copy, never the host's file below that.
 */
static int open_lower(struct parent_view *parent_view, struct vfs_node *node, int flags)
{
	struct vfs_opened opened = {.fd = -1};
	if (opens_for_writing(flags))
		return parent_view_open(parent_view, node, flags, &opened) ?: opened.fd;
	int err = is_shared_body(parent_view, node) ? 0 : vfs_may_open(node, &parent_view->user, O_RDWR);
	err = err ?: parent_view_open(parent_view, node, flags & ~O_PATH, &opened);
	if (!err && !is_written_in_place(node)) {
		close_fd(&opened.fd);
		err = vfs_open(node, O_RDWR, &opened);
	} else if (!err && !(flags & O_PATH)) {
		return opened.fd;
	}
	if (err)
		return err;
	AUTO_CLOSE int fd = opened.fd;
	return broker_reopen(fd, flags);
}

static int open_entry(struct store_folder folder, const char *name, int flags)
{
	struct vfs_node *node;
	int err = find_lower(folder, name, &node);
	if (err == -ENOENT && (flags & O_CREAT))
		return create_lower(folder, name, flags);
	if (err || ((flags & O_CREAT) && (flags & O_EXCL)))
		return err ?: -EEXIST;
	return open_lower(owner_of(folder), node, REOPEN_FLAGS(flags));
}

static int stat_entry(struct store_folder folder, const char *name, struct stat *st)
{
	struct vfs_node *node;
	return find_lower(folder, name, &node) ?: vfs_stat(node, st);
}

static int remove_entry(struct store_folder folder, const char *name)
{
	struct vfs_parent parent;
	return find_lower_parent(folder, name, &parent) ?: vfs_unlink(&parent, &owner_of(folder)->user);
}

static int rename_entry(struct store_folder folder, const char *name, const char *new_name)
{
	struct vfs_parent from = parent_view_name(folder.handle, name),
			  to = parent_view_name(folder.handle, new_name);
	return vfs_rename(&from, &to, &owner_of(folder)->user, 0);
}

static int link_entry(struct store_folder folder, const char *name, const char *new_name)
{
	struct vfs_node *node;
	struct vfs_parent parent;
	int err = find_lower(folder, name, &node) ?: find_lower_parent(folder, new_name, &parent);
	return err ?: vfs_link(node, &parent, &owner_of(folder)->user);
}

static int make_folder(struct store_folder folder, const char *name)
{
	return make_lower(folder, name, (struct vfs_new){.mode = S_IFDIR | 0700},
			  &(struct vfs_opened){.fd = -1});
}

static int make_link(struct store_folder folder, const char *name, const char *target)
{
	const struct vfs_new link = {.mode = S_IFLNK | 0777, .link_target = target};
	return make_lower(folder, name, link, &(struct vfs_opened){.fd = -1});
}

static int read_link(struct store_folder folder, const char *name, char target[PATH_MAX])
{
	struct vfs_node *node;
	return find_lower(folder, name, &node) ?: vfs_read_link(node, &owner_of(folder)->user, target);
}

static int visit_entries(struct store_folder folder, const char *name, entry_visitor *visit, void *context)
{
	struct vfs_node *dir;
	return find_lower(folder, name, &dir) ?: parent_view_visit(owner_of(folder), dir, visit, context);
}

static int sync_names(struct store_folder folder, const char *name)
{
	struct vfs_node *dir;
	return find_lower(folder, name, &dir) ?: vfs_is_dir(dir) ? vfs_sync_folder(dir) : -ENOTDIR;
}

static int sync_all(struct store_folder folder)
{
	const int handle = vfs_lasting_fd(((struct vfs_node *)folder.handle)->mount);
	return handle < 0 ? 0 : host_store_folder(handle).ops->sync_all(host_store_folder(handle));
}

static void close_folder(struct store_folder folder)
{
	vfs_unref(folder.handle);
}

static struct store_folder lower_folder(struct parent_view *parent_view, struct vfs_node *dir)
{
	static const struct folder_ops ops = {
		.open = open_entry,
		.stat = stat_entry,
		.remove = remove_entry,
		.rename = rename_entry,
		.link = link_entry,
		.make_folder = make_folder,
		.make_link = make_link,
		.read_link = read_link,
		.visit = visit_entries,
		.sync = sync_names,
		.sync_all = sync_all,
		.close = close_folder,
		.max_read_bytes = MAX_READ_BYTES,
	};
	return (struct store_folder){&ops, -1, parent_view, vfs_ref(dir)};
}

int store_open_foreign(struct store *store, struct parent_view *parent_view, const char *path,
		       enum store_mode mode)
{
	struct vfs_node *top, *bodies;
	int err = parent_view_find(parent_view, path, &top)
			  ?: parent_view_look_up(parent_view, top, BODIES_FOLDER, &bodies);
	if (err || !vfs_is_dir(bodies))
		return report_errno(err ?: -ENOTDIR, "%s/" BODIES_FOLDER, path);
	store_init(store, path, lower_folder(parent_view, top), lower_folder(parent_view, bodies));
	store_join_pool(store, &vfs_lowest(parent_view->vfs)->upper_stores);
	return store_load(store, mode);
}
