/* Writing the journal. */
#include "vfs/store/journal/journal.h"

#include "vfs/store/body_helper.h"
#include "vfs/store/journal/segment.h"
#include "vfs/store/journal/transaction.h"

/* Disk is set aside ahead of the end, so that a change once begun can be recorded, and a full disk emptied.
 */
#define RESERVE_BYTES ((off_t)256 * 1024)
#define LAST_RESERVE_BYTES ((off_t)8 * 1024)
#define COMPACTION_SLACK ((off_t)4 << 20)
#define COMPACTION_CHUNK ((size_t)1 << 20)
#define DRAFT_NAME JOURNAL_NAME ".new"

static int write_out(struct journal *journal)
{
	if (journal->records.length)
		transaction_append(&journal->unwritten, &journal->records);
	buffer_set_length(&journal->records, 0);
	if (journal->fd < 0)
		return 0;
	while (journal->unwritten.length) {
		int written = or_errno(pwrite(journal->fd, journal->unwritten.data, journal->unwritten.length,
					      journal->length));
		if (written < 0)
			return written;
		journal->length += written;
		buffer_drop_front(&journal->unwritten, written);
	}
	if (journal->records.capacity > COMPACTION_CHUNK) {
		buffer_free(&journal->records);
		buffer_free(&journal->unwritten);
	}
	return 0;
}

int journal_flush(struct journal *journal)
{
	int err = write_out(journal);
	if (err || journal->seal.written == (uint64_t)journal->length)
		return err;
	journal->seal.written = journal->length;
	return seal_write(journal->seal_fd, &journal->seal);
}

int journal_sync(struct journal *journal)
{
	int err = journal_flush(journal);
	if (err || journal->seal.synced == journal->seal.written)
		return err;
	if (fdatasync(journal->fd))
		return or_errno(-1);
	journal->seal.synced = journal->seal.written;
	return seal_write(journal->seal_fd, &journal->seal);
}

int journal_reserve(struct journal *journal, bool frees_space)
{
	if (journal->reserved - journal->length < RESERVE_BYTES) {
		if (fallocate(journal->fd, FALLOC_FL_KEEP_SIZE, journal->length, 2 * RESERVE_BYTES) == 0 ||
		    errno == EOPNOTSUPP)
			journal->reserved = journal->length + 2 * RESERVE_BYTES;
		else if (!frees_space || journal->reserved - journal->length < LAST_RESERVE_BYTES)
			return or_errno(-1);
	}
	return journal->unwritten.length ? journal_flush(journal) : 0;
}

/* Also frees what was set aside past the end. */
static int cut_back(struct journal *journal)
{
	journal->reserved = 0;
	return or_errno(ftruncate(journal->fd, journal->length));
}

static int write_layer(struct store *store, const struct layer *layer)
{
	record_layer(store, layer, true);
	for (const struct host_link *link = layer->links; link; link = link->hh.next)
		record_link(store, layer, link, true);
	for (const struct base *base = layer->bases; base; base = base->hh.next)
		record_base(store, layer, base, true);
	for (const struct move *move = layer->moves; move; move = move->hh.next)
		record_move(store, layer, move, true);
	return write_out(store->journal);
}

static int write_tree(struct store *store, bool only_mounted)
{
	int err = 0;
	FOR_EACH_LAYER(layer, store)
		err = err ?: only_mounted && !layer->top->user ? 0 : write_layer(store, layer);
	for (const struct inode *inode = store->inodes; inode && !err; inode = inode->hh.next) {
		if (!inode->references || inode->is_transient)
			continue;
		record_inode(store, inode, true);
		FOR_EACH_DENTRY(dentry, inode)
			if (!dentry->inode || !dentry->inode->is_transient)
				record_dentry(store, dentry, true);
		err = store->journal->records.length > COMPACTION_CHUNK / 2 ? write_out(store->journal) : 0;
	}
	return err ?: write_out(store->journal);
}

