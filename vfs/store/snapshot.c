#include "vfs/store/snapshot.h"

#include <sys/file.h>

#include "base/broker.h"
#include "base/clock.h"
#include "base/message.h"
#include "vfs/store/body.h"
#include "vfs/store/journal/journal.h"
#include "vfs/store/reads.h"
#include "vfs/store/relocations.h"
#include "vfs/store/tree.h"

/* What opening one more segment costs, beside its length. */
#define SEGMENT_WEIGHT 16384

static char *tag_path(const char *tag)
{
	return path_join(SNAPSHOTS_FOLDER, tag);
}

/* For a failure that has been reported, and must not be taken for one about the tag. */
static int not_about_tag(int err)
{
	return err == -ENOENT || err == -EEXIST ? -EIO : err;
}

int snapshot_find(struct store_folder top, const char *tag, struct snapshot *snapshot)
{
	AUTO_FREE char *path = tag_path(tag);
	char target[PATH_MAX];
	struct stat st;
	int err = store_entry_stat(top, path, &st) ?: top.ops->read_link(top, path, target);
	if (err)
		return err == -EINVAL ? -EBADMSG : err;
	snapshot->taken = st.st_mtim;
	return parse_decimal(target, UINT64_MAX, &snapshot->epoch) ? 0 : -EBADMSG;
}

static int earliest_first(const void *a, const void *b)
{
	const struct snapshot *first = a, *second = b;
	return time_before(second->taken, first->taken) - time_before(first->taken, second->taken)
		       ?: (first->epoch > second->epoch) - (first->epoch < second->epoch) ?: strcmp(first->tag, second->tag);
}

static int add_tag(const struct dirent64 *entry, void *tags)
{
	strings_add(tags, entry->d_name);
	return 0;
}

int snapshots_list(struct store_folder top, struct snapshots *snapshots)
{
	AUTO_STRINGS struct strings tags = {0};
	int err = top.ops->visit(top, SNAPSHOTS_FOLDER, add_tag, &tags);
	if (err)
		return err == -ENOENT ? 0 : err;
	for (size_t i = 0; i < tags.count; i++) {
		struct snapshot snapshot;
		err = snapshot_find(top, tags.items[i], &snapshot);
		if (err == -ENOENT)
			continue;
		if (err)
			return err;
		snapshot.tag = xstrdup(tags.items[i]);
		APPEND(snapshots->items, snapshots->count) = snapshot;
	}
	if (snapshots->count)
		qsort(snapshots->items, snapshots->count, sizeof(*snapshots->items), earliest_first);
	return 0;
}

void snapshots_free(struct snapshots *snapshots)
{
	while (snapshots->count)
		free(snapshots->items[--snapshots->count].tag);
	free(TAKE(snapshots->items));
}

/* When in doubt there are some, which only keeps bodies for longer. */
void snapshots_note(struct store *store)
{
	AUTO_SNAPSHOTS struct snapshots snapshots = {0};
	store->has_snapshots =
		store->epoch.number && (snapshots_list(store->top, &snapshots) || snapshots.count);
	store->parent_is_tagged = false;
	for (size_t i = 0; store->epoch.has_parent && i < snapshots.count; i++)
		store->parent_is_tagged |= snapshots.items[i].epoch == store->epoch.parent;
}

static int make_folders_for_snapshots(const struct store *store)
{
	static const char *const names[] = {HISTORY_FOLDER, SNAPSHOTS_FOLDER};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		int err = store->top.ops->make_folder(store->top, names[i]);
		if (err && err != -EEXIST)
			return err;
	}
	return 0;
}

static struct epoch epoch_after(const struct store *store, const struct epoch *parent, size_t parent_length)
{
	return (struct epoch){.number = store->epoch.number + 1,
			      .has_parent = true,
			      .parent = parent->number,
			      .last_id = store->last_id,
			      .weight = parent->weight + parent_length + SEGMENT_WEIGHT};
}

/* Gives the epoch that has the present state, which has ended by then. */
static int end_epoch(struct store *store, uint64_t *ended)
{
	int err = journal_flush(store->journal);
	if (err)
		return err;
	const struct journal *journal = store->journal;
	if (!store->epoch.has_parent || journal->length > journal->heading_length || store->written)
		err = make_folders_for_snapshots(store)
			      ?: journal_end_epoch(store, segment_path(store->epoch.number).text,
						   epoch_after(store, &store->epoch, journal->length));
	/* Noted now, since parting may rewrite the journal, which then has no parent. */
	*ended = store->epoch.parent;
	store->parent_is_tagged = false;
	return err ?: bodies_part_from_writers(store);
}

