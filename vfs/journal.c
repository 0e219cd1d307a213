/* Writing the journal. */
#include "vfs/journal.h"

#include <stdio.h>

#include "base/message.h"
#include "vfs/snapshot.h"

/*
 * Disk is set aside ahead of the end, so that a change once begun can be recorded, and a full disk emptied.
 */
#define RESERVE_BYTES ((off_t)256 * 1024)
#define LAST_RESERVE_BYTES ((off_t)8 * 1024)
#define COMPACTION_SLACK ((off_t)4 << 20)
#define COMPACTION_CHUNK ((size_t)1 << 20)

struct journal {
	int fd;
	off_t length;
	off_t heading_length;
	off_t reserved;
	off_t compact_at;
	struct buffer records;   /* of the open transaction */
	struct buffer unwritten; /* whole transactions that the disk has not taken yet */
};

uint32_t journal_checksum(const void *data, size_t size)
{
	uint32_t hash = 2166136261U; /* FNV-1a */
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const unsigned char *)data)[i]) * 16777619U;
	return hash;
}

static void put_number(struct buffer *out, uint64_t number)
{
	do {
		unsigned char byte = (number & 0x7f) | (number > 0x7f ? 0x80 : 0);
		buffer_add(out, &byte, 1);
	} while (number >>= 7);
}

/* The length is stored plus one, so that 0 can say "none". */
static void put_bytes(struct buffer *out, const char *data, size_t size)
{
	put_number(out, data ? size + 1 : 0);
	if (data)
		buffer_add(out, data, size);
}

static void put_text(struct buffer *out, const char *text)
{
	put_bytes(out, text, text ? strlen(text) : 0);
}

static void put_time(struct buffer *out, struct timespec time)
{
	put_number(out, time.tv_sec);
	put_number(out, time.tv_nsec);
}

static uint64_t layer_id(const struct layer *layer)
{
	return layer->mount->root->inode->id;
}

static struct buffer *begin_record(const struct layer *layer, enum record_type type)
{
	struct journal *journal = layer->store->journal;
	/* Without a top, all that can change in a layer is a file that has no name. */
	if (!journal || !layer->mount->root->inode)
		return NULL;
	put_number(&journal->records, type);
	put_number(&journal->records, layer_id(layer));
	return &journal->records;
}

void journal_layer(const struct layer *layer)
{
	struct buffer *out = begin_record(layer, RECORD_LAYER);
	if (!out)
		return;
	put_number(out, layer->role);
	put_text(out, layer->guest_path);
	put_text(out, layer->host_path);
	const struct host_options *options = &layer->options;
	put_number(out, options->owners);
	put_number(out, options->guest_uid);
	put_number(out, options->guest_gid);
	put_number(out, (options->public_only ? LAYER_PUBLIC_ONLY : 0) |
				(options->hides_secrets ? LAYER_HIDES_SECRETS : 0) |
				(options->skips_volumes ? LAYER_SKIPS_VOLUMES : 0) |
				(layer->is_temporary ? LAYER_TEMPORARY : 0));
}

void journal_inode(const struct vfs_inode *inode)
{
	struct buffer *out = inode->generated ? NULL : begin_record(inode->layer, RECORD_INODE);
	if (!out)
		return;
	const struct stat *attr = &inode->attr;
	const uint64_t numbers[] = {inode->id,      attr->st_mode, attr->st_uid,  attr->st_gid,
				    attr->st_nlink, attr->st_ino,  attr->st_rdev, attr->st_size};
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		put_number(out, numbers[i]);
	put_time(out, attr->st_atim);
	put_time(out, attr->st_mtim);
	put_time(out, attr->st_ctim);
	put_text(out, inode->origin);
	put_text(out, inode->link_target);
	if (inode->layer->store->epoch.number)
		put_number(out, inode->epoch);
}

void journal_xattr(const struct vfs_inode *inode, const char *name, const struct buffer *value)
{
	/* A file with no name may have no record. If it gets a name, it is recorded whole. */
	struct buffer *out = inode->attr.st_nlink ? begin_record(inode->layer, RECORD_XATTR) : NULL;
	if (!out)
		return;
	put_number(out, inode->id);
	put_text(out, name);
	put_bytes(out, value ? buffer_text(value) : NULL, value ? value->length : 0);
}

void journal_end_of_xattrs(const struct vfs_inode *inode)
{
	const struct xattr *xattr;
	LL_FOREACH(inode->xattrs, xattr)
		journal_xattr(inode, xattr->name, NULL);
}

