#include "emulation/core/fd/folders.h"

#include <sys/file.h>
#include <sys/inotify.h>

#include "emulation/core/sandbox.h"
#include "vfs/core/watch.h"

#define PROBES_BEFORE_GROWING 2
/* In a pool of this size the next one is nearly always free. It grows to that as folders are opened. */
#define ROOMY_POOL 24
#define OPENS_BEFORE_ROOM 8

struct folder_pool {
	struct open_folder *folders; /* the one given out last is first */
	unsigned count, opens;
	size_t listing_bytes;
};

SANDBOX_STATE(pool_of, folder_pool, folders_part)

void folder_drop_listing(struct open_folder *folder)
{
	pool_of(folder->sandbox)->listing_bytes -= folder->listing.entries.length;
	buffer_free(&folder->listing.entries);
	folder->offset = 0;
}

static void vacate(struct open_folder *folder)
{
	folder_drop_listing(folder);
	vfs_release(TAKE(folder->file.node));
	folder->lock = 0;
	folder->position = 0;
	folder->file.is_exhausted = folder->file.is_read_by_guest = false;
}

static void release_folder(struct guest_file *file)
{
	struct open_folder *folder = CONTAINER_OF(file, struct open_folder, file);
	vacate(folder);
	DL_DELETE(pool_of(folder->sandbox)->folders, folder);
	free(folder);
}

static const struct guest_file_kind folder_kind = {
	.release = release_folder, .never_expires = true, .is_placeholder = true};

struct open_folder *folder_of(const struct descriptor *descriptor)
{
	struct guest_file *file = descriptor->file;
	return file && file->kind == &folder_kind && file->node ? CONTAINER_OF(file, struct open_folder, file)
								: NULL;
}

struct open_folder *folder_by_inode(const struct sandbox *sandbox, ino_t inode)
{
	const struct open_folder *any = pool_of(sandbox)->folders;
	return any ? folder_of(&(struct descriptor){
			     .file = guest_file_find(sandbox, (struct file_id){any->file.id.device, inode})})
		   : NULL;
}

struct short_text placeholder_name(unsigned number)
{
	struct short_text name = {"d"};
	memcpy(name.text + 1, decimal(number).text, sizeof(name.text) - 1);
	return name;
}

