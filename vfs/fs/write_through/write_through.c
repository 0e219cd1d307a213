#include "vfs/fs/write_through/write_through.h"

#include <stdio.h>

#include "base/clock.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/mount.h"
#include "vfs/fs/write_through/write_guard.h"
#include "vfs/hiding/secrets.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)
#define MAX_RECORDED_FILES 1000000

struct recorded {
	struct file_id id;
	uid_t uid;
	gid_t gid;
	mode_t set_id_bits;
	bool loses_set_id; /* once it has another size or time than these: it has been written */
	off_t size;
	struct timespec modified;
	UT_hash_handle hh;
};

struct write_through {
	struct vfs_ops ops; /* in part the lower layer's own */
	struct recorded *records;
};

static const struct lower_changes *changes_of(const struct vfs_node *node)
{
	return node->mount->lower->changes;
}

static struct recorded *find_record(const struct vfs_node *node)
{
	const struct write_through *state = node->mount->data;
	struct recorded *record;
	HASH_FIND(hh, state->records, &node->host, sizeof(node->host), record);
	return record;
}

static void drop_record(const struct vfs_node *node)
{
	struct write_through *state = node->mount->data;
	struct recorded *record = find_record(node);
	if (record)
		HASH_DEL(state->records, record);
	free(record);
}

static void apply_record(const struct vfs_node *node, struct stat *st)
{
	struct recorded *record = find_record(node);
	if (!record)
		return;
	if (record->loses_set_id &&
	    (record->size != st->st_size || !time_equal(record->modified, st->st_mtim)))
		record->set_id_bits &= ~fragile_bits(st->st_mode | record->set_id_bits);
	st->st_uid = record->uid;
	st->st_gid = record->gid;
	st->st_mode = (st->st_mode & ~SET_ID_BITS) | record->set_id_bits;
}

static int record(struct vfs_node *node, uid_t uid, gid_t gid, mode_t mode)
{
	struct write_through *state = node->mount->data;
	const struct host_options *options = &node->mount->host->options;
	if (uid == options->guest_uid && gid == options->guest_gid &&
	    !((mode ^ node->host_mode) & SET_ID_BITS)) {
		drop_record(node);
		return 0;
	}
	struct recorded *record = find_record(node);
	if (!record) {
		if (HASH_COUNT(state->records) >= MAX_RECORDED_FILES)
			return -ENOSPC;
		record = NEW(struct recorded);
		record->id = node->host;
		HASH_ADD(hh, state->records, id, sizeof(record->id), record);
	}
	record->uid = uid;
	record->gid = gid;
	record->set_id_bits = mode & SET_ID_BITS;
	record->size = node->attr->st_size;
	record->modified = node->attr->st_mtim;
	apply_record(node, node->attr);
	return 0;
}

static int lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	int err = lower_lookup(dir, name, node);
	if (!err)
		apply_record(*node, (*node)->attr);
	return err;
}

static bool glance(struct vfs_node *node)
{
	return lower_glance(node) && !find_record(node);
}

static int stat_node(struct vfs_node *node, struct stat *st)
{
	lower_refresh(node);
	apply_record(node, node->attr);
	*st = *node->attr;
	return 0;
}

static void present(struct vfs_node *node, struct stat *st)
{
	lower_present_file(node, st);
	apply_record(node, st);
}

static int set_mode(struct vfs_node *node, mode_t mode)
{
	return changes_of(node)->change(node,
					&(struct vfs_change){.what = VFS_SET_MODE, .mode = mode & ALLPERMS});
}

/* The kernel drops set-id bits at a write, but not at a store through a shared mapping. */
static int disarm(struct vfs_node *node)
{
	int err = node->host_mode & SET_ID_BITS ? set_mode(node, node->host_mode & ~SET_ID_BITS) : 0;
	return err && err != -ESTALE ? -EACCES : err;
}

static int open_node(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	return (opens_for_writing(flags) ? guard_contents(node) ?: disarm(node) : 0)
		       ?: lower_open(node, flags, opened);
}

static bool find_host_path(struct vfs_node *node, struct buffer *out)
{
	return node->attr->st_mode == node->host_mode &&
	       node->mount->host->options.owners == OWNERS_ARE_GUEST && lower_host_path(node, out);
}

