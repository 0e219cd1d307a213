/* Finding what a store no longer needs: what a kill has left, and what only removed snapshots had. */
#include <stdio.h>

#include "base/message.h"
#include "vfs/store/body.h"
#include "vfs/store/snapshot.h"
#include "vfs/store/tree.h"

struct needed_body {
	struct body body;
	UT_hash_handle hh;
};

struct sweep {
	struct store *store;
	enum sweep_mode mode;
	struct segment *present;
	struct needed_body *needed;
	int err; /* of reading the history. Then nothing that may belong to it is touched */
	bool has_left_some;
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
	int err = snapshots_list(store->top, &snapshots);
	if (err)
		return report_errno(err, "%s/" SNAPSHOTS_FOLDER, store->path);
	for (size_t i = 0; i < snapshots.count; i++) {
		err = segment_find(store, snapshots.items[i].epoch, &segment);
		if (err)
			return err;
		segment->heirs++;
	}
	err = segment_read_present(store, &sweep->present) ?: segment_find_parent(store, sweep->present);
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
static int override_earlier(const struct segment *segment, const struct indexed *record)
{
	if (record->body.id > segment->epoch.last_id)
		return 0;
	for (struct segment *earlier = segment->parent; earlier; earlier = earlier->parent) {
		int err = segment_index(earlier);
		if (err)
			return err;
		struct indexed *replaced = segment_lookup(earlier, record);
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
	for (struct indexed *record = segment->index; !err && record; record = record->hh.next) {
		bool is_seen = segment->heirs > record->overridden_for;
		record->overridden_for = 0;
		if (is_seen && record->has_body && !is_needed(sweep, &record->body)) {
			struct needed_body *needed = NEW(struct needed_body);
			needed->body = record->body;
			HASH_ADD(hh, sweep->needed, body, sizeof(needed->body), needed);
		}
		if (segment->heirs && record->kind == RECORD_KIND(INODE))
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
		store_entry_remove(store->top, segment_path(number).text);
	return 0;
}

static void look_at_history(struct sweep *sweep)
{
	struct store *store = sweep->store;
	sweep->err = count_heirs(sweep) ?: find_bodies_in(sweep, sweep->present);
	for (struct segment *segment = store->segments; !sweep->err && segment; segment = segment->hh.next)
		sweep->err = find_bodies_in(sweep, segment);
	if (sweep->err)
		segments_free(store);
	else
		store->top.ops->visit(store->top, HISTORY_FOLDER, remove_if_no_heir, store);
}

/* An id may have been used again since an earlier body was set aside, so the name has the inode number too.
 */
static int set_aside(const struct store *store, const char *name)
{
	struct stat st;
	int err = store_entry_stat(store->bodies, name, &st);
	if (err || !st.st_size)
		return err ?: store_entry_remove(store->bodies, name);
	store->top.ops->make_folder(store->top, LOST_FOLDER);
	AUTO_FREE char *path = xprintf(LOST_FOLDER "/%s-%lu", name, st.st_ino);
	/* A rename onto another name of the same file would do nothing. */
	if (store_entry_exists(store->top, path))
		return store_entry_remove(store->bodies, name);
	return or_errno(renameat(store->bodies.fd, name, store->top.fd, path));
}

static int sweep_body(const struct dirent64 *entry, void *context)
{
	struct sweep *sweep = context;
	struct store *store = sweep->store;
	struct body body;
	if (!body_name_parse(entry->d_name, &body)) {
		/* Each is a copy of something else. While guests run, one may be in the making. */
		if (sweep->mode == SWEEP_SETS_ASIDE && starts_with(entry->d_name, BODY_DRAFT_NAME))
			store_entry_remove(store->bodies, entry->d_name);
		return 0;
	}
	const struct inode *inode = inode_find(store, body.id);
	if ((inode && inode->has_body && inode->epoch == body.epoch) || is_needed(sweep, &body) ||
	    (sweep->err && body.epoch < store->epoch.number))
		return 0;
	int err = sweep->mode == SWEEP_DELETES ? store_entry_remove(store->bodies, entry->d_name)
					       : set_aside(store, entry->d_name);
	if (err && !(body.id >> STORE_ID_BITS))
		store->last_id = MAX(store->last_id, body.id);
	sweep->has_left_some |= err != 0;
	return 0;
}

int store_sweep(struct store *store, enum sweep_mode mode)
{
	struct sweep sweep = {.store = store, .mode = store->has_strays ? SWEEP_SETS_ASIDE : mode};
	if (store->epoch.number)
		look_at_history(&sweep);
	int err = store->bodies.ops->visit(store->bodies, ".", sweep_body, &sweep);
	HASH_FREE_ALL(sweep.needed, free);
	segment_free(&sweep.present);
	segments_trim(store);
	store->may_have_garbage = err || sweep.err || sweep.has_left_some;
	store->has_strays = sweep.mode == SWEEP_SETS_ASIDE && (err || sweep.has_left_some);
	return err ? report_errno(err, "%s", store->files_path) : sweep.err;
}
