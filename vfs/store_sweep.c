/* Removing what a store no longer needs: what a kill has left, and what only removed snapshots had. */
#include "base/message.h"
#include "vfs/snapshot.h"

struct needed_body {
	struct body body;
	UT_hash_handle hh;
};

struct sweep {
	struct store *store;
	struct segment *present;
	struct needed_body *needed;
	bool has_looked; /* at the history, which is done only if a body may belong to it */
	int err;         /* of that. Then nothing that may belong to it is removed */
};

static int by_falling_number(const struct segment *a, const struct segment *b)
{
	return (a->epoch.number < b->epoch.number) - (a->epoch.number > b->epoch.number);
}

static int count_heirs(struct sweep *sweep)
{
	struct store *store = sweep->store;
	struct segment *segment, *next;
	HASH_ITER(hh, store->segments, segment, next)
		segment->heirs = 0;
	AUTO_SNAPSHOTS struct snapshots snapshots = {0};
	int err = snapshots_list(store_top(store), &snapshots);
	if (err)
		return report_errno(err, "%s/" SNAPSHOTS_FOLDER, store->path);
	for (size_t i = 0; i < snapshots.count; i++) {
		err = segment_find(store, snapshots.items[i].epoch, &segment);
		if (err)
			return err;
		segment->heirs++;
	}
	err = segment_read_present(store, &sweep->present);
	if (!err && sweep->present->epoch.has_parent)
		err = segment_find(store, sweep->present->epoch.parent, &sweep->present->parent);
	if (err)
		return err;
	sweep->present->heirs++;
	if (sweep->present->parent)
		sweep->present->parent->heirs++;
	HASH_SORT(store->segments, by_falling_number);
	HASH_ITER(hh, store->segments, segment, next)
		if (segment->parent)
			segment->parent->heirs += segment->heirs;
	return 0;
}

/* The heirs of this segment do not see the record that this one replaces. */
static int override_earlier(const struct segment *segment, const struct record *record)
{
	if (record_as_inode(record).body.id > segment->epoch.last_id)
		return 0;
	for (struct segment *earlier = segment->parent; earlier; earlier = earlier->parent) {
		int err = segment_index(earlier);
		if (err)
			return err;
		struct record *replaced = segment_lookup(earlier, record);
		if (replaced) {
			replaced->overridden_for += segment->heirs;
			break;
		}
	}
	return 0;
}

static bool is_needed(const struct sweep *sweep, const struct body *body)
{
	const struct needed_body *needed;
	HASH_FIND(hh, sweep->needed, body, sizeof(*body), needed);
	return needed;
}

/* All that descend from it have been through here. */
static int find_bodies_in(struct sweep *sweep, struct segment *segment)
{
	int err = segment->heirs ? segment_index(segment) : 0;
	for (struct record *record = segment->records; !err && record; record = record->hh.next) {
		struct body body;
		bool is_seen = segment->heirs > record->overridden_for;
		record->overridden_for = 0;
		if (is_seen && record_names_body(record, &body) && !is_needed(sweep, &body)) {
			struct needed_body *needed = NEW(struct needed_body);
			needed->body = body;
			HASH_ADD(hh, sweep->needed, body, sizeof(body), needed);
		}
		if (segment->heirs && record->type == RECORD_INODE)
			err = override_earlier(segment, record);
	}
	return err;
}

static int remove_if_no_heir(const struct dirent64 *entry, void *context)
{
	const struct store *store = context;
	uint64_t number;
	const struct segment *segment;
	if (!parse_decimal(entry->d_name, UINT64_MAX, &number))
		return 0;
	HASH_FIND(hh, store->segments, &number, sizeof(number), segment);
	if (!segment || !segment->heirs)
		store_entry_remove(store_top(store), segment_path(number).text);
	return 0;
}

static void look_at_history(struct sweep *sweep)
{
	struct store *store = sweep->store;
	sweep->has_looked = true;
	sweep->err = count_heirs(sweep) ?: find_bodies_in(sweep, sweep->present);
	for (struct segment *segment = store->segments; !sweep->err && segment; segment = segment->hh.next)
		sweep->err = find_bodies_in(sweep, segment);
	if (sweep->err) {
		segments_free(store);
		return;
	}
	store_folder_visit(store_top(store), HISTORY_FOLDER, remove_if_no_heir, store);
}

static int remove_if_unneeded(const struct dirent64 *entry, void *context)
{
	struct sweep *sweep = context;
	const struct store *store = sweep->store;
	struct body body;
	if (!body_name_parse(entry->d_name, &body.id, &body.epoch))
		return 0;
	const struct vfs_inode *inode = store_inode(store, body.id);
	if (inode && inode->has_file && inode->epoch == body.epoch)
		return 0;
	bool may_be_history = store->is_unread || body.epoch < store->epoch.number;
	if (may_be_history && !sweep->has_looked)
		look_at_history(sweep);
	if (!may_be_history || (!sweep->err && !is_needed(sweep, &body)))
		store_entry_remove(store_bodies(store), entry->d_name);
	return 0;
}

static int sweep_bodies(struct sweep *sweep)
{
	int err = store_folder_visit(store_bodies(sweep->store), ".", remove_if_unneeded, sweep);
	HASH_FREE_ALL(sweep->needed, free);
	segment_free(&sweep->present);
	segments_trim(sweep->store);
	return err ? report_errno(err, "%s", sweep->store->files_path) : 0;
}

/* A damaged snapshot is reported, but does not keep the sandbox from running. */
int store_sweep(struct store *store)
{
	return sweep_bodies(&(struct sweep){.store = store});
}

int store_sweep_history(struct store *store)
{
	struct sweep sweep = {.store = store};
	look_at_history(&sweep);
	return sweep_bodies(&sweep) ?: sweep.err;
}
