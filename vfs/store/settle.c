#include "vfs/store/settle.h"

#include "vfs/store/body.h"
#include "vfs/store/commit.h"
#include "vfs/store/reads.h"
#include "vfs/store/tree.h"

struct step {
	struct receipt receipt;
	const char *path;
	struct layer *layer;
};

/* Of a file with several names. It is dropped under all of them or under none, so that they stay one file. */
struct tally {
	const struct inode *inode;
	unsigned names, names_settled; /* of which only the second are in the tree */
	bool stays;
	UT_hash_handle hh;
};

struct settling {
	struct store *store;
	struct step *steps;
	size_t count;
	struct tally *tallies;
	uint64_t *waiting;
	size_t waiting_count;
};

void receipt_append(struct buffer *receipts, const struct receipt *receipt, const char *path)
{
	buffer_add(receipts, receipt, sizeof(*receipt));
	buffer_add(receipts, path, strlen(path) + 1);
}

void store_begin_apply(struct store *store)
{
	for (struct inode *inode = store->inodes; inode; inode = inode->hh.next)
		/* Whoever has a FIFO open would be cut off from those who open the host's. */
		inode->is_busy =
			S_ISFIFO(inode->attr.st_mode) ? !!inode->user : body_has_writer(store, inode);
}

static int read_receipts(struct settling *settling, const struct buffer *receipts)
{
	for (size_t at = 0; at < receipts->length;) {
		struct step step;
		if (receipts->length - at <= sizeof(step.receipt))
			return -EINVAL;
		memcpy(&step.receipt, receipts->data + at, sizeof(step.receipt));
		step.path = receipts->data + at + sizeof(step.receipt);
		at += sizeof(step.receipt) + strlen(step.path) + 1;
		const struct inode *top = inode_find(settling->store, step.receipt.layer);
		step.layer = top ? top->layer : NULL;
		if (*step.path && *step.path != '/')
			return -EINVAL;
		if (step.layer && step.layer->spec.role != LAYER_PRIVATE)
			APPEND(settling->steps, settling->count) = step;
	}
	return 0;
}

/* The folder that has the last name of the path, if the host's names show in it. */
static struct inode *folder_of(const struct step *step)
{
	const char *slash = strrchr(step->path, '/'), *rest;
	if (!slash || step->layer->spec.role != LAYER_PROJECT)
		return NULL;
	AUTO_FREE char *above = xstrndup(step->path, slash - step->path);
	struct inode *folder = layer_descend(step->layer, above, &rest);
	return *rest ? NULL : folder;
}

/* NULL unless it still leads where the receipt says. */
static struct dentry *dentry_of(const struct step *step, const struct inode *folder)
{
	struct dentry *dentry = folder ? dentry_find(folder, path_last_name(step->path)) : NULL;
	return dentry && step->receipt.inode == (dentry->inode ? dentry->inode->id : 0) ? dentry : NULL;
}

static struct tally *tally_of(struct settling *settling, const struct inode *inode)
{
	struct tally *tally;
	HASH_FIND_PTR(settling->tallies, &inode, tally);
	if (!tally) {
		tally = NEW(struct tally);
		tally->inode = inode;
		HASH_ADD_PTR(settling->tallies, inode, tally);
	}
	return tally;
}

static bool has_several_names(const struct inode *inode)
{
	return inode && !inode_is_folder(inode) && inode->references > 1;
}

/* Lays a folder of the guest's own over the host's, with whiteouts for the removals that were not applied. */
static void merge_with_host(struct settling *settling, const struct step *step)
{
	const struct receipt *receipt = &step->receipt;
	struct inode *folder = folder_of(step), *inode = inode_find(settling->store, receipt->inode);
	const struct dentry *dentry = dentry_of(step, folder);
	const char *name = path_last_name(step->path);
	if (has_several_names(inode)) {
		struct tally *tally = tally_of(settling, inode);
		tally->stays |= receipt->kind == RECEIPT_DIFFERS;
		tally->names++;
		tally->names_settled += !!dentry;
	}
	if (dentry && inode_is_folder(inode) && !inode_lower_path(inode) && !inode->is_busy &&
	    S_ISDIR(receipt->host.mode)) {
		/* It is a copy of another folder, and would yield its own attributes to this one's. */
		inode->is_spare &= receipt->kind != RECEIPT_DIFFERS;
		inode_set_origin(settling->store, inode, step->path);
	} else if (folder && receipt->kind == RECEIPT_DIFFERS && !receipt->guest_has_it && *name &&
		   strlen(name) <= NAME_MAX && !is_dot_or_dot_dot(name) && !dentry_find(folder, name))
		dentry_set(settling->store, folder, name, NULL);
}

