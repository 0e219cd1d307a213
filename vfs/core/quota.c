#include "vfs/core/quota.h"

#include <sys/resource.h>

#include "vfs/core/fd_holders.h"
#include "vfs/core/lower.h"
#include "vfs/core/watch.h"
#include "vfs/store/body.h"

/* A new name on the host costs an inode and an entry, even with nothing in it. */
#define NEW_FILE_BYTES 4096
#define MAX_BYTES_FREED_LATER (64 << 10)
#define MIN_NAMELESS_BEFORE_PRUNING 64

struct tracked_file {
	struct file_id id;
	struct vfs_node *node; /* referenced; NULL for a memfd */
	int fd;                /* one of these two, only while it is among the nameless */
	struct held_fd held;
	bool is_memory;
	uint64_t baseline, least, charge;
	struct writing writing; /* in terms of `charge` */
	UT_hash_handle hh;
	struct tracked_file *prev, *next;
};

static uint64_t bytes_of(const struct stat *st)
{
	return (uint64_t)st->st_blocks * 512;
}

static bool writes_through(const struct vfs_node *node)
{
	return node && node->mount->host && !node->mount->store;
}

static struct tracked_file *find(const struct quota *quota, struct file_id id)
{
	struct tracked_file *file;
	HASH_FIND(hh, quota->files, &id, sizeof(id), file);
	return file;
}

/* NULL if there are too many. */
static struct tracked_file *track(struct quota *quota, struct file_id id, struct vfs_node *node,
				  uint64_t baseline)
{
	struct tracked_file *file = find(quota, id);
	if (!file && HASH_COUNT(quota->files) >= QUOTA_MAX_TRACKED_FILES)
		return NULL;
	if (!file) {
		file = NEW(struct tracked_file);
		*file = (struct tracked_file){.id = id, .fd = -1, .baseline = baseline};
		if (node && node_record(node))
			file->writing = node_record(node)->writing;
		file->is_memory = !node || node->mount == quota->memory_mount;
		HASH_ADD(hh, quota->files, id, sizeof(id), file);
	}
	vfs_ref(node);
	vfs_unref(file->node);
	file->node = node;
	return file;
}

static bool is_kept_open(const struct tracked_file *file)
{
	return file->fd >= 0 || file->held.holder;
}

static void let_go(struct quota *quota, struct tracked_file *file)
{
	if (!is_kept_open(file))
		return;
	quota->own_descriptors -= file->fd >= 0;
	if (file->node)
		watch_mute(file->node);
	close_fd(&file->fd);
	held_fd_drop(&file->held);
	if (file->node)
		watch_unmute(file->node);
	DL_DELETE(quota->nameless, file);
	quota->nameless_count--;
}

static void forget(struct quota *quota, struct tracked_file *file)
{
	let_go(quota, file);
	HASH_DEL(quota->files, file); // NOLINT(clang-analyzer-unix.Malloc)
	vfs_unref(file->node);
	free(file);
}

void quota_destroy(struct vfs *vfs)
{
	while (vfs->quota && vfs->quota->files)
		forget(vfs->quota, vfs->quota->files);
	if (vfs->quota)
		fd_holders_destroy(&vfs->quota->holders);
	free(TAKE(vfs->quota));
}

/*
 * The kernel grants a write lease only if no other description of the file exists, wherever it may be: in a
 * process, in a mapping or in a socket. Where leases are not to be had, any other reference to the node
 * counts.
 */
static bool is_in_use(int fd, const struct vfs_node *node, unsigned own_references)
{
	if (node && node->holds)
		return true;
	int err = probe_lease(fd, F_WRLCK);
	return err && (err == -EAGAIN || !node || node->references > own_references);
}

static void set_charge(struct tracked_file *file, const struct stat *st)
{
	file->charge = MAX(bytes_of(st) - MIN(bytes_of(st), file->baseline), file->least);
}

