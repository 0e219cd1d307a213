/* Tying nodes to the inodes of the change tree. */
#include "base/clock.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/quota.h"
#include "vfs/core/watch.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/birth.h"
#include "vfs/store/body_helper.h"

/* Above the inode numbers of the host folder below. */
#define FIRST_OVERLAY_INODE (1ULL << 40)
#define FOLDER_SIZE 4096

ino_t record_own_number(const struct vfs_mount *mount, const struct inode *record)
{
	return record->id + (mount->lower ? FIRST_OVERLAY_INODE : 1);
}

static struct inode *record_with_id(const struct vfs_mount *mount, const struct vfs_new *file, uint64_t id)
{
	struct inode *record = inode_new(mount->store, id);
	const struct timespec now = file_time_now();
	record->attr = (struct stat){
		.st_ino = record_own_number(mount, record),
		.st_mode = file->mode,
		.st_nlink = S_ISDIR(file->mode) ? 2 : 1,
		.st_uid = file->uid,
		.st_gid = file->gid,
		.st_rdev = file->device,
		.st_size = S_ISDIR(file->mode) ? FOLDER_SIZE : 0,
		.st_blksize = 4096,
		.st_atim = now,
		.st_mtim = now,
		.st_ctim = now,
	};
	set_birth(&record->attr, now);
	if (file->link_target && S_ISLNK(file->mode)) {
		record->link_target = xstrdup(file->link_target);
		record->attr.st_size = (off_t)strlen(file->link_target);
	}
	record->is_busy = true;
	inode_changed(mount->store, record);
	return record;
}

struct inode *record_new(const struct vfs_mount *mount, const struct vfs_new *file)
{
	return record_with_id(mount, file, 0);
}

struct inode *record_to_create(const struct vfs_mount *mount, const struct vfs_new *file)
{
	/* A watcher would be told of the stamping. */
	const uint64_t id = S_ISREG(file->mode) && !mount->vfs->watches ? body_helper_take(mount->store) : 0;
	struct inode *record = record_with_id(mount, file, id);
	record->is_made_ahead = id;
	return record;
}

static void unbind(struct vfs_node *node)
{
	struct vfs_inode *inode = TAKE(node->inode);
	node->attr = &node->own_attr;
	DL_DELETE2(inode->aliases, node, previous_alias, next_alias);
	if (inode->aliases)
		return;
	inode_release(node->mount->store, inode->record);
	free(inode);
}

void node_bind(struct vfs_node *node, struct inode *record)
{
	if (node_record(node) == record)
		return;
	if (node->inode)
		unbind(node);
	if (!record)
		return;
	struct vfs_inode *inode = record->user = record->user ?: NEW(struct vfs_inode);
	inode->record = record;
	record->attr.st_dev = node->mount->device;
	node->inode = inode;
	node->attr = &record->attr;
	DL_PREPEND2(inode->aliases, node, previous_alias, next_alias);
	if (!node->detached && !vfs_is_dir(node))
		TELL_CACHE(node->mount->vfs, forget, node);
}

struct vfs_node *lower_folder_node(struct vfs_mount *mount, const char *origin)
{
	struct inode *record = record_new(mount, &(struct vfs_new){.mode = S_IFDIR});
	inode_set_origin(mount->store, record, origin);
	struct vfs_node *node = node_new(mount, mount->root, "");
	node_bind(node, record);
	return node;
}

void node_note_new_contents(struct vfs_node *node, struct file_id old)
{
	if (vfs_type(node) == S_IFREG && node->mount->vfs->on_new_contents)
		node->mount->vfs->on_new_contents(node, old);
}

static struct vfs_node *node_of(const struct inode *record)
{
	return ((struct vfs_inode *)record->user)->aliases;
}

static void on_losing_body(struct inode *record)
{
	/* A guest's own removal has been counted already. */
	if (record->attr.st_nlink && record->previous_written && !record->is_on_host)
		quota_note_losing_body(node_of(record));
	for (struct vfs_node *alias = node_of(record); alias; alias = alias->next_alias)
		if (alias->holds && alias->fd < 0)
			alias->fd = body_open(alias->mount->store, record, O_PATH);
}

static void on_split_off(struct inode *twin)
{
	((struct vfs_inode *)twin->user)->record = twin;
	for (struct vfs_node *alias = node_of(twin); alias; alias = alias->next_alias)
		alias->attr = &twin->attr;
}

static void mute(struct inode *record)
{
	watch_mute(node_of(record));
}

static void unmute(struct inode *record)
{
	watch_unmute(node_of(record));
}

const struct store_feed overlay_feed = {on_losing_body, on_split_off, mute, unmute};