static void drop_settled_links(struct settling *settling, struct layer *layer)
{
	struct host_link *link, *next;
	HASH_ITER(hh, layer->links, link, next) {
		struct tally *tally = link->inode ? tally_of(settling, link->inode) : NULL;
		if (!tally || tally->stays ||
		    (link->inode->is_busy && (tally->names != 1 || !tally->names_settled)) ||
		    tally->names_settled + 1 != link->inode->references)
			continue;
		link->inode->is_on_host = !link->inode->is_busy;
		host_link_drop(settling->store, layer, link);
	}
}

static bool can_drop(struct settling *settling, const struct inode *inode)
{
	if (!inode)
		return true;
	if (inode_is_folder(inode))
		return !inode->entries && !inode->is_busy && inode_lower_path(inode) &&
		       inode_is_with_parent(inode);
	if (!has_several_names(inode))
		return !inode->is_busy;
	struct tally *tally = tally_of(settling, inode);
	tally->stays |= inode->is_busy || tally->names_settled != inode->references;
	tally->names_settled--;
	return !tally->stays;
}

static void settle_name(struct settling *settling, const struct step *step)
{
	const struct receipt *receipt = &step->receipt;
	struct store *store = settling->store;
	struct layer *layer = step->layer;
	struct dentry *dentry = dentry_of(step, folder_of(step));
	struct inode *inode = dentry ? dentry->inode : NULL;
	if (receipt->kind == RECEIPT_SAME)
		reads_note(store, layer->spec.host_path, step->path,
			   S_ISREG(receipt->host.mode) ? &receipt->host : NULL);
	if (dentry && can_drop(settling, inode)) {
		if (inode)
			inode->is_on_host = receipt->kind == RECEIPT_SAME;
		dentry_drop(store, dentry);
		return;
	}
	if (receipt->kind != RECEIPT_SAME)
		return;
	if (!receipt->host.mode)
		base_drop(store, layer, base_find(layer, step->path));
	else if (layer_covers(layer, step->path))
		base_set(store, layer, step->path, receipt->host, NULL);
	if (inode_is_folder(inode) && !inode->is_busy && !inode->is_spare) {
		inode->is_spare = true;
		inode_changed(store, inode);
	} else if (inode && inode->has_body && inode->is_busy && !has_several_names(inode)) {
		inode_set_origin(store, inode, step->path);
		APPEND(settling->waiting, settling->waiting_count) = inode->id;
	}
}

/* A root file system forgets nothing: the host has no place for its owners and set-id bits. */
static void settle_top(struct settling *settling, const struct step *step)
{
	struct layer *layer = step->layer;
	if (*step->path || layer->spec.role != LAYER_PROJECT)
		return;
	layer_drop_idle_bases(settling->store, layer);
	layer_drop_idle_links(settling->store, layer);
	if (step->receipt.kind == RECEIPT_SAME && !layer->top->entries && !layer->links &&
	    !layer->top->is_busy)
		layer->top->is_on_host = true;
}

int store_settle(struct store *store, const struct buffer *receipts, uint64_t **waiting,
		 size_t *waiting_count)
{
	struct settling settling = {.store = store};
	int err = read_receipts(&settling, receipts) ?: store_begin(store, true);
	for (size_t i = 0; !err && i < settling.count; i++)
		merge_with_host(&settling, &settling.steps[i]);
	FOR_EACH_LAYER(layer, store)
		if (!err && layer->spec.role == LAYER_PROJECT)
			drop_settled_links(&settling, layer);
	for (size_t i = settling.count; !err && i--;) {
		if (settling.steps[i].receipt.kind != RECEIPT_DIFFERS)
			settle_name(&settling, &settling.steps[i]);
		settle_top(&settling, &settling.steps[i]);
	}
	struct layer *layer, *next;
	LL_FOREACH_SAFE(store->layers, layer, next)
		if (layer->top->is_on_host)
			layer_drop(store, layer);
	free(settling.steps);
	HASH_FREE_ALL(settling.tallies, free);
	*waiting = settling.waiting;
	*waiting_count = settling.waiting_count;
	reads_save(store);
	return err ?: store_commit_durably(store);
}