/* Gives `*in_use` and `*st`. */
static int look_at_nameless(const struct tracked_file *file, bool *in_use, struct stat *st)
{
	const bool mutes = file->held.holder && file->node;
	if (mutes)
		watch_mute(file->node);
	int opened = file->held.holder ? held_fd_open(file->held, O_RDONLY | O_NONBLOCK) : -1;
	if (opened == -EACCES)
		opened = held_fd_open(file->held, O_PATH);
	const int fd = file->held.holder ? opened : file->fd;
	const int err = fd < 0 ? fd : or_errno(fstat(fd, st));
	*in_use = err || is_in_use(fd, file->node, 1);
	close_fd(&opened);
	if (mutes)
		watch_unmute(file->node);
	return err;
}

static void measure_nameless(struct quota *quota, struct tracked_file *file)
{
	bool in_use;
	struct stat st;
	if (look_at_nameless(file, &in_use, &st)) {
		quota->lacked_descriptors = true;
		return;
	}
	set_charge(file, &st);
	/* While it has a name in the store, it is measured there. */
	if (st.st_nlink && !writes_through(file->node))
		file->charge = 0;
	/* An O_TMPFILE that was never linked would stay there until the last record of its node expires. */
	struct inode *record = file->node ? node_record(file->node) : NULL;
	if (!in_use && record && record->is_linkable) {
		record->is_linkable = false;
		body_remove(file->node->mount->store, record);
	}
	if (!in_use && st.st_nlink && writes_through(file->node))
		let_go(quota, file);
	else if (!in_use)
		forget(quota, file);
}