static int make_tag(struct store *store, const char *path)
{
	uint64_t ended;
	int err =
		end_epoch(store, &ended) ?: store->top.ops->make_link(store->top, path, decimal(ended).text);
	if (err)
		return err;
	store->has_snapshots = true;
	store->parent_is_tagged = store->epoch.has_parent;
	return 0;
}

int snapshot_take(struct store *store, const char *tag)
{
	if (snapshot_find(store->top, tag, &(struct snapshot){0}) == 0)
		return -EEXIST;
	AUTO_FREE char *path = tag_path(tag);
	int err = store->journal ? 0 : journal_compact(store);
	if (!err)
		reads_save_for_snapshot(store, tag);
	err = err ?: make_tag(store, path);
	return err ? not_about_tag(report_errno(err, "cannot take snapshot %s", tag)) : 0;
}

int snapshot_retake(struct store *store, const struct snapshot *snapshot)
{
	static const char draft[] = TAG_DRAFT_NAME;
	AUTO_FREE char *path = tag_path(snapshot->tag);
	const struct timespec times[2] = {snapshot->taken, snapshot->taken};
	store_entry_remove(store->top, draft);
	int err = make_tag(store, draft) ?: broker_set_times(store->top.fd, draft, times)
					 ?: store_entry_rename(store->top, draft, path);
	return err ? not_about_tag(report_errno(err, "snapshot %s", snapshot->tag)) : 0;
}

static int find_segment_of(struct store *store, const char *tag, struct segment **segment)
{
	struct snapshot snapshot;
	int err = snapshot_find(store->top, tag, &snapshot);
	if (err)
		return err == -ENOENT ? err : report_errno(err, "snapshot %s", tag);
	return not_about_tag(segment_find(store, snapshot.epoch, segment));
}

int snapshot_read(struct store *store, const char *tag)
{
	struct segment *segment;
	int err = find_segment_of(store, tag, &segment) ?: not_about_tag(segment_replay(store, segment));
	segments_free(store);
	return err;
}

static void remove_own_bodies(const struct store *store, const struct segment *abandoned)
{
	for (const struct indexed *record = abandoned->index; record; record = record->hh.next)
		if (record->has_body && record->body.epoch == abandoned->epoch.number)
			store_entry_remove(store->bodies,
					   body_name(record->body.id, record->body.epoch).text);
}

static int begin_epoch_from(struct store *store, const struct segment *segment)
{
	struct epoch epoch = epoch_after(store, &segment->epoch, segment->bytes.length);
	epoch.is_restored = true;
	int err = journal_begin_epoch(store, epoch);
	return err ? report_errno(err, "%s/" JOURNAL_NAME, store->path) : 0;
}

/* Extended attributes go last: an inode that is left with no name keeps them for its user. */
enum rank {
	RANK_LAYER,
	RANK_INODE,
	RANK_OTHER,
	RANK_XATTR,
	RANK_COUNT
};

static enum rank rank_of(const struct difference *difference)
{
	switch (difference->key->kind) {
	case RECORD_KIND(LAYER):
		return RANK_LAYER;
	case RECORD_KIND(INODE):
		return RANK_INODE;
	case RECORD_KIND(XATTR):
		return RANK_XATTR;
	default:
		return RANK_OTHER;
	}
}

/* The journal says so already; this makes the tree agree. */
static int rewind_tree(struct store *store, struct difference *differences)
{
	bool is_good = true;
	replay_begin(store);
	for (enum rank rank = RANK_LAYER; rank < RANK_COUNT; rank++)
		FOR_EACH_DIFFERENCE(difference, differences)
			if (rank_of(difference) == rank)
				is_good &=
					replay_record(store, (difference->wanted ?: difference->key)->bytes,
						      !difference->wanted) ||
					rank > RANK_INODE;
	is_good &= replay_end(store);
	store->restored_bytes = 0;
	FOR_EACH_DIFFERENCE(difference, differences) {
		const struct indexed *wanted = difference->wanted;
		struct inode *inode = wanted && wanted->has_body ? inode_find(store, wanted->body.id) : NULL;
		if (inode && body_refresh(store, inode) == 0 && !inode->user)
			store->restored_bytes += (uint64_t)inode->attr.st_blocks * 512;
	}
	return is_good ? 0 : report_error("%s: the snapshot is damaged", store->path);
}

