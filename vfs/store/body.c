#include "vfs/store/body.h"

#include <sys/file.h>
#include <zlib.h>

#include "base/broker.h"
#include "base/clock.h"
#include "vfs/store/body_helper.h"
#include "vfs/store/commit.h"
#include "vfs/store/tree.h"

bool body_name_parse(const char *name, struct body *body)
{
	char *end;
	body->id = strtoull(name, &end, 10);
	body->epoch = *end ? strtoull(end + 1, NULL, 10) : 0;
	return streq(name, body_name(body->id, body->epoch).text);
}

struct short_text body_of(const struct inode *inode)
{
	return body_name(inode->id, inode->epoch);
}

struct short_text next_body_of(const struct store *store, const struct inode *inode)
{
	return body_name(inode->id, store->epoch.number);
}

/* To punch a hole stamps a file, and takes no broker. Its time of access stays, unless that is long past. */
static void make_new(int fd)
{
	const struct timespec now = file_time_now();
	struct stat st;
	if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1) || fstat(fd, &st) ||
	    time_before(st.st_mtim, now) || now.tv_sec - st.st_atim.tv_sec > 1)
		broker_set_times(fd, NULL, NULL);
}

int body_create(struct store *store, struct inode *inode, int flags)
{
	inode->epoch = store->epoch.number;
	const bool is_made = inode->is_made_ahead;
	int fd = store_entry_open(store->bodies, body_of(inode).text,
				  flags | (is_made ? 0 : O_CREAT | O_EXCL));
	if (is_made && fd >= 0)
		make_new(fd);
	else if (is_made)
		store_entry_remove(store->bodies, body_of(inode).text);
	inode->is_made_ahead = false;
	inode->has_body = fd >= 0;
	if (fd >= 0)
		body_note_writer(store, inode);
	return fd;
}

int body_open(const struct store *store, const struct inode *inode, int flags)
{
	int fd = store_entry_open(store->bodies, body_of(inode).text, flags);
	return fd == -ENOENT ? -EIO : fd;
}

int body_write(struct store *store, struct inode *inode, const void *data, size_t size)
{
	AUTO_CLOSE int fd = body_create(store, inode, O_WRONLY);
	int err = fd < 0 ? fd : write_all(fd, data, size);
	if (err)
		body_remove(store, inode);
	return err;
}

static void let_go_of_name(struct store *store, const char *name, bool may_be_in_snapshot)
{
	if (may_be_in_snapshot && store->has_snapshots)
		store->may_have_garbage |= !store->parent_is_tagged;
	else if (store->ended_bodies)
		strings_add(store->ended_bodies, name);
	else
		store_entry_remove(store->bodies, name);
}

void body_remove(struct store *store, struct inode *inode)
{
	if (!inode->has_body)
		return;
	if (inode->user)
		store->feed->losing_body(inode);
	const bool is_left_to_helper = inode->may_go_later && body_helper_remove(store, inode);
	/* What a replay passes over is an older state's, or has gone already. */
	if (!is_left_to_helper && !store->read_only && (!store->is_replaying || inode->is_transient))
		let_go_of_name(store, body_of(inode).text,
			       body_is_frozen(store, inode) && !inode->is_transient);
	inode->has_body = false;
}

void body_take_attributes(const struct store *store, struct inode *inode, const struct stat *st)
{
	struct stat *attr = &inode->attr;
	if (inode->loses_set_id &&
	    (attr->st_size != st->st_size || !time_equal(attr->st_mtim, st->st_mtim))) {
		attr->st_mode &= ~fragile_bits(attr->st_mode);
		inode->loses_set_id = false;
	}
	attr->st_size = st->st_size;
	attr->st_blocks = st->st_blocks;
	attr->st_atim = st->st_atim;
	attr->st_mtim = st->st_mtim;
	/* The change time of a frozen body moves whenever a fork links to it. */
	bool by_last_write = body_is_frozen(store, inode) && time_before(st->st_mtim, st->st_ctim);
	struct timespec changed = by_last_write ? st->st_mtim : st->st_ctim;
	if (time_before(attr->st_ctim, changed))
		attr->st_ctim = changed;
}

int body_refresh(const struct store *store, struct inode *inode)
{
	struct stat st;
	int err = inode->has_body ? store_entry_stat(store->bodies, body_of(inode).text, &st) : 0;
	if (!err && inode->has_body)
		body_take_attributes(store, inode, &st);
	return err == -ENOENT ? -EIO : err;
}

void body_note_writer(struct store *store, struct inode *inode)
{
	inode->is_busy = true;
	if (!inode->previous_written)
		DL_APPEND2(store->written, inode, previous_written, next_written);
}

void body_forget_writer(struct store *store, struct inode *inode)
{
	if (inode->previous_written)
		DL_DELETE2(store->written, inode, previous_written, next_written);
	inode->previous_written = NULL;
}

static struct inode *begin_own_work(const struct store *store, struct inode *inode)
{
	if (inode->user)
		store->feed->begin_own_work(inode);
	return inode;
}

static void end_own_work(const struct store *store, struct inode *inode)
{
	if (inode->user)
		store->feed->end_own_work(inode);
}