static int may_move_on_host(const struct vfs_node *node)
{
	struct vfs *vfs = node->mount->vfs;
	return vfs_type(node) == S_IFREG || vfs_type(node) == S_IFLNK || !vfs->may_move_on_host
		       ? 0
		       : vfs->may_move_on_host(vfs);
}

static int create(struct vfs_node *dir, const char *name, const struct vfs_new *file, struct vfs_node **node,
		  struct vfs_opened *opened)
{
	struct vfs_new plain = *file;
	plain.mode &= ~SET_ID_BITS;
	struct lower_entry made = {0};
	int err = guard_new_name(dir, name, file->mode);
	err = err ?: S_ISCHR(file->mode) || S_ISBLK(file->mode) ? -EPERM : 0;
	err = err ?: changes_of(dir)->create(dir, name, &plain, &made, opened);
	if (err)
		return err;
	guard_note_name(dir, name, file_id_of(&made.st), file->mode);
	/* What is there now is judged like anything else that the lower layer shows. */
	*node = NULL;
	if (!name || lower_lookup(dir, name, node) || !lower_is_bound_to(*node, &made))
		*node = node_new(dir->mount, dir, name ?: short_printf("#%lu", made.st.st_ino).text);
	lower_bind(*node, &made);
	record(*node, file->uid, file->gid, file->mode | (made.st.st_mode & S_ISGID));
	return 0;
}

static int link_node(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	int err = guard_new_name(dir, name, vfs_type(node)) ?: guard_contents(node) ?: may_move_on_host(node);
	err = err ?: changes_of(node)->link(node, dir, name);
	if (!err)
		guard_note_name(dir, name, node->host, vfs_type(node));
	return err;
}

static void name_is_gone(struct vfs_node *node)
{
	if (vfs_is_dir(node) || node->host_links == 1)
		drop_record(node);
	guard_note_removal(node);
	node_drop_cached_fd(node);
	node->removed = vfs_is_dir(node);
	node_detach(node);
}

static int remove_node(struct vfs_node *node)
{
	node_drop_cached_fd(node);
	int err = guard_removal(node) ?: changes_of(node)->remove(node);
	if (!err)
		name_is_gone(node);
	return err;
}

static int refuse_for_hidden(struct vfs *vfs)
{
	vfs->hidden_below_request = vfs->epoch;
	return -EACCES;
}

/*
 * A rule such as "config/key.pem" would lose track of its file if "config" moved. EXDEV makes mv copy
 * instead, which would stop halfway at a hidden file.
 */
static int check_folder_move(const struct vfs_node *node, const struct vfs_node *dir, const char *name)
{
	const struct hide_rules *rules = node->mount->vfs->hidden;
	if (!rules || !vfs_is_dir(node))
		return 0;
	AUTO_BUFFER struct buffer from = {0}, to = {0};
	lower_path_of(node, &from);
	lower_path_of(dir, &to);
	buffer_printf(&to, "/%s", name);
	if (hide_is_same_below(rules, from.data, to.data) &&
	    secrets_allow_moving(node->mount->host, from.data, to.data))
		return 0;
	return secrets_are_below(node->mount->host, from.data) ? refuse_for_hidden(node->mount->vfs) : -EXDEV;
}

static int may_move(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim)
{
	int err = guard_name(node->parent, node->name) ?: guard_name(dir, name) ?: check_folder_move(node, dir, name);
	if (err)
		return err;
	err = may_move_on_host(node) ?: guard_contents(node) ?: victim ? guard_file(victim) : 0;
	/* A name that shows may be taken by another of its kind. */
	const bool is_like_victim = victim && vfs_type(victim) == vfs_type(node);
	return err || is_like_victim ? err : guard_new_name(dir, name, vfs_type(node));
}