/* Gives a locked description of the placeholder, unless the guest still has one. */
static int claim(struct open_folder *folder, int flags)
{
	/* Our own close would be taken for the guest's. */
	if (folder->awaited_close && watch_is_awaiting(&folder->sandbox->vfs, folder->awaited_close))
		return -EBUSY;
	folder->awaited_close = 0;
	AUTO_CLOSE int fd =
		or_errno(openat(folder->sandbox->vfs.run_fd, placeholder_name(folder->number).text,
				O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
	if (fd < 0)
		return fd;
	if (flock(fd, LOCK_EX | LOCK_NB))
		return -EBUSY;
	vacate(folder);
	return take_fd(&fd);
}

static bool is_closed(struct open_folder *folder)
{
	AUTO_CLOSE int fd = folder->file.node ? claim(folder, 0) : -1;
	return fd >= 0 || !folder->file.node;
}

static int add_placeholder(struct sandbox *sandbox)
{
	struct folder_pool *pool = pool_of(sandbox);
	struct short_text name = placeholder_name(pool->count);
	struct stat st;
	int err = or_errno(mkdirat(sandbox->vfs.run_fd, name.text, 0700))
			  ?: or_errno(fstatat(sandbox->vfs.run_fd, name.text, &st, 0));
	if (err)
		return err;
	struct open_folder *folder = NEW(struct open_folder);
	folder->file = (struct guest_file){.id = file_id_of(&st), .kind = &folder_kind};
	folder->number = pool->count++;
	folder->sandbox = sandbox;
	DL_PREPEND(pool->folders, folder);
	err = guest_file_add(sandbox, &folder->file);
	if (err)
		release_folder(&folder->file);
	return err;
}

static void move_to_front(struct folder_pool *pool, struct open_folder *folder)
{
	DL_DELETE(pool->folders, folder);
	DL_PREPEND(pool->folders, folder);
}

/* On success the placeholder is the first of the pool. */
static int claim_any(struct sandbox *sandbox, int flags)
{
	struct folder_pool *pool = pool_of(sandbox);
	/* Busy ones go to the front as well, so that each try is of the one that has waited longest. */
	unsigned probes =
		pool->count < MAX_OPEN_FOLDERS ? MIN(pool->count, PROBES_BEFORE_GROWING) : pool->count;
	if (pool->count < ROOMY_POOL && ++pool->opens > OPENS_BEFORE_ROOM)
		probes = 0;
	while (probes--) {
		move_to_front(pool, pool->folders->prev);
		int fd = claim(pool->folders, flags);
		if (fd != -EBUSY)
			return fd;
	}
	int err = pool->count < MAX_OPEN_FOLDERS ? add_placeholder(sandbox) : -ENFILE;
	return err ?: claim(pool->folders, flags);
}

void folder_take_over(struct open_folder *folder, struct task *task, int fd)
{
	struct fd_info info;
	if (!folder->file.is_read_by_guest)
		return;
	folder->file.is_read_by_guest = false;
	CALL_HOOKS(record_changed, folder->sandbox, &folder->file);
	folder->file.is_exhausted = fd_info_read(task, fd, &info) == 0 && info.position;
}

int folder_open(struct sandbox *sandbox, struct vfs_node *node, int flags, struct open_folder **folder)
{
	int err = vfs_hold(node);
	if (err)
		return err;
	int fd = claim_any(sandbox, flags & (O_NONBLOCK | O_NOFOLLOW));
	if (fd < 0) {
		vfs_release(node);
		return fd;
	}
	*folder = pool_of(sandbox)->folders;
	(*folder)->file.node = node;
	CALL_HOOKS(record_changed, sandbox, &(*folder)->file);
	if (watch_is_for(node, IN_OPEN))
		watch_notify(node, IN_OPEN);
	if (watch_is_for(node, IN_CLOSE_NOWRITE))
		(*folder)->awaited_close = watch_await(node, fd, IN_CLOSE_NOWRITE | IN_ONESHOT);
	return fd;
}

void folder_note_reopened(struct open_folder *folder, struct vfs_node *node)
{
	const bool is_held = node && vfs_hold(node) == 0;
	vacate(folder);
	folder->file.node = is_held ? node : NULL;
	folder->file.is_read_by_guest = is_held;
	CALL_HOOKS(record_changed, folder->sandbox, &folder->file);
}

int folder_take_listing(struct open_folder *folder)
{
	struct folder_pool *pool = pool_of(folder->sandbox);
	struct open_folder *other;
	if (pool->listing_bytes > MAX_LISTING_MEMORY)
		DL_FOREACH(pool->folders, other)
			if (other->listing.entries.length)
				is_closed(other);
	int err = pool->listing_bytes > MAX_LISTING_MEMORY ? -ENOMEM
							   : vfs_list(folder->file.node, &folder->listing);
	pool->listing_bytes += folder->listing.entries.length;
	if (err)
		folder_drop_listing(folder);
	return err;
}

bool folder_lock_conflicts(const struct open_folder *folder, int lock)
{
	struct open_folder *other;
	DL_FOREACH(pool_of(folder->sandbox)->folders, other)
		if (other != folder && other->file.node == folder->file.node && other->lock &&
		    (lock == LOCK_EX || other->lock == LOCK_EX) && !is_closed(other))
			return true;
	return false;
}

static void folders_release_closed(struct sandbox *sandbox)
{
	struct open_folder *folder;
	DL_FOREACH(pool_of(sandbox)->folders, folder)
		is_closed(folder);
}

struct part folders_part = {
	.sandbox_bytes = sizeof(struct folder_pool),
	.hooks.sandbox_idle = folders_release_closed,
};
