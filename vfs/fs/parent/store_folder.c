/*
 * A child's store in its parent's view, where the parent can change anything at any time. At worst it spoils
 * its own child's files.
 */
#include "base/message.h"
#include "vfs/fs/parent/parent.h"
#include "vfs/store/body.h"
#include "vfs/store/open.h"

/* What a guest can have the supervisor read for a child. */
#define MAX_READ_BYTES ((size_t)256 << 20)
#define REOPEN_FLAGS(flags) ((flags) & ~(O_CREAT | O_EXCL | O_NOATIME | O_CLOEXEC))

static struct lender *owner_of(struct store_folder folder)
{
	return folder.owner;
}

/* The names are ours, with at most one folder before the last. */
static int find_lent_parent(struct store_folder folder, const char *name, struct vfs_parent *parent)
{
	struct vfs_node *dir = folder.handle;
	const char *slash = strchr(name, '/');
	AUTO_FREE char *first = slash ? xstrndup(name, slash - name) : NULL;
	int err = first ? lender_look_up(owner_of(folder), dir, first, &dir) : 0;
	if (err || !vfs_is_dir(dir))
		return err ?: -ENOTDIR;
	*parent = lender_name(dir, slash ? slash + 1 : name);
	return 0;
}

static int find_lent(struct store_folder folder, const char *name, struct vfs_node **node)
{
	struct vfs_parent parent;
	*node = folder.handle;
	if (streq(name, "."))
		return 0;
	return find_lent_parent(folder, name, &parent)
		       ?: lender_look_up(owner_of(folder), parent.dir, parent.name, node);
}

static int make_lent(struct store_folder folder, const char *name, struct vfs_new file,
		     struct vfs_opened *opened)
{
	struct vfs_parent parent;
	struct vfs_node *node;
	return find_lent_parent(folder, name, &parent)
		       ?: vfs_create(&parent, &owner_of(folder)->user, file, &node, opened);
}

static int create_lent(struct store_folder folder, const char *name, int flags)
{
	struct vfs_new file = {.mode = S_IFREG | 0600, .open_flags = REOPEN_FLAGS(flags) & ~O_TRUNC};
	struct vfs_opened opened = {.fd = -1};
	return make_lent(folder, name, file, &opened) ?: opened.fd;
}

/* A body that forks share is read-only, but only by its mode, which its owner could change. */
static bool is_shared_body(const struct lender *lender, struct vfs_node *node)
{
	return vfs_type(node) == S_IFREG && (node->attr->st_mode & ALLPERMS) == SHARED_BODY_MODE &&
	       !node->mount->read_only && vfs_user_owns(&lender->user, node);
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
static int open_lent(struct lender *lender, struct vfs_node *node, int flags)
{
	struct vfs_opened opened = {.fd = -1};
	if (opens_for_writing(flags))
		return lender_open(lender, node, flags, &opened) ?: opened.fd;
	int err = is_shared_body(lender, node) ? 0 : vfs_may_open(node, &lender->user, O_RDWR);
	err = err ?: lender_open(lender, node, flags & ~O_PATH, &opened);
	if (!err && !is_written_in_place(node)) {
		close_fd(&opened.fd);
		err = vfs_open(node, O_RDWR, &opened);
	} else if (!err && !(flags & O_PATH)) {
		return opened.fd;
	}
	if (err)
		return err;
	AUTO_CLOSE int fd = opened.fd;
	return reopen_fd(fd, flags);
}

static int open_entry(struct store_folder folder, const char *name, int flags)
{
	struct vfs_node *node;
	int err = find_lent(folder, name, &node);
	if (err == -ENOENT && (flags & O_CREAT))
		return create_lent(folder, name, flags);
	if (err || ((flags & O_CREAT) && (flags & O_EXCL)))
		return err ?: -EEXIST;
	return open_lent(owner_of(folder), node, REOPEN_FLAGS(flags));
}

static int stat_entry(struct store_folder folder, const char *name, struct stat *st)
{
	struct vfs_node *node;
	return find_lent(folder, name, &node) ?: vfs_stat(node, st);
}

static int remove_entry(struct store_folder folder, const char *name)
{
	struct vfs_parent parent;
	return find_lent_parent(folder, name, &parent) ?: vfs_unlink(&parent, &owner_of(folder)->user);
}

static int rename_entry(struct store_folder folder, const char *name, const char *new_name)
{
	struct vfs_parent from = lender_name(folder.handle, name), to = lender_name(folder.handle, new_name);
	return vfs_rename(&from, &to, &owner_of(folder)->user, 0);
}

static int link_entry(struct store_folder folder, const char *name, const char *new_name)
{
	struct vfs_node *node;
	struct vfs_parent parent;
	int err = find_lent(folder, name, &node) ?: find_lent_parent(folder, new_name, &parent);
	return err ?: vfs_link(node, &parent, &owner_of(folder)->user);
}

static int make_folder(struct store_folder folder, const char *name)
{
	return make_lent(folder, name, (struct vfs_new){.mode = S_IFDIR | 0700},
			 &(struct vfs_opened){.fd = -1});
}

static int make_link(struct store_folder folder, const char *name, const char *target)
{
	const struct vfs_new link = {.mode = S_IFLNK | 0777, .link_target = target};
	return make_lent(folder, name, link, &(struct vfs_opened){.fd = -1});
}

static int read_link(struct store_folder folder, const char *name, char target[PATH_MAX])
{
	struct vfs_node *node;
	return find_lent(folder, name, &node) ?: vfs_read_link(node, &owner_of(folder)->user, target);
}

static int visit_entries(struct store_folder folder, const char *name, entry_visitor *visit, void *context)
{
	struct vfs_node *dir;
	return find_lent(folder, name, &dir) ?: lender_visit(owner_of(folder), dir, visit, context);
}

static int sync_names(struct store_folder folder, const char *name)
{
	struct vfs_node *dir;
	return find_lent(folder, name, &dir) ?: vfs_is_dir(dir) ? vfs_sync_folder(dir) : -ENOTDIR;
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

static struct store_folder lent_folder(struct lender *lender, struct vfs_node *dir)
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
	return (struct store_folder){&ops, -1, lender, vfs_ref(dir)};
}

int store_open_lent(struct store *store, struct lender *lender, const char *path, enum store_mode mode)
{
	struct vfs_node *top, *bodies;
	int err = lender_find(lender, path, &top) ?: lender_look_up(lender, top, BODIES_FOLDER, &bodies);
	if (err || !vfs_is_dir(bodies))
		return report_errno(err ?: -ENOTDIR, "%s/" BODIES_FOLDER, path);
	store_init(store, path, lent_folder(lender, top), lent_folder(lender, bodies));
	store_join_pool(store, &vfs_lowest(lender->vfs)->upper_stores);
	return store_load(store, mode);
}