static int restore(struct store *store, struct segment *target)
{
	AUTO_SEGMENT struct segment *present = NULL;
	AUTO_DIFFERENCES struct difference *differences = NULL;
	if (target->epoch.number >= store->epoch.number)
		return report_error("%s: damaged: it is from after the journal", target->label);
	/* On a full disk the last transactions may be only in memory, and then the keys are not known. */
	int err = segment_read_present(store, &present) ?: segment_find_parent(store, present)
							?: segments_compare(present, target, &differences);
	const bool leaves_garbage = !store->parent_is_tagged;
	err = err ?: begin_epoch_from(store, target);
	if (err)
		return err;
	store->may_have_garbage |= leaves_garbage;
	store->parent_is_tagged = true;
	err = rewind_tree(store, differences);
	remove_own_bodies(store, present);
	return err;
}

int snapshot_restore(struct store *store, const char *tag)
{
	struct segment *target;
	int err = find_segment_of(store, tag, &target) ?: not_about_tag(restore(store, target));
	if (!err)
		reads_restore(store, store, tag);
	segments_trim(store);
	return err;
}

int snapshot_remove(struct store *store, const char *tag)
{
	AUTO_FREE char *path = tag_path(tag);
	int err = store_entry_remove(store->top, path);
	/* The tag must not come back, after a crash of the host, without what it names. */
	err = err ?: store->is_durable ? store->top.ops->sync(store->top, SNAPSHOTS_FOLDER) : 0;
	if (err)
		return err == -ENOENT ? err : report_errno(err, "snapshot %s", tag);
	reads_forget_snapshot(store, tag);
	snapshots_note(store);
	return not_about_tag(store_sweep(store, SWEEP_DELETES));
}

static int link_or_copy(int from_folder, int to_folder, const char *name)
{
	int err = or_errno(linkat(from_folder, name, to_folder, name, 0));
	if (err != -EMLINK && err != -EXDEV)
		return err;
	AUTO_CLOSE int from = or_errno(openat(from_folder, name, O_RDONLY | O_CLOEXEC));
	return from < 0 ? from : copy_to_new_file(from, to_folder, name, true);
}

static int share_body(const struct store *from, const struct store *to, const char *name)
{
	return or_errno(fchmodat(from->bodies.fd, name, SHARED_BODY_MODE, 0))
		       ?: link_or_copy(from->bodies.fd, to->bodies.fd, name);
}

static int link_snapshot(const struct store *from, const struct segment *segment, struct difference *state,
			 const struct store *to)
{
	int err = make_folders_for_snapshots(to);
	if (!err && from->relocations)
		err = link_or_copy(from->top.fd, to->top.fd, RELOCATIONS_NAME);
	for (; !err && segment; segment = segment->parent)
		err = link_or_copy(from->top.fd, to->top.fd, segment_path(segment->epoch.number).text);
	FOR_EACH_DIFFERENCE(difference, state)
		if (!err && difference->wanted->has_body)
			err = share_body(
				from, to,
				body_name(difference->wanted->body.id, difference->wanted->body.epoch).text);
	if (!err && to->is_durable)
		err = sync_folder_at(to->top.fd, HISTORY_FOLDER) ?: sync_folder_at(to->bodies.fd, ".");
	return err;
}

int snapshot_fork(struct store *from, const char *tag, struct store *to, const char *own_tag)
{
	AUTO_CLOSE int lock = snapshots_lock(from->top.fd, LOCK_SH);
	if (lock < 0)
		return lock == -ENOENT ? lock : report_errno(lock, "snapshot %s", tag);
	struct segment *segment;
	AUTO_DIFFERENCES struct difference *state = NULL;
	int err = find_segment_of(from, tag, &segment)
			  ?: not_about_tag(segments_compare(NULL, segment, &state));
	if (err)
		return err;
	AUTO_FREE char *own_path = own_tag ? tag_path(own_tag) : NULL;
	err = link_snapshot(from, segment, state, to);
	if (!err && own_path)
		err = to->top.ops->make_link(to->top, own_path, decimal(segment->epoch.number).text);
	if (err)
		return not_about_tag(report_errno(err, "cannot start from snapshot %s", tag));
	to->epoch = segment->epoch;
	to->last_id = segment->last_id;
	err = begin_epoch_from(to, segment);
	if (!err)
		reads_restore(to, from, tag);
	return not_about_tag(err);
}