void journal_whole_inode(const struct vfs_inode *inode)
{
	journal_inode(inode);
	const struct xattr *xattr;
	LL_FOREACH(inode->xattrs, xattr)
		journal_xattr(inode, xattr->name, &xattr->value);
}

void journal_name(const struct vfs_node *dir, const char *name)
{
	struct buffer *out = begin_record(layer_of(dir->mount), RECORD_NAME);
	if (!out)
		return;
	const struct vfs_node *node = node_child(dir, name);
	bool stored = node && node->stored;
	put_number(out, dir->inode->id);
	put_text(out, name);
	put_number(out, !stored ? NAME_UNCHANGED : node->covers_lower ? NAME_REPLACED : NAME_ADDED);
	put_number(out, stored && node->inode ? node->inode->id : 0);
}

void journal_lower_link(const struct layer *layer, const struct lower_link *link)
{
	struct buffer *out = begin_record(layer, RECORD_LOWER_LINK);
	if (!out)
		return;
	put_number(out, link->key.inode);
	put_time(out, link->key.modified);
	put_number(out, link->names_removed);
	put_number(out, link->inode ? link->inode->id : 0);
}

void journal_baseline(const struct layer *layer, const struct baseline *baseline)
{
	struct buffer *out = begin_record(layer, RECORD_BASELINE);
	if (!out)
		return;
	put_text(out, baseline->path);
	put_number(out, baseline->inode);
	put_number(out, baseline->size);
	put_number(out, baseline->links);
	put_number(out, baseline->mode);
	put_time(out, baseline->modified);
	put_time(out, baseline->changed);
}

static int write_out(struct journal *journal)
{
	if (journal->records.length) {
		struct transaction_header header = {
			journal->records.length, ~journal->records.length,
			journal_checksum(journal->records.data, journal->records.length)};
		buffer_add(&journal->unwritten, &header, sizeof(header));
		buffer_add(&journal->unwritten, journal->records.data, journal->records.length);
		buffer_set_length(&journal->records, 0);
	}
	while (journal->unwritten.length) {
		int written = or_errno(pwrite(journal->fd, journal->unwritten.data, journal->unwritten.length,
					      journal->length));
		if (written < 0)
			return written;
		journal->length += written;
		buffer_drop_front(&journal->unwritten, written);
	}
	return 0;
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
	return journal->unwritten.length ? write_out(journal) : 0;
}

void journal_commit(struct store *store)
{
	struct journal *journal = store->journal;
	if (write_out(journal) == 0 && journal->length > journal->compact_at && journal_compact(store))
		journal->compact_at = journal->length + COMPACTION_SLACK;
}

int journal_flush(struct journal *journal, size_t *length, size_t *heading_length)
{
	int err = write_out(journal);
	*length = journal->length;
	*heading_length = journal->heading_length;
	return err;
}

int journal_sync(struct journal *journal)
{
	return write_out(journal) ?: or_errno(fdatasync(journal->fd));
}

static bool is_kept_name(const struct vfs_node *node)
{
	return node->stored && !(node->inode && node->inode->generated);
}

static int write_layer(const struct layer *layer)
{
	struct journal *journal = layer->store->journal;
	journal_layer(layer);
	journal_whole_inode(layer->mount->root->inode);
	AUTO_FREE const struct vfs_node **folders = NULL;
	size_t count = 0;
	APPEND(folders, count) = layer->mount->root;
	while (count) {
		const struct vfs_node *dir = folders[--count];
		FOR_EACH_CHILD(child, dir) {
			if (!is_kept_name(child))
				continue;
			if (child->inode)
				journal_whole_inode(child->inode);
			journal_name(dir, child->name);
			if (vfs_is_dir(child))
				APPEND(folders, count) = child;
			int err = journal->records.length > COMPACTION_CHUNK ? write_out(journal) : 0;
			if (err)
				return err;
		}
	}
	for (const struct lower_link *link = layer->lower_links; link; link = link->hh.next) {
		if (link->inode)
			journal_whole_inode(link->inode);
		journal_lower_link(layer, link);
	}
	for (const struct baseline *baseline = layer->baselines; baseline; baseline = baseline->hh.next)
		journal_baseline(layer, baseline);
	return write_out(journal);
}

static void free_journal(struct journal *journal)
{
	if (!journal)
		return;
	close_fd(&journal->fd);
	buffer_free(&journal->records);
	buffer_free(&journal->unwritten);
	free(journal);
}

static struct journal *journal_at(int fd, off_t length)
{
	struct journal *journal = NEW(struct journal);
	*journal = (struct journal){.fd = fd, .length = length, .compact_at = 2 * length + COMPACTION_SLACK};
	return journal;
}