void journal_export(struct store *store, bool only_mounted, struct buffer *out)
{
	struct journal *own = store->journal, in_memory = {.fd = -1, .unwritten = *out};
	heading_append(&in_memory.unwritten, 1,
		       &(struct epoch){.number = store->epoch.number, .last_id = store->last_id});
	store->journal = &in_memory;
	write_tree(store, only_mounted);
	store->journal = own;
	buffer_free(&in_memory.records);
	*out = in_memory.unwritten;
}

static void free_journal(struct journal **journal)
{
	if (!*journal)
		return;
	close_fd(&(*journal)->fd);
	close_fd(&(*journal)->seal_fd);
	buffer_free(&(*journal)->records);
	buffer_free(&(*journal)->unwritten);
	free(TAKE(*journal));
}

#define AUTO_JOURNAL CLEANUP(free_journal)

/* What has to be read before the journal counts too, so a chain of snapshots cannot grow without end. */
static off_t compaction_point(const struct store *store)
{
	uint64_t allowed = store->record_bytes + COMPACTION_SLACK;
	return (off_t)(allowed - MIN(store->epoch.weight, allowed));
}

/* A seal is whole before it gets its name. */
static int open_seal(const struct store *store, struct seal *seal)
{
	static const char draft[] = SEAL_NAME ".new";
	AUTO_CLOSE int fd = store_entry_open(store->top, SEAL_NAME, O_WRONLY);
	if (fd != -ENOENT)
		return fd < 0 ? fd : seal_write(fd, seal) ?: take_fd(&fd);
	fd = store_entry_open(store->top, draft, O_WRONLY | O_CREAT | O_TRUNC);
	return fd < 0 ? fd : seal_write(fd, seal) ?: store_entry_rename(store->top, draft, SEAL_NAME) ?: take_fd(&fd);
}

/* At each moment the seal vouches for the journal that has the name. */
static int put_in_place(struct store *store, struct journal *fresh, bool syncs)
{
	fresh->seal.next_length = fresh->length;
	int err = syncs ? or_errno(fdatasync(fresh->fd)) : 0;
	fresh->seal_fd = err ?: open_seal(store, &fresh->seal);
	err = fresh->seal_fd < 0 ? fresh->seal_fd : store_entry_rename(store->top, DRAFT_NAME, JOURNAL_NAME);
	if (err)
		return err;
	bool is_synced = syncs && store->top.ops->sync(store->top, ".") == 0;
	struct seal *seal = &fresh->seal;
	seal->serial = seal->next_serial;
	seal->written = fresh->length;
	seal->synced = is_synced ? fresh->length : 0;
	seal->next_serial = seal->next_length = 0;
	seal_write(fresh->seal_fd, seal);
	return 0;
}

/* An epoch with a parent starts with `records`, which may be NULL, and one without with the whole state. */
static int replace_journal(struct store *store, struct epoch epoch, const struct slice *records)
{
	AUTO_JOURNAL struct journal *old = store->journal;
	AUTO_JOURNAL struct journal *fresh = store->journal = NEW(struct journal);
	*fresh =
		(struct journal){.fd = store_entry_open(store->top, DRAFT_NAME, O_WRONLY | O_CREAT | O_TRUNC),
				 .seal_fd = -1,
				 .seal = old ? old->seal : seal_new()};
	fresh->seal.next_serial = fresh->seal.serial + 1;
	heading_append(&fresh->unwritten, fresh->seal.next_serial, &epoch);
	fresh->heading_length = (off_t)fresh->unwritten.length;
	if (records)
		buffer_add(&fresh->unwritten, records->data, records->size);
	int err = fresh->fd < 0                 ? fresh->fd
		  : epoch.has_parent || records ? write_out(fresh)
						: write_tree(store, false);
	/* A restore may be what frees a full disk, so it goes ahead without the reserve. */
	int no_reserve = err ?: journal_reserve(fresh, false);
	/* A first journal with no past has nothing that a crash could lose. */
	err = err ?: (epoch.is_restored || records ? 0 : no_reserve)
		      ?: put_in_place(store, fresh, store->is_durable && (old || records || epoch.has_parent));
	if (err) {
		store_entry_remove(store->top, DRAFT_NAME);
		store->journal = TAKE(old);
		return err;
	}
	store->epoch = epoch;
	fresh->compact_at = epoch.has_parent ? compaction_point(store) : 2 * fresh->length + COMPACTION_SLACK;
	fresh = NULL;
	return 0;
}