static int rename_node(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim,
		       unsigned flags)
{
	const bool exchange = flags & RENAME_EXCHANGE;
	int err = may_move(node, dir, name, victim)
			  ?: exchange ? may_move(victim, node->parent, node->name, node)
				      : guard_rename(node, dir, name, victim);
	if (err > 0) {
		name_is_gone(node);
		if (victim)
			name_is_gone(victim);
		return 0;
	}
	/* If the guest sees nothing there but the lower layer has something, it is hidden, and must survive.
	 */
	err = err ?: changes_of(node)->rename(node, dir, name, victim ? flags : RENAME_NOREPLACE);
	if (err)
		return err == -EEXIST && !victim && !(flags & RENAME_NOREPLACE) ? -EACCES : err;
	guard_note_removal(node);
	guard_note_name(dir, name, node->host, vfs_type(node));
	if (exchange) {
		guard_note_name(node->parent, node->name, victim->host, vfs_type(victim));
		node_exchange(node, victim);
		return 0;
	}
	if (victim)
		name_is_gone(victim);
	node_attach(node, dir, name);
	return 0;
}

static int change_node(struct vfs_node *node, const struct vfs_change *change)
{
	const struct stat before = *node->attr;
	struct vfs_change plain = *change;
	plain.what &= ~VFS_SET_OWNER;
	plain.mode = (change->mode & ~SET_ID_BITS) |
		     (vfs_is_dir(node) ? change->mode & node->host_mode & S_ISGID : 0);
	int err = (change->what & VFS_SET_SIZE ? guard_contents(node) ?: disarm(node) : guard_file(node))
			  ?: changes_of(node)->change(node, &plain);
	if (err)
		return err;
	/* Changes nothing, but sets the change time and tells watchers, as a real chown would. */
	if (change->what == VFS_SET_OWNER && vfs_type(node) != S_IFLNK && !(node->host_mode & SET_ID_BITS))
		set_mode(node, node->host_mode);
	lower_mark_stale(node);
	stat_node(node, &(struct stat){0});
	bool new_owner = change->what & VFS_SET_OWNER;
	err = record(node, new_owner ? change->uid : before.st_uid, new_owner ? change->gid : before.st_gid,
		     change->what & VFS_SET_MODE ? change->mode : before.st_mode);
	TELL_CACHE(node->mount->vfs, update_node, node);
	return err;
}

static void mind_writes(struct vfs_node *node, bool clears_set_id)
{
	struct stat st;
	stat_node(node, &st);
	struct recorded *recorded = record(node, st.st_uid, st.st_gid, st.st_mode) ? NULL : find_record(node);
	if (recorded)
		recorded->loses_set_id = clears_set_id;
}

static int set_xattr(struct vfs_node *node, const char *name, const struct buffer *value, int flags)
{
	return guard_file(node) ?: changes_of(node)->set_xattr(node, name, value, flags);
}

static void borrow(struct vfs_node *node, int fd, struct file_id id)
{
	if (node->substitution.last.inode && !same_file(node->host, id))
		close(fd);
	else
		changes_of(node)->borrow(node, fd, id);
}

static void destroy(struct vfs_mount *mount)
{
	struct write_through *state = mount->data;
	HASH_FREE_ALL(state->records, free);
	free(state);
}

int write_through_mount(struct vfs *vfs, const char *host_path, const struct host_options *options,
			struct vfs_mount **mount)
{
	const struct lower_ops *lower = vfs->lower;
	struct write_through *state = NEW(struct write_through);
	state->ops = (struct vfs_ops){
		.lookup = lookup,
		.glance = glance,
		.stat = stat_node,
		.present = present,
		.permit = guard_permit,
		.access = lower->changes->access,
		.read_link = lower_read_link,
		.open = open_node,
		.host_path = lower->find_node ? NULL : find_host_path,
		.list = lower_list,
		.create = create,
		.link = link_node,
		.remove = remove_node,
		.rename = rename_node,
		.change = change_node,
		.mind_writes = mind_writes,
		.get_xattr = lower->get_xattr,
		.list_xattrs = lower->list_xattrs,
		.set_xattr = set_xattr,
		.statfs = lower->statfs,
		.sync_folder = lower->changes->sync_folder,
		.lasting_fd = lower->changes->lasting_fd,
		.hold = lower->changes->hold,
		.borrow = borrow,
		.destroy = destroy,
	};
	*mount = mount_new(vfs, &state->ops, "hostfs", 0);
	(*mount)->data = state;
	lower_attach(*mount, host_path, options);
	(*mount)->host->options.uncached = true;
	int err = lower->open_top(*mount);
	return err ?: (*mount)->root->lower_node && (*mount)->root->lower_node->mount->read_only ? -EROFS : 0;
}