/* What has to be read before the journal counts too, so a chain of snapshots cannot grow without end. */
static off_t compaction_point(const struct store *store)
{
	uint64_t allowed = store->record_bytes + COMPACTION_SLACK;
	return (off_t)(allowed - MIN(store->epoch.weight, allowed));
}

static int write_heading(struct journal *journal, const struct epoch *epoch)
{
	buffer_printf(&journal->unwritten, JOURNAL_MAGIC "%d\n",
		      epoch->number ? JOURNAL_VERSION : JOURNAL_VERSION_WITHOUT_EPOCHS);
	const uint64_t numbers[] = {epoch->number, epoch->has_parent ? epoch->parent + 1 : 0, epoch->last_id,
				    epoch->weight, epoch->is_restored};
	for (size_t i = 0; epoch->number && i < ARRAY_SIZE(numbers); i++)
		put_number(&journal->records, numbers[i]);
	int err = write_out(journal);
	journal->heading_length = journal->length;
	return err;
}

static int write_layers(const struct store *store)
{
	int err = 0;
	const struct layer *layer;
	LL_FOREACH(store->layers, layer)
		if (!err && layer->mount->root->inode)
			err = write_layer(layer);
	return err;
}

/* An epoch with a parent starts empty, and one without starts with the whole state. */
static int replace_journal(struct store *store, struct epoch epoch)
{
	static const char draft[] = JOURNAL_NAME ".new";
	int fd = store_entry_open(store_top(store), draft, O_WRONLY | O_CREAT | O_TRUNC);
	if (fd < 0)
		return fd;
	struct journal *old = store->journal, *fresh = journal_at(fd, 0);
	/* With no old journal there is nothing that a crash could lose. */
	bool syncs = store->is_durable && (old || epoch.has_parent);
	store->journal = fresh;
	int err = write_heading(fresh, &epoch) ?: epoch.has_parent ? 0 : write_layers(store);
	/* A restore may be what frees a full disk, so it goes ahead without the reserve. */
	int no_reserve = err ?: journal_reserve(fresh, false);
	err = err ?: epoch.is_restored ? 0 : no_reserve;
	err = err ?: syncs ? journal_sync(fresh) : 0;
	err = err ?: store_entry_rename(store_top(store), draft, JOURNAL_NAME);
	if (err) {
		store_entry_remove(store_top(store), draft);
		store->journal = old;
	} else {
		store->epoch = epoch;
	}
	if (!err && syncs)
		(void)store_folder_sync(store_top(store), ".");
	fresh->compact_at = epoch.has_parent ? compaction_point(store) : 2 * fresh->length + COMPACTION_SLACK;
	free_journal(err ? fresh : old);
	return err;
}

int journal_compact(struct store *store)
{
	return replace_journal(store,
			       (struct epoch){.number = store->epoch.number, .last_id = store->last_id});
}

int journal_begin_epoch(struct store *store, struct epoch epoch)
{
	return replace_journal(store, epoch);
}

int journal_open(struct store *store, struct vfs *vfs, const char *folder)
{
	AUTO_FREE char *label = path_join(folder, JOURNAL_NAME);
	AUTO_CLOSE int fd =
		store_entry_open(store_top(store), JOURNAL_NAME, store->read_only ? O_RDONLY : O_RDWR);
	if (fd == -ENOENT) {
		int err = store->read_only ? 0 : journal_compact(store);
		return err ? report_errno(err, "%s", label) : 0;
	}
	AUTO_BUFFER struct buffer bytes = {0};
	int err =
		fd < 0 ? fd
		       : read_to_end(fd, &bytes, store->lender ? LENT_JOURNAL_MAX_BYTES : JOURNAL_MAX_BYTES);
	if (err)
		return report_errno(err, "%s", label);
	size_t length;
	err = journal_replay(store, vfs, &bytes, label, &length);
	if (err || store->read_only)
		return err;
	if (length < bytes.length && ftruncate(fd, (off_t)length))
		return report_errno(errno, "%s", label);
	store->journal = journal_at(take_fd(&fd), (off_t)length);
	store->journal->compact_at = compaction_point(store);
	/* The reserve of the last run is still there, unless the file was cut short just now. */
	store->journal->reserved = length < bytes.length ? 0 : (off_t)length + RESERVE_BYTES / 2;
	return snapshots_open(store);
}

int journal_close(struct store *store)
{
	int err = write_out(store->journal);
	free_journal(TAKE(store->journal));
	return err;
}
