#include "vfs/snapshot.h"

#include <sys/file.h>

#include "base/clock.h"
#include "base/message.h"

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
	int err = store_entry_stat(top, path, &st) ?: store_entry_read_link(top, path, target);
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
	int err = store_folder_visit(top, SNAPSHOTS_FOLDER, add_tag, &tags);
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

int snapshots_lock(int folder_fd, int operation)
{
	AUTO_CLOSE int fd = or_errno(openat(folder_fd, SNAPSHOTS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	return fd < 0 ? fd : or_errno(flock(fd, operation)) ?: take_fd(&fd);
}

/* When in doubt there are some, which only keeps bodies for longer. */
static void note_snapshots(struct store *store)
{
	AUTO_SNAPSHOTS struct snapshots snapshots = {0};
	store->has_snapshots = snapshots_list(store_top(store), &snapshots) || snapshots.count;
}

int snapshots_open(struct store *store)
{
	if (store->epoch.number)
		note_snapshots(store);
	/* The trapbox in the parent sweeps a lent one when the child has ended. */
	return store->lender ? 0 : store_sweep(store);
}

static int make_folders_for_snapshots(const struct store *store)
{
	static const char *const names[] = {HISTORY_FOLDER, SNAPSHOTS_FOLDER};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		int err = store_entry_make_folder(store_top(store), names[i]);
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

/* Also brings an unread store to know its epoch and its last id. */
static int read_present(struct store *store, struct segment **present)
{
	int err = segment_read_present(store, present) ?: segment_index(*present);
	if (!err && store->is_unread) {
		store->epoch = (*present)->epoch;
		store->last_id = (*present)->last_id;
	}
	return err;
}

static int measure_journal(struct store *store, size_t *length, size_t *heading_length)
{
	if (!store->is_unread) {
		int err = (store->journal ? 0 : store_keep(store))
				  ?: journal_flush(store->journal, length, heading_length);
		return err ? report_errno(err, "%s/" JOURNAL_NAME, store->path) : 0;
	}
	AUTO_SEGMENT struct segment *present = NULL;
	int err = read_present(store, &present);
	if (!err) {
		*length = present->bytes.length;
		*heading_length = present->heading_length;
	}
	return err;
}

/* Cutting a file to its own length frees what was set aside past its end. A failure only wastes that. */
static void give_back_reserve(int fd, size_t length)
{
	(void)!ftruncate(fd, (off_t)length);
}

/* Until the new journal is in place, the segment is only a second name of the old, which nothing refers to.
 */
static int end_epoch(struct store *store, size_t length)
{
	const struct store_folder folder = store_top(store);
	struct short_text path = segment_path(store->epoch.number);
	AUTO_CLOSE int fd = store_entry_open(folder, JOURNAL_NAME, O_WRONLY);
	int err = fd < 0 ? fd : make_folders_for_snapshots(store);
	store_entry_remove(folder, path.text);
	bool is_torn = !err && lseek(fd, 0, SEEK_END) > (off_t)length;
	err = err ?: is_torn ? or_errno(ftruncate(fd, (off_t)length)) : 0;
	err = err ?: store_entry_link(folder, JOURNAL_NAME, path.text);
	if (!err && store->is_durable)
		err = or_errno(fdatasync(fd)) ?: store_folder_sync(folder, HISTORY_FOLDER);
	err = err ?: journal_begin_epoch(store, epoch_after(store, &store->epoch, length));
	if (err)
		store_entry_remove(folder, path.text);
	else
		give_back_reserve(fd, length);
	return err;
}

int snapshot_take(struct store *store, const char *tag)
{
	if (snapshot_find(store_top(store), tag, &(struct snapshot){0}) == 0)
		return -EEXIST;
	size_t length = 0, heading_length = 0;
	int err = measure_journal(store, &length, &heading_length);
	if (err)
		return not_about_tag(err);
	bool has_changed = !store->epoch.has_parent || length > heading_length || store->written;
	err = has_changed ? end_epoch(store, length) : 0;
	/* Noted now, since parting may rewrite the journal, which then has no parent. */
	uint64_t ended = store->epoch.parent;
	AUTO_FREE char *path = tag_path(tag);
	err = err ?: bodies_part_from_writers(store) ?: store_entry_make_link(store_top(store), path, decimal(ended).text);
	if (err)
		return not_about_tag(report_errno(err, "cannot take snapshot %s", tag));
	store->has_snapshots = true;
	return 0;
}

static int find_segment_of(struct store *store, const char *tag, struct segment **segment)
{
	struct snapshot snapshot;
	int err = snapshot_find(store_top(store), tag, &snapshot);
	if (err)
		return err == -ENOENT ? err : report_errno(err, "snapshot %s", tag);
	return not_about_tag(segment_find(store, snapshot.epoch, segment));
}

static void remove_own_bodies(const struct store *store, const struct segment *abandoned)
{
	struct body body;
	for (const struct record *record = abandoned->records; record; record = record->hh.next)
		if (record_names_body(record, &body) && body.epoch == abandoned->epoch.number)
			store_entry_remove(store_bodies(store), body_name(body.id, body.epoch).text);
}

static int begin_epoch_from(struct store *store, const struct segment *segment)
{
	struct epoch epoch = epoch_after(store, &segment->epoch, segment->bytes.length);
	epoch.is_restored = true;
	int err = journal_begin_epoch(store, epoch);
	return err ? report_errno(err, "%s/" JOURNAL_NAME, store->path) : 0;
}

static int restore(struct store *store, struct vfs *vfs, struct segment *target)
{
	AUTO_SEGMENT struct segment *present = NULL;
	AUTO_DIFFERENCES struct difference *differences = NULL;
	int err = read_present(store, &present);
	if (err)
		return err;
	if (target->epoch.number >= store->epoch.number)
		return report_error("%s: damaged: it is from after the journal", target->label);
	if (vfs && present->epoch.has_parent)
		err = segment_find(store, present->epoch.parent, &present->parent);
	err = err ?: vfs ? segments_compare(present, target, &differences) : 0;
	err = err ?: begin_epoch_from(store, target);
	if (err)
		return err;
	err = vfs ? layers_restore(store, vfs, differences) : 0;
	remove_own_bodies(store, present);
	return err ? report_errno(err, "%s/" JOURNAL_NAME, store->path) : 0;
}

int snapshot_restore(struct store *store, struct vfs *vfs, const char *tag)
{
	struct segment *target;
	int err = find_segment_of(store, tag, &target) ?: not_about_tag(restore(store, vfs, target));
	segments_trim(store);
	return err;
}

int snapshot_remove(struct store *store, const char *tag)
{
	AUTO_FREE char *path = tag_path(tag);
	int err = store_entry_remove(store_top(store), path);
	/* The tag must not come back, after a crash of the host, without what it names. */
	err = err ?: store->is_durable ? store_folder_sync(store_top(store), SNAPSHOTS_FOLDER) : 0;
	if (err)
		return err == -ENOENT ? err : report_errno(err, "snapshot %s", tag);
	note_snapshots(store);
	return not_about_tag(store_sweep_history(store));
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
	return or_errno(fchmodat(from->files_fd, name, SHARED_BODY_MODE, 0))
		       ?: link_or_copy(from->files_fd, to->files_fd, name);
}

static int link_snapshot(const struct store *from, const struct segment *segment, struct difference *state,
			 const struct store *to)
{
	int err = make_folders_for_snapshots(to);
	for (; !err && segment; segment = segment->parent)
		err = link_or_copy(from->folder_fd, to->folder_fd, segment_path(segment->epoch.number).text);
	struct body body;
	FOR_EACH_DIFFERENCE(difference, state)
	if (!err && record_names_body(difference->wanted, &body))
		err = share_body(from, to, body_name(body.id, body.epoch).text);
	if (!err && to->is_durable)
		err = sync_folder_at(to->folder_fd, HISTORY_FOLDER) ?: sync_folder_at(to->files_fd, ".");
	return err;
}

int snapshot_fork(struct store *from, const char *tag, struct store *to)
{
	AUTO_CLOSE int lock = snapshots_lock(from->folder_fd, LOCK_SH);
	if (lock < 0)
		return lock == -ENOENT ? lock : report_errno(lock, "snapshot %s", tag);
	struct segment *segment;
	AUTO_DIFFERENCES struct difference *state = NULL;
	int err = find_segment_of(from, tag, &segment)
			  ?: not_about_tag(segments_compare(NULL, segment, &state));
	if (err)
		return err;
	err = link_snapshot(from, segment, state, to);
	if (err)
		return not_about_tag(report_errno(err, "cannot start from snapshot %s", tag));
	to->epoch = segment->epoch;
	to->last_id = segment->last_id;
	return not_about_tag(begin_epoch_from(to, segment));
}