/* If a VFS below this one has a description of its own, each would take the other's for a guest's. */
static void share_description(const struct vfs *vfs, struct tracked_file *file)
{
	int theirs = -1;
	for (; vfs->lower_vfs; vfs = vfs->lower_vfs) {
		const struct quota *around = vfs->lower_vfs->quota;
		const struct tracked_file *same = around ? find(around, file->id) : NULL;
		theirs = same && same->fd >= 0 ? same->fd : theirs;
	}
	int copy = theirs < 0 || file->fd < 0 ? -1 : fcntl(theirs, F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return;
	close(file->fd);
	file->fd = copy;
}

void quota_prune(struct vfs *vfs)
{
	struct quota *quota = vfs->quota;
	if (!quota)
		return;
	struct tracked_file *file, *next;
	DL_FOREACH_SAFE(quota->nameless, file, next) {
		share_description(vfs, file);
		measure_nameless(quota, file);
	}
	quota->prune_threshold = 2 * quota->nameless_count;
}

static size_t descriptor_limit(void)
{
	struct rlimit descriptors = {0};
	getrlimit(RLIMIT_NOFILE, &descriptors);
	return descriptors.rlim_cur;
}

static bool has_room_for_nameless(struct vfs *vfs)
{
	const struct quota *quota = vfs->quota;
	if (quota->nameless_count < MIN_NAMELESS_BEFORE_PRUNING)
		return true;
	const size_t most = fd_holders_capacity(descriptor_limit());
	if (quota->nameless_count >= MIN(quota->prune_threshold, most))
		quota_prune(vfs);
	return quota->nameless_count < most;
}

/* Most of the supervisor's descriptors must be left for other work. */
static bool has_own_descriptor_to_spare(const struct quota *quota)
{
	return quota->own_descriptors < descriptor_limit() / 4;
}

/* Takes over `fd`, which may be a negative errno. */
static int keep_open(struct vfs *vfs, int fd, struct vfs_node *node)
{
	struct quota *quota = vfs->quota;
	AUTO_CLOSE int owned = fd;
	struct stat st;
	if (fd < 0 || fstat(fd, &st))
		return -ENFILE;
	struct tracked_file *file = track(quota, file_id_of(&st), node, 0);
	if (!file || is_kept_open(file))
		return file ? 0 : -ENFILE;
	if (!node)
		file->writing.writer = quota->find_writer(vfs);
	if (has_own_descriptor_to_spare(quota) || fd_holders_add(&quota->holders, fd, &file->held)) {
		file->fd = take_fd(&owned);
		quota->own_descriptors++;
	}
	DL_APPEND(quota->nameless, file);
	quota->nameless_count++;
	return 0;
}

static int adopt(struct vfs *vfs, int fd, struct vfs_node *node)
{
	if (!has_room_for_nameless(vfs))
		return -ENFILE;
	if (node)
		watch_mute(node);
	int own = reopen_fd(fd, O_RDONLY | O_NONBLOCK);
	if (node)
		watch_unmute(node);
	return keep_open(vfs, own == -EACCES ? reopen_fd(fd, O_PATH) : own, node);
}

int quota_adopt_memory(struct vfs *vfs, int fd)
{
	return vfs->quota ? adopt(vfs, fd, NULL) : 0;
}

static int adopt_if_nameless(struct vfs_node *node, struct vfs_opened *opened)
{
	int err = node->detached && opened ? adopt(node->mount->vfs, opened->fd, node) : 0;
	if (err)
		close_fd(&opened->fd);
	return err;
}

static bool is_measured(const struct vfs_node *node)
{
	return node->mount->vfs->quota && (writes_through(node) || node->mount->store);
}

static int refuse_if(bool disk_is_full, const struct vfs_node *node)
{
	struct vfs *vfs = node->mount->vfs;
	const bool memory_is_full = vfs->quota->memory_is_full && node->mount == vfs->quota->memory_mount;
	if (!disk_is_full && !memory_is_full)
		return 0;
	vfs->quota->on_refusal(vfs, memory_is_full);
	return -ENOSPC;
}

int quota_may_create(const struct vfs_node *dir)
{
	return is_measured(dir) ? refuse_if(dir->mount->vfs->quota->refuses_new_files, dir) : 0;
}

/* `fd` is -1 for a new file. */
static void note_writer(struct vfs_node *node, int fd)
{
	struct vfs *vfs = node->mount->vfs;
	struct tracked_file *file = writes_through(node) ? find(vfs->quota, node->host) : NULL;
	struct writing *writing = file                ? &file->writing
				  : node_record(node) ? &node_record(node)->writing
						      : NULL;
	const uint64_t writer = vfs->quota->find_writer(vfs);
	struct stat st = {0};
	if (!writing || writing->writer == writer || (fd >= 0 && fstat(fd, &st)))
		return;
	*writing = (struct writing){writer, bytes_of(&st) - MIN(bytes_of(&st), file ? file->baseline : 0)};
}

int quota_note_created(struct vfs_node *node, struct vfs_opened *opened)
{
	if (!is_measured(node))
		return 0;
	if (writes_through(node)) {
		struct tracked_file *file = track(node->mount->vfs->quota, node->host, node, 0);
		if (!file) {
			if (opened && vfs_type(node) == S_IFREG)
				close_fd(&opened->fd);
			return -ENOSPC;
		}
		/* The inode number may be that of a file which the host has removed. */
		file->baseline = 0;
		file->least = NEW_FILE_BYTES;
	}
	note_writer(node, -1);
	return vfs_type(node) == S_IFREG ? adopt_if_nameless(node, opened) : 0;
}

int quota_open_for_writing(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	if (!is_measured(node))
		return node->mount->ops->open(node, flags, opened);
	if (writes_through(node) && !track(node->mount->vfs->quota, node->host, node, bytes_of(node->attr)))
		return -ENOSPC;
	int err = refuse_if(node->mount->vfs->quota->refuses_writers, node)
			  ?: node->mount->ops->open(node, flags, opened);
	if (err)
		return err;
	note_writer(node, opened->fd);
	return adopt_if_nameless(node, opened);
}

static bool removal_hides_contents(const struct vfs_node *node)
{
	if (!is_measured(node) || vfs_type(node) != S_IFREG)
		return false;
	if (writes_through(node))
		return find(node->mount->vfs->quota, node->host);
	return node->inode && node->inode->record->has_body && node->attr->st_nlink == 1;
}

static int open_if_in_use(struct vfs_node *node, int *handle)
{
	struct vfs_opened opened = {.fd = -1};
	watch_mute(node);
	const int open_err = vfs_peek(node, &opened);
	if (open_err && writes_through(node))
		opened.fd = node->mount->lower->open_to_measure(node);
	int err = opened.fd >= 0 || open_err == -EIO ? 0 : writes_through(node) ? opened.fd : -ENFILE;
	if (opened.fd >= 0 && is_in_use(opened.fd, node, writes_through(node))) {
		err = has_room_for_nameless(node->mount->vfs) ? 0 : -ENFILE;
		*handle = take_fd(&opened.fd);
	}
	struct stat st;
	if (node_record(node))
		node_record(node)->may_go_later = opened.fd >= 0 && fstat(opened.fd, &st) == 0 &&
						  bytes_of(&st) <= MAX_BYTES_FREED_LATER;
	close_fd(&opened.fd);
	watch_unmute(node);
	return err;
}

int quota_begin_removal(struct vfs_node *node, int *handle)
{
	*handle = -1;
	return removal_hides_contents(node) ? open_if_in_use(node, handle) : 0;
}

void quota_note_losing_body(struct vfs_node *node)
{
	int handle = -1;
	if (is_measured(node))
		open_if_in_use(node, &handle);
	quota_end_removal(node, handle, true);
}

void quota_end_removal(struct vfs_node *node, int handle, bool removed)
{
	AUTO_CLOSE int owned = handle;
	struct quota *quota = node->mount->vfs->quota;
	if (!removed && node_record(node))
		node_record(node)->may_go_later = false;
	if (!removed || !quota)
		return;
	struct tracked_file *file = writes_through(node) ? find(quota, node->host) : NULL;
	if (handle >= 0)
		keep_open(node->mount->vfs, take_fd(&owned), node);
	else if (file && (vfs_is_dir(node) || node->host_links == 1))
		forget(quota, file);
	else if (file)
		set_charge(file, node->attr);
}

static uint64_t stored_bytes(const struct store *store, struct inode *inode)
{
	return inode->has_body && body_refresh(store, inode) == 0 ? bytes_of(&inode->attr) : 0;
}

static bool is_first_with_its_store(const struct vfs_mount *mount)
{
	const struct vfs_mount *first = mount->vfs->mounts;
	while (first->store != mount->store)
		first = first->next;
	return first == mount;
}

enum counted_bodies {
	COUNTS_ALL,
	COUNTS_OWN,
	COUNTS_UNWRITTEN,
};

static uint64_t measure_stores(struct vfs *vfs, enum counted_bodies counted)
{
	uint64_t total = 0;
	const struct vfs_mount *mount;
	DL_FOREACH(vfs->mounts, mount) {
		const struct store *store = mount->store;
		if (!store || !is_first_with_its_store(mount))
			continue;
		total += store->record_bytes;
		if (store->is_foreign && counted == COUNTS_OWN)
			continue;
		for (struct inode *inode = store->inodes; inode; inode = inode->hh.next)
			total += counted == COUNTS_UNWRITTEN && inode->previous_written
					 ? 0
					 : stored_bytes(store, inode);
	}
	return total;
}

uint64_t quota_measure_stores(struct vfs *vfs)
{
	return measure_stores(vfs, COUNTS_ALL);
}

uint64_t quota_measure_unwritten(struct vfs *vfs)
{
	return measure_stores(vfs, COUNTS_UNWRITTEN);
}

/* What they keep in this view, in a foreign store or by writing through, is measured here already. */
static uint64_t measure_uppers(const struct vfs *vfs)
{
	uint64_t total = 0;
	struct vfs *upper;
	LL_FOREACH(vfs->upper_vfss, upper) {
		quota_prune(upper);
		total += measure_stores(upper, COUNTS_OWN) + measure_uppers(upper);
		total += upper->quota ? upper->quota->draft_bytes : 0;
		const struct tracked_file *file;
		DL_FOREACH(upper->quota ? upper->quota->nameless : NULL, file) {
			const struct store *store = file->node ? file->node->mount->store : NULL;
			total += store && !store->is_foreign ? file->charge : 0;
		}
	}
	return total;
}

uint64_t quota_measure_disk(struct vfs *vfs)
{
	struct quota *quota = vfs->quota;
	if (!quota)
		return 0;
	quota->lacked_descriptors = false;
	quota_prune(vfs);
	uint64_t total = quota_measure_stores(vfs) + measure_uppers(vfs) + quota->draft_bytes;
	for (struct tracked_file *file = quota->files; file; file = file->hh.next) {
		struct stat st;
		if (!is_kept_open(file) && !file->node->detached) {
			lower_mark_stale(file->node);
			/* A file that cannot be looked at again keeps its old attributes, with no error. */
			errno = 0;
			if (vfs_stat(file->node, &st) == 0)
				set_charge(file, &st);
			quota->lacked_descriptors |= errno == EMFILE || errno == ENFILE;
		}
		total += file->node ? file->charge : 0;
	}
	return quota->disk_used = total;
}

static uint64_t measure_mount(const struct vfs_mount *mount)
{
	uint64_t total = 0;
	AUTO_FREE struct inode **folders = NULL;
	for (size_t i = folders_below(node_record(mount->root), &folders); i--;)
		FOR_EACH_DENTRY(dentry, folders[i])
			if (dentry->inode)
				total += stored_bytes(mount->store, dentry->inode) /
					 MAX(dentry->inode->attr.st_nlink, 1);
	return total;
}

uint64_t quota_measure_memory(struct vfs *vfs)
{
	const struct quota *quota = vfs->quota;
	if (!quota)
		return 0;
	quota_prune(vfs);
	uint64_t total = 0;
	const struct tracked_file *file;
	DL_FOREACH(quota->nameless, file)
		total += file->is_memory ? file->charge : 0;
	total += quota->memory_mount ? measure_mount(quota->memory_mount) : 0;
	/* A file made with O_TMPFILE is in the store, but not in the tree until it is linked. */
	DL_FOREACH(quota->nameless, file)
		if (file->node && file->is_memory && file->node->inode && !file->node->attr->st_nlink)
			total += stored_bytes(file->node->mount->store, file->node->inode->record);
	return total;
}

static void visit(struct quota_visitor *visitor, struct writing writing, uint64_t bytes)
{
	if (writing.writer)
		visitor->visit(visitor, writing.writer, bytes - MIN(bytes, writing.bytes_before));
}

static uint64_t last_stored_bytes(const struct inode *inode)
{
	return inode->has_body ? bytes_of(&inode->attr) : 0;
}

void quota_visit_disk(struct vfs *vfs, struct quota_visitor *visitor)
{
	if (!vfs->quota)
		return;
	const struct vfs_mount *mount;
	DL_FOREACH(vfs->mounts, mount)
		if (mount->store && is_first_with_its_store(mount))
			for (const struct inode *inode = mount->store->inodes; inode; inode = inode->hh.next)
				visit(visitor, inode->writing, last_stored_bytes(inode) + inode->charge);
	for (const struct tracked_file *file = vfs->quota->files; file; file = file->hh.next)
		if (file->node)
			visit(visitor, file->writing, file->charge);
}

void quota_visit_memory(struct vfs *vfs, struct quota_visitor *visitor)
{
	const struct quota *quota = vfs->quota;
	if (!quota)
		return;
	AUTO_FREE struct inode **folders = NULL;
	for (size_t i = quota->memory_mount ? folders_below(node_record(quota->memory_mount->root), &folders)
					    : 0;
	     i--;)
		FOR_EACH_DENTRY(dentry, folders[i])
			if (dentry->inode)
				visit(visitor, dentry->inode->writing,
				      last_stored_bytes(dentry->inode) /
					      MAX(dentry->inode->attr.st_nlink, 1));
	const struct tracked_file *file;
	DL_FOREACH(quota->nameless, file) {
		const struct inode *record = file->node ? node_record(file->node) : NULL;
		if (file->is_memory)
			visit(visitor, file->writing,
			      file->charge +
				      (record && !record->attr.st_nlink ? last_stored_bytes(record) : 0));
	}
}

static uint64_t free_bytes(int fd)
{
	struct statfs st;
	return fstatfs(fd, &st) ? 0 : st.f_bavail * st.f_bsize;
}

uint64_t quota_free_space(struct vfs *vfs)
{
	uint64_t total = free_bytes(vfs->run_fd);
	const struct vfs_mount *mount;
	DL_FOREACH(vfs->mounts, mount)
		if (writes_through(mount->root))
			total += free_bytes(mount->root->fd);
	return total;
}

int quota_admit(struct vfs *vfs, uint64_t bytes)
{
	struct quota *quota = vfs->quota;
	if (!quota || !quota->disk_limit)
		return 0;
	uint64_t others = quota->disk_limit - MIN(bytes, quota->disk_limit);
	if (bytes > quota->disk_limit || (quota->disk_used > others && quota_measure_disk(vfs) > others)) {
		quota->on_refusal(vfs, false);
		return -ENOSPC;
	}
	int err = vfs->lower_vfs ? quota_admit(vfs->lower_vfs, bytes) : 0;
	quota->disk_used += err ? 0 : bytes;
	return err;
}

uint64_t quota_bytes_of(struct vfs_node *node)
{
	struct stat st;
	if (!is_measured(node) || vfs_stat(node, &st))
		return 0;
	if (!writes_through(node))
		return node_record(node) ? last_stored_bytes(node_record(node)) : 0;
	return bytes_of(&st);
}

static uint64_t draft_charge(const struct quota_draft *draft)
{
	return draft->bytes - MIN(draft->bytes, draft->free_bytes);
}

void quota_draft_begin(struct vfs_node *node, struct quota_draft *draft)
{
	struct quota *quota = node->mount->vfs->quota;
	if (!quota || quota->has_free_draft)
		return;
	draft->free_bytes = MIN(quota_bytes_of(node), quota->disk_limit);
	quota->has_free_draft = draft->free_bytes;
}

int quota_draft_grow(struct vfs *vfs, struct quota_draft *draft, uint64_t bytes)
{
	const struct quota_draft grown = {draft->bytes + bytes, draft->free_bytes};
	const uint64_t more = draft_charge(&grown) - draft_charge(draft);
	int err = more ? quota_admit(vfs, more) : 0;
	if (!err && vfs->quota) {
		vfs->quota->draft_bytes += more;
		*draft = grown;
	}
	return err;
}

void quota_draft_end(struct vfs *vfs, struct quota_draft *draft)
{
	if (!vfs->quota)
		return;
	vfs->quota->draft_bytes -= draft_charge(draft);
	vfs->quota->has_free_draft &= !draft->free_bytes;
	*draft = (struct quota_draft){0};
}

void quota_note_restored(struct vfs *vfs, uint64_t bytes)
{
	if (vfs->quota)
		vfs->quota->disk_used += bytes;
}

void quota_present(const struct vfs_mount *mount, struct statfs *st)
{
	const struct quota *quota = mount->vfs->quota;
	if (!quota || !quota->disk_limit || mount->read_only || !st->f_blocks || !st->f_frsize)
		return;
	uint64_t left = (quota->disk_limit - MIN(quota->disk_used, quota->disk_limit)) / st->f_frsize;
	st->f_blocks = MIN(st->f_blocks, quota->disk_limit / st->f_frsize);
	st->f_bfree = st->f_bavail = MIN(st->f_bavail, left);
}
