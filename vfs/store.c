#include "vfs/store.h"

#include "base/message.h"
#include "vfs/journal.h"
#include "vfs/lent.h"
#include "vfs/segment.h"

void store_join_pool(struct store *store, struct vfs *vfs)
{
	if (!vfs || !vfs->lender)
		return;
	while (vfs->lender)
		vfs = vfs->lender->vfs;
	store->pool = &vfs->child_stores;
	DL_APPEND2(*store->pool, store, previous_in_pool, next_in_pool);
}

bool store_is_full(const struct store *store)
{
	size_t bytes = store->pool ? 0 : store->record_bytes;
	for (const struct store *each = store->pool ? *store->pool : NULL; each; each = each->next_in_pool)
		bytes += each->record_bytes;
	return bytes > STORE_MAX_RECORD_BYTES;
}

int store_open(struct store *store, struct vfs *vfs, const char *folder, enum store_mode mode)
{
	*store = (struct store){
		.folder_fd = or_errno(open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)),
		.files_fd = -1,
		.path = xstrdup(folder),
		.files_path = path_join(folder, "files"),
		.read_only = mode == STORE_INSPECT,
		.is_durable = mode == STORE_KEPT || mode == STORE_UNREAD,
		.is_unread = mode == STORE_UNREAD,
	};
	store_join_pool(store, vfs);
	if (store->folder_fd < 0)
		return report_errno(store->folder_fd, "%s", folder);
	if (!store->read_only && mkdirat(store->folder_fd, "files", 0700) && errno != EEXIST)
		return report_errno(errno, "%s", store->files_path);
	store->files_fd = openat(store->folder_fd, "files", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (store->files_fd < 0)
		return report_errno(errno, "%s", store->files_path);
	return mode == STORE_SCRATCH || mode == STORE_UNREAD ? 0 : journal_open(store, vfs, folder);
}

int store_keep(struct store *store)
{
	return journal_compact(store);
}

int store_finish(struct store *store)
{
	return store->journal ? journal_close(store) : 0;
}

void store_close(struct store *store)
{
	if (!store->files_path)
		return;
	store_finish(store);
	if (store->pool)
		DL_DELETE2(*store->pool, store, previous_in_pool, next_in_pool);
	close_fd(&store->folder_fd);
	close_fd(&store->files_fd);
	vfs_unref(TAKE(store->lent_top));
	vfs_unref(TAKE(store->lent_files));
	segments_free(store);
	free(TAKE(store->path));
	free(TAKE(store->files_path));
}

struct vfs_inode *store_inode(const struct store *store, uint64_t id)
{
	struct vfs_inode *inode;
	HASH_FIND(hh, store->inodes, &id, sizeof(id), inode);
	return inode;
}

struct vfs_inode *store_inode_of_path(const struct store *store, const char *host_path)
{
	const char *name = path_below(host_path, store->files_path);
	return name ? store_inode(store, strtoull(name, NULL, 10)) : NULL;
}

int store_begin(struct store *store, bool frees_space)
{
	if (!frees_space && store_is_full(store))
		return -ENOSPC;
	return store->journal ? journal_reserve(store->journal, frees_space) : 0;
}

void store_commit(struct store *store)
{
	if (store->journal)
		journal_commit(store);
}

int store_sync(struct store *store)
{
	if (!store->journal || !store->is_durable)
		return 0;
	return store_folder_sync(store_bodies(store), ".") ?: journal_sync(store->journal);
}

int store_sync_contents(struct store *store)
{
	if (store->lender)
		return store->lent_files->mount->host && !layer_of(store->lent_files->mount)
			       ? 0
			       : store_sync_contents(layer_of(store->lent_files->mount)->store);
	AUTO_CLOSE int files = reopen_fd(store->files_fd, O_RDONLY | O_DIRECTORY);
	return files < 0 ? files : or_errno(syncfs(files));
}

unsigned long format_version(const struct buffer *bytes, const char *magic, size_t *length)
{
	const char *text = buffer_text(bytes);
	char *end = NULL;
	unsigned long version = starts_with(text, magic) ? strtoul(text + strlen(magic), &end, 10) : 0;
	if (!version || *end != '\n')
		return 0;
	*length = end + 1 - text;
	return version;
}
