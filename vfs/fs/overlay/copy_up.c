/* Giving a lower file an inode of its own in the change tree. */
#include "base/broker.h"
#include "base/clock.h"
#include "vfs/core/copier.h"
#include "vfs/core/lower.h"
#include "vfs/core/watch.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"

/* More than a tick of the clock that stamps files. */
#define STAMP_TICK_NS 20000000

static int make_empty_body(const struct vfs_node *node, struct inode *record)
{
	AUTO_CLOSE int fd = body_create(node->mount->store, record, O_WRONLY);
	const struct timespec times[2] = {node->own_attr.st_atim, node->own_attr.st_mtim};
	return fd < 0 ? fd : broker_set_times(fd, NULL, times);
}

static bool is_of_this_tick(struct timespec time)
{
	const struct timespec now = file_time_now();
	return labs(now.tv_sec - time.tv_sec) <= 1 &&
	       labs((now.tv_sec - time.tv_sec) * NS_PER_SECOND + now.tv_nsec - time.tv_nsec) < STAMP_TICK_NS;
}

static int copy_body(struct vfs_node *node, struct inode *record, bool is_spare)
{
	struct vfs_mount *mount = node->mount;
	struct vfs_opened from = {.fd = -1};
	int err = lower_open(node, O_RDONLY | O_NOATIME, &from);
	if (err == -EPERM)
		err = lower_open(node, O_RDONLY, &from);
	AUTO_CLOSE int fd = from.fd;
	err = err ?: copier_admit(mount->vfs, mount->store, fd);
	err = err ?: copier_copy(mount->vfs, mount->store, fd, body_of(record).text);
	record->has_body = !err;
	if (!err && is_spare)
		spare_add(mount, record, is_of_this_tick(node->own_attr.st_mtim) ? fd : -1);
	return err;
}

static void copy_xattrs(struct vfs_node *node, struct inode *record)
{
	const struct lower_ops *lower = node->mount->lower;
	AUTO_BUFFER struct buffer names = {0};
	if (!vfs_may_have_xattrs(node) || lower_permit(node, R_OK) || lower->list_xattrs(node, &names))
		return;
	for (size_t offset = 0; offset < names.length; offset += strlen(names.data + offset) + 1) {
		AUTO_BUFFER struct buffer value = {0};
		if (lower->get_xattr(node, names.data + offset, &value) == 0)
			xattr_set(node->mount->store, record, names.data + offset, &value);
	}
}

static int copy_into(struct vfs_node *node, struct inode *record, enum copy_up_purpose purpose)
{
	AUTO_BUFFER struct buffer origin = {0};
	if (!lower_origin_of(node, &origin))
		return -ESTALE;
	record->origin = buffer_take(&origin);
	record->attr = node->own_attr;
	record->is_spare = vfs_is_dir(node);
	record->is_busy = true;
	copy_xattrs(node, record);
	if (vfs_type(node) == S_IFREG && purpose == COPY_TO_EMPTY)
		return make_empty_body(node, record);
	/* The copy would be the guest's to chmod and read. */
	if (vfs_type(node) == S_IFREG)
		return lower_permit(node, R_OK)
			       ?: copy_body(node, record,
					    purpose == COPY_TO_WRITE && overlay_is_reviewed(node->mount));
	char target[PATH_MAX];
	int err = vfs_type(node) == S_IFLNK ? lower_read_link(node, NULL, target) : 0;
	if (!err && vfs_type(node) == S_IFLNK)
		record->link_target = xstrdup(target);
	return err;
}

static int make_copy(struct vfs_node *node, enum copy_up_purpose purpose)
{
	struct store *store = node->mount->store;
	struct inode *record = inode_new(store, 0);
	watch_mute(node);
	int err = copy_into(node, record, purpose);
	watch_unmute(node);
	if (err)
		return err;
	inode_changed(store, record);
	if (vfs_is_mount_root(node))
		layer_set(store, record, &overlay_of(node->mount)->spec);
	else
		links_note_copy(node, record);
	node_bind(node, record);
	node_body_refresh(node);
	/* Removed but still open: the copy lasts as long as the node. */
	if (node->detached && !record->references && record->has_body)
		node->fd = body_open(store, record, O_PATH);
	return 0;
}

static bool is_in_change_tree(const struct vfs_node *node)
{
	return node->inode && (node->is_upper || node->detached || vfs_is_mount_root(node));
}

/* Its folder is in the change tree already. */
static int copy_up_one(struct vfs_node *node, enum copy_up_purpose purpose)
{
	struct store *store = node->mount->store;
	const bool has_name = !node->detached;
	/* Not the cached attributes: they may be a second old, and would make a later apply refuse. */
	int err = has_name && overlay_is_reviewed(node->mount) ? node->mount->lower->stat_afresh(node) : 0;
	links_consult(node);
	err = err ?: has_name && node->detached ? -ESTALE : store_begin(store, vfs_is_dir(node));
	if (err)
		return err;
	const struct vfs_node *source = lower_source(node);
	const struct file_id old = node->substitution.last.inode ? node->substitution.last
				   : source->inode               ? source->inode->file
								 : source->host;
	const bool copies = !node->inode;
	const struct version version = lower_version(node);
	err = copies ? make_copy(node, purpose) : 0;
	if (!err && has_name)
		note_base(node, &version);
	/* In this transaction, or a kill could leave the file empty with no conflict. */
	if (!err && purpose == COPY_TO_EMPTY)
		note_loss_of_contents(node);
	if (!err && has_name && !vfs_is_mount_root(node)) {
		dentry_set(store, node_record(node->parent), node->name, node_record(node));
		node->is_upper = true;
	}
	store_commit(store);
	if (!err && copies)
		node_note_new_contents(node, old);
	return err;
}

static int keep_generated(struct vfs_node *node)
{
	struct inode *record = node_record(node);
	struct vfs_opened file = {.fd = -1};
	int err = store_begin(node->mount->store, false)
			  ?: record->text ? node_body_open(node, O_PATH, &file)
					  : 0;
	close_fd(&file.fd);
	if (!err)
		inode_persist(node->mount->store, record);
	store_commit(node->mount->store);
	return err;
}

static int copy_up_chain(struct vfs_node *node, enum copy_up_purpose purpose)
{
	AUTO_FREE struct vfs_node **chain = NULL;
	size_t count = 0;
	struct vfs_node *step = node;
	for (; !is_in_change_tree(step); step = step->parent) {
		APPEND(chain, count) = step;
		if (vfs_is_mount_root(step) || step->detached)
			break;
	}
	/* A folder that the host has replaced is not in the tree, so nothing below it could be found again.
	 */
	if (count && step->detached && vfs_is_dir(step) && (step != node || !step->removed))
		return -ESTALE;
	int err = 0;
	while (!err && count--)
		err = copy_up_one(chain[count], purpose);
	return err;
}

int copy_up(struct vfs_node *node, enum copy_up_purpose purpose)
{
	int err = node->inode && node->inode->record->is_transient ? keep_generated(node)
								   : copy_up_chain(node, purpose);
	if (err || purpose != COPY_TO_EMPTY)
		return err;
	struct inode *record = node_record(node);
	if (record->is_spare)
		inode_changed(node->mount->store, record);
	record->is_spare = false;
	note_loss_of_contents(node);
	store_commit(node->mount->store);
	return 0;
}