bool body_has_writer(struct store *store, struct inode *inode)
{
	if (!inode->previous_written || !inode->has_body)
		return false;
	int fd = body_open(store, begin_own_work(store, inode), O_RDONLY | O_NOATIME);
	bool has_writer = fd < 0 || probe_lease(fd, F_RDLCK);
	close_fd(&fd);
	end_own_work(store, inode);
	return has_writer;
}

/* Holes add nothing to it, and are not read. */
int contents_checksum(int fd, uint32_t *checksum)
{
	NOT_ZEROED char chunk[64 << 10];
	*checksum = 0;
	for (off_t offset = 0; (offset = lseek(fd, offset, SEEK_DATA)) >= 0;) {
		int size = or_errno(pread(fd, chunk, sizeof(chunk), offset));
		if (size <= 0)
			return size;
		*checksum = crc32_z(crc32_z(*checksum, (void *)&offset, sizeof(offset)), (void *)chunk, size);
		offset += size;
	}
	return errno == ENXIO ? 0 : or_errno(-1);
}

bool body_is_as_its_base(struct store *store, const struct layer *layer, struct inode *inode)
{
	if (!inode->is_spare || body_refresh(store, inode) || !base_of_spare(layer, inode))
		return false;
	if (!inode->has_checksum)
		return true;
	uint32_t checksum;
	int fd = body_open(store, begin_own_work(store, inode), O_RDONLY | O_NOATIME);
	bool is_same = fd >= 0 && contents_checksum(fd, &checksum) == 0 && checksum == inode->checksum;
	close_fd(&fd);
	end_own_work(store, inode);
	return is_same;
}

int body_create_named(const struct store *store, const char *name)
{
	const int flags = O_WRONLY | O_CREAT | O_EXCL, fd = store_entry_open(store->bodies, name, flags);
	return fd != -EEXIST ? fd : store_entry_remove(store->bodies, name) ?: store_entry_open(store->bodies, name, flags);
}

int body_copy(const struct store *store, int from, const char *name, bool with_contents)
{
	AUTO_CLOSE int to = body_create_named(store, name);
	int err = to < 0 ? to : copy_with_times(from, to, with_contents);
	if (err)
		store_entry_remove(store->bodies, name);
	return err;
}

static int replace_with_copy(const struct store *store, int fd, const char *name)
{
	return body_copy(store, fd, BODY_DRAFT_NAME, true)
		       ?: store_entry_rename(store->bodies, BODY_DRAFT_NAME, name);
}

static int link_as_next_body(const struct store *store, const struct inode *inode)
{
	const struct short_text next = next_body_of(store, inode);
	store_entry_remove(store->bodies, next.text);
	return store->bodies.ops->link(store->bodies, body_of(inode).text, next.text);
}

static void move_to_next_body(struct store *store, struct inode *inode)
{
	inode->epoch = store->epoch.number;
	body_refresh(store, inode);
	inode_changed(store, inode);
	store_commit(store);
}

void body_thaw_to_copy(struct store *store, struct inode *inode)
{
	const struct short_text frozen = body_of(inode);
	move_to_next_body(store, inode);
	let_go_of_name(store, frozen.text, true);
}

int body_lock_to_thaw(const struct store *store, int fd)
{
	if (store->is_foreign || (store->has_snapshots && probe_lease(fd, F_WRLCK) != -EAGAIN))
		return -EBUSY;
	/* A fork that has it too may be reading it, or may be about to link to it. */
	AUTO_CLOSE int lock = snapshots_lock(store->top.fd, LOCK_EX | LOCK_NB);
	struct stat st;
	if (lock < 0 || fstat(fd, &st) || st.st_nlink != 1 || (st.st_mode & ALLPERMS) == SHARED_BODY_MODE)
		return -EBUSY;
	return take_fd(&lock);
}

int body_thaw_in_place(struct store *store, struct inode *inode)
{
	int err = link_as_next_body(store, inode);
	if (!err && store->has_snapshots)
		err = store_entry_rename(store->bodies, BODY_DRAFT_NAME, body_of(inode).text);
	if (err)
		store_entry_remove(store->bodies, next_body_of(store, inode).text);
	else
		body_thaw_to_copy(store, inode);
	return err;
}

/*
 * The journal moves to the new name first, so a kill loses nothing that the writer adds meanwhile. Until the
 * copy is in place no snapshot names the old one.
 */
static int part_from_writer(struct store *store, struct inode *inode)
{
	const struct short_text frozen = body_of(inode);
	AUTO_CLOSE int fd = body_open(store, inode, O_RDONLY | O_NOATIME);
	int err = fd < 0 ? fd : store_begin(store, false) ?: link_as_next_body(store, inode);
	if (err)
		return err;
	move_to_next_body(store, inode);
	err = replace_with_copy(store, fd, frozen.text);
	if (err)
		store_entry_remove(store->bodies, frozen.text);
	return err;
}

int bodies_part_from_writers(struct store *store)
{
	struct inode *inode, *next;
	DL_FOREACH_SAFE2(store->written, inode, next, next_written) {
		if (!body_has_writer(store, inode)) {
			body_forget_writer(store, inode);
			continue;
		}
		int err = part_from_writer(store, begin_own_work(store, inode));
		end_own_work(store, inode);
		if (err)
			return err;
	}
	return 0;
}
