#include "vfs/store/commit.h"

#include "vfs/store/journal/journal.h"
#include "vfs/store/tree.h"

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
