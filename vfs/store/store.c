#include "vfs/store/store.h"

#include <zlib.h>

#include "base/message.h"
#include "vfs/store/body.h"
#include "vfs/store/journal.h"
#include "vfs/store/reads.h"
#include "vfs/store/relocations.h"
#include "vfs/store/segment.h"
#include "vfs/store/snapshot.h"

void store_join_pool(struct store *store, struct store **pool)
{
	store->pool = pool;
	DL_APPEND2(*pool, store, previous_in_pool, next_in_pool);
}

bool store_is_full(const struct store *store)
{
	size_t bytes = store->pool ? 0 : store->record_bytes;
	for (const struct store *each = store->pool ? *store->pool : NULL; each; each = each->next_in_pool)
		bytes += each->record_bytes;
	return bytes > STORE_MAX_RECORD_BYTES;
}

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

struct inode *store_inode_of_path(const struct store *store, const char *host_path)
{
	const char *name = path_below(host_path, store->files_path);
	return name ? inode_find(store, strtoull(name, NULL, 10)) : NULL;
}

int store_begin(struct store *store, bool frees_space)
{
	if (!frees_space && store_is_full(store))
		return -ENOSPC;
	return store->journal ? journal_reserve(store->journal, frees_space) : 0;
}

static void finish_inodes(struct store *store, struct inode **ended, size_t count)
{
	AUTO_STRINGS struct strings bodies = {0};
	store->ended_bodies = store->is_foreign ? NULL : &bodies;
	for (size_t i = 0; i < count; i++)
		inode_finish(store, ended[i]);
	store->ended_bodies = NULL;
	unlink_all(store->bodies.fd, &bodies);
}

static int commit(struct store *store, bool syncs)
{
	AUTO_FREE struct inode **ended = NULL;
	size_t count = tree_collect(store, &ended);
	struct journal *journal = store->is_replaying ? NULL : store->journal;
	int (*write_out)(struct journal *) = syncs && store->is_durable ? journal_sync : journal_flush;
	int err = journal ? write_out(journal) : 0;
	/* Even after a failure: on a full disk, this is what makes room for the transaction. */
	finish_inodes(store, ended, count);
	err = err && count ? write_out(journal) : err;
	if (journal && !err)
		journal_compact_if_due(store);
	return err;
}

void store_commit(struct store *store)
{
	commit(store, false);
}

int store_commit_durably(struct store *store)
{
	return commit(store, true);
}

int store_sync(struct store *store)
{
	if (!store->journal || !store->is_durable)
		return 0;
	return store->bodies.ops->sync(store->bodies, ".") ?: journal_sync(store->journal);
}

int store_empty_temporary_layers(struct store *store)
{
	FOR_EACH_LAYER(layer, store)
		if (layer->spec.flags & LAYER_TEMPORARY)
			layer_empty(store, layer);
	return commit(store, false);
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

uint32_t checksum_of(const void *data, size_t size)
{
	return crc32_z(0, data, size);
}