int journal_resume(struct store *store, const struct segment *present, uint64_t synced)
{
	const off_t length = (off_t)present->bytes.length;
	if (!present->serial)
		return replace_journal(
			store, present->epoch,
			&(struct slice){(uint8_t *)present->bytes.data + present->heading_length,
					length - present->heading_length});
	AUTO_JOURNAL struct journal *journal = NEW(struct journal);
	*journal = (struct journal){.fd = store_entry_open(store->top, JOURNAL_NAME, O_WRONLY),
				    .seal_fd = -1,
				    .seal = seal_new(),
				    .length = length,
				    .heading_length = (off_t)present->heading_length,
				    /* That of the last run is still there. */
				    .reserved = length + RESERVE_BYTES / 2,
				    .compact_at = compaction_point(store)};
	journal->seal.serial = present->serial;
	journal->seal.written = length;
	journal->seal.synced = synced;
	int err = journal->fd < 0                          ? journal->fd
		  : present->has_tail || present->is_ended ? cut_back(journal)
							   : 0;
	journal->seal_fd = err ?: open_seal(store, &journal->seal);
	if (journal->seal_fd < 0)
		return journal->seal_fd;
	store->journal = TAKE(journal);
	return 0;
}

int journal_compact(struct store *store)
{
	body_helper_stop(store);
	int err = replace_journal(
		store, (struct epoch){.number = store->epoch.number, .last_id = store->last_id}, NULL);
	store->parent_is_tagged &= err != 0;
	return err;
}

void journal_compact_if_due(struct store *store)
{
	struct journal *journal = store->journal;
	if (journal->length <= journal->compact_at)
		return;
	/* A journal that only holds a large tree would gain nothing. */
	if (journal->length < compaction_point(store))
		journal->compact_at = journal->length + COMPACTION_SLACK / 4;
	else if (journal_compact(store))
		journal->compact_at = journal->length + COMPACTION_SLACK;
}

int journal_begin_epoch(struct store *store, struct epoch epoch)
{
	int err = replace_journal(store, epoch, NULL);
	if ((err == -ENOSPC || err == -EDQUOT) && epoch.is_restored && store->journal &&
	    !cut_back(store->journal))
		err = replace_journal(store, epoch, NULL);
	return err;
}

/* Until the new journal is in place, the mark of the end is a tail that the seal does not cover. */
int journal_end_epoch(struct store *store, const char *history_name, struct epoch next)
{
	struct journal *journal = store->journal;
	const off_t length = journal->length;
	record_append(&journal->records, RECORD_KIND(END), store->last_id, NULL, NULL);
	store_entry_remove(store->top, history_name);
	int err = write_out(journal) ?: cut_back(journal) ?: store->top.ops->link(store->top, JOURNAL_NAME, history_name);
	if (!err && store->is_durable)
		err = or_errno(fdatasync(journal->fd)) ?: store->top.ops->sync(store->top, HISTORY_FOLDER);
	err = err ?: journal_begin_epoch(store, next);
	if (err) {
		store_entry_remove(store->top, history_name);
		buffer_free(&journal->unwritten);
		journal->length = length;
		cut_back(journal);
	}
	return err;
}

int journal_close(struct store *store)
{
	AUTO_JOURNAL struct journal *journal = TAKE(store->journal);
	/* Synced, so that the seal is as binding after the next boot as it is now. */
	int err = store->is_durable ? journal_sync(journal) : journal_flush(journal);
	/* A foreign one is swept by the trapbox that made it, when its sandbox has ended. */
	journal->seal.is_closed = !store->may_have_garbage;
	return err ?: seal_write(journal->seal_fd, &journal->seal);
}
