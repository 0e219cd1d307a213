#include "vfs/store/open.h"

#include "base/message.h"
#include "vfs/store/body.h"
#include "vfs/store/body_helper.h"
#include "vfs/store/journal/journal.h"
#include "vfs/store/journal/segment.h"
#include "vfs/store/reads.h"
#include "vfs/store/relocations.h"
#include "vfs/store/snapshot.h"
#include "vfs/store/tree.h"

void store_init(struct store *store, const char *path, struct store_folder top, struct store_folder bodies)
{
	*store = (struct store){.top = top,
				.bodies = bodies,
				.path = xstrdup(path),
				.files_path = path_join(path, BODIES_FOLDER),
				.is_foreign = top.ops != host_store_folder(-1).ops};
}

int store_load(struct store *store, enum store_mode mode)
{
	store->read_only = mode == STORE_INSPECT || mode == STORE_UNREAD;
	store->is_durable = mode == STORE_KEPT;
	int err = mode == STORE_SCRATCH ? 0 : relocations_load(store);
	if (err || mode == STORE_SCRATCH || mode == STORE_UNREAD)
		return err;
	err = journal_open(store);
	if (!err && !store->read_only)
		reads_load(store);
	return err;
}

int store_open(struct store *store, const char *folder, enum store_mode mode)
{
	const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
	store_init(store, folder, host_store_folder(or_errno(open(folder, flags))), host_store_folder(-1));
	if (store->top.fd < 0)
		return report_errno(store->top.fd, "%s", folder);
	bool may_be_new = mode == STORE_SCRATCH || (mode != STORE_INSPECT && mode != STORE_UNREAD &&
						    !store_entry_exists(store->top, JOURNAL_NAME));
	if (may_be_new && mkdirat(store->top.fd, BODIES_FOLDER, 0700) && errno != EEXIST)
		return report_errno(errno, "%s", store->files_path);
	store->bodies.fd = openat(store->top.fd, BODIES_FOLDER, flags | O_NOFOLLOW);
	return store->bodies.fd < 0 ? report_errno(errno, "%s", store->files_path) : store_load(store, mode);
}

/* A link could lead anywhere, and a FIFO would never open. */
static int open_plain_file(struct store_folder folder, const char *name, int flags)
{
	AUTO_CLOSE int fd = host_store_folder(-1).ops->open(folder, name, flags | O_NOFOLLOW | O_NONBLOCK);
	struct stat st;
	int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	return err ?: S_ISREG(st.st_mode) ? take_fd(&fd) : -EIO;
}

void store_distrust(struct store *store)
{
	static struct folder_ops ops;
	ops = *host_store_folder(-1).ops;
	ops.open = open_plain_file;
	store->top.ops = store->bodies.ops = &ops;
}

int store_keep(struct store *store)
{
	return journal_compact(store);
}

int store_finish(struct store *store)
{
	if (!store->journal)
		return 0;
	/* So that a store which was closed has no body that its journal does not account for. */
	for (struct inode *inode = store->inodes; inode; inode = inode->hh.next)
		if (!inode->references || inode->is_transient)
			body_remove(store, inode);
	if (store->may_have_garbage && !store->is_foreign)
		store_sweep(store, SWEEP_DELETES);
	reads_save(store);
	return journal_close(store);
}

void store_close(struct store *store)
{
	if (!store->files_path)
		return;
	body_helper_stop(store);
	store_finish(store);
	tree_free(store);
	reads_free(store);
	relocations_free(store);
	segments_free(store);
	if (store->pool)
		DL_DELETE2(*store->pool, store, previous_in_pool, next_in_pool);
	store->top.ops->close(store->top);
	store->bodies.ops->close(store->bodies);
	free(store->path);
	free(store->files_path);
	*store = (struct store){0};
}
