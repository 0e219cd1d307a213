/*
 * The life of proxied files. A lease on the placeholder can be had only when the guest has closed and
 * unmapped it, so trying for one tells exactly that.
 */
#include <sys/mman.h>

#include "base/clock.h"
#include "base/message.h"
#include "emulation/core/fd/anonymous.h"
#include "emulation/proxied/file.h"
#include "emulation/proxied/table.h"
#include "vfs/fs/overlay/overlay.h"

/* Filled placeholders that nobody has open, kept so that each exec need not copy libc again. */
#define MAX_IDLE_FILES 256
#define CLOSING_TICK_MS 2
#define CLOSING_MS 20
#define SWEEP_MS 100
#define SWEEP_MS_PER_1000_FILES 100
#define UNCHARGED_SLACK ((uint64_t)32 << 20)

static bool is_idle(const struct proxied_file *file)
{
	return file->reader < 0 && file->writer < 0;
}

static void stop_writing(struct proxied_file *file)
{
	int err = file->writer >= 0 ? contents_write_back(file, 0, INT64_MAX) : 0;
	file->io->write_back_error = file->io->write_back_error ?: err;
	file->may_be_newer = false;
	close_fd(&file->writer);
}

static void stop_closing(struct proxied_file *file)
{
	if (file->closing_until_ms)
		DL_DELETE(file->io->closing, file);
	file->closing_until_ms = 0;
}

static void release(struct guest_file *record)
{
	struct proxied_file *file = CONTAINER_OF(record, struct proxied_file, file);
	file->io->idle_count -= is_idle(file);
	stop_writing(file);
	stop_closing(file);
	contents_charge(file, 0);
	HASH_DEL(file->io->by_host, file);
	handles_free(file);
	close_fd(&file->reader);
	close_fd(&file->placeholder);
	vfs_unref(record->node);
	free(file);
}

static int backing_fd(const struct guest_file *record)
{
	return host_fd_of(CONTAINER_OF(record, struct proxied_file, file));
}

static const struct guest_file_kind kind = {
	.release = release, .never_expires = true, .note_held = handles_mark, .backing_fd = backing_fd};

struct proxied_file *proxied_file_of(struct guest_file *file)
{
	return file && file->kind == &kind ? CONTAINER_OF(file, struct proxied_file, file) : NULL;
}

static struct proxied_file *find_by_host(const struct proxied_io *io, struct file_id id)
{
	struct proxied_file *file;
	HASH_FIND(hh, io->by_host, &id, sizeof(id), file);
	return file;
}

void proxied_io_drop_idle_files(struct proxied_io *io, size_t keep)
{
	struct proxied_file *file, *next;
	HASH_ITER(hh, io->by_host, file, next)
		if (io->idle_count > keep && is_idle(file))
			guest_file_remove(io->sandbox, &file->file);
}

void proxied_io_drop_caches(struct sandbox *sandbox)
{
	if (proxied_io_of(sandbox))
		proxied_io_drop_idle_files(proxied_io_of(sandbox), 0);
}

/* F_RDLCK succeeds when there are no writers, and F_WRLCK when there is nobody else at all. */
static int try_lease(int placeholder, int lease)
{
	AUTO_CLOSE int probe = reopen_fd(placeholder, O_RDONLY);
	return probe < 0 ? probe : or_errno(fcntl(probe, F_SETLEASE, lease));
}

bool proxied_io_has_writer(const struct sandbox *sandbox, struct file_id host)
{
	const struct proxied_file *file = find_by_host(proxied_io_of(sandbox), host);
	return file && file->writer >= 0 && try_lease(file->placeholder, F_RDLCK) == -EAGAIN;
}

static void finish_if_closed(struct proxied_file *file)
{
	if (is_idle(file) || file->transfers)
		return;
	if (try_lease(file->placeholder, F_WRLCK)) {
		if (file->writer >= 0 && file->reader >= 0 && try_lease(file->placeholder, F_RDLCK) == 0)
			stop_writing(file);
		return;
	}
	struct proxied_io *io = file->io;
	stop_writing(file);
	bool worth_keeping =
		file->is_filled && fstat(file->reader, &file->when_idle) == 0 && file->when_idle.st_nlink;
	close_fd(&file->reader);
	io->idle_count++;
	stop_closing(file);
	handles_free(file);
	if (!worth_keeping)
		guest_file_remove(io->sandbox, &file->file);
}

void proxied_io_tidy(struct sandbox *sandbox)
{
	struct proxied_io *io = proxied_io_of(sandbox);
	struct proxied_file *file, *next;
	DL_FOREACH_SAFE(io->closing, file, next) {
		/* Once the closer has been heard from, its close is over. Others get until a deadline. */
		if (file->closing_until_ms <= sandbox->vfs.now_ms || file->closer == current_request.caller)
			stop_closing(file);
		finish_if_closed(file);
	}
	if (io->idle_count > MAX_IDLE_FILES)
		proxied_io_drop_idle_files(io, MAX_IDLE_FILES / 2);
}

static void on_closing_tick(struct timer *timer)
{
	struct proxied_io *io = CONTAINER_OF(timer, struct proxied_io, closing_tick);
	current_request.caller = 0;
	vfs_tidy(&io->sandbox->vfs);
	proxied_io_tidy(io->sandbox);
	if (io->closing)
		timer_arm(io->sandbox->reactor, timer, CLOSING_TICK_MS);
}

void proxied_file_note_close(struct proxied_file *file, pid_t closer)
{
	struct proxied_io *io = file->io;
	if (!file->closing_until_ms)
		DL_APPEND(io->closing, file);
	file->closing_until_ms = monotonic_ms() + CLOSING_MS;
	file->closer = closer;
	timer_arm(io->sandbox->reactor, &io->closing_tick, CLOSING_TICK_MS);
}

/* Only for writers, whose close others may be waiting to see. The sweep gets to the rest. */
void proxied_io_note_closes(struct sandbox *sandbox)
{
	struct proxied_file *file, *next;
	if (proxied_io_of(sandbox))
		HASH_ITER(hh, proxied_io_of(sandbox)->by_host, file, next)
			if (file->writer >= 0)
				finish_if_closed(file);
}

/* By a swap of descriptors, a guest can write to its placeholder itself. */
static bool holds_uncharged_memory(const struct proxied_file *file, uint64_t *total)
{
	struct stat st;
	if (file->writer >= 0 && fstat(file->placeholder, &st) == 0)
		*total += MAX((uint64_t)st.st_blocks * 512, file->held_bytes + page_bytes()) -
			  (file->held_bytes + page_bytes());
	return *total > UNCHARGED_SLACK;
}

static void on_sweep_tick(struct timer *timer)
{
	struct proxied_io *io = CONTAINER_OF(timer, struct proxied_io, sweep_tick);
	struct proxied_file *file, *next;
	uint64_t uncharged = 0;
	HASH_ITER(hh, io->by_host, file, next) {
		if (holds_uncharged_memory(file, &uncharged))
			THE_HOOK(out_of_memory, io->sandbox);
		finish_if_closed(file);
	}
	size_t busy = HASH_COUNT(io->by_host) - io->idle_count;
	if (busy)
		timer_arm(io->sandbox->reactor, timer, SWEEP_MS + busy * SWEEP_MS_PER_1000_FILES / 1000);
}

void proxied_io_note_truncation(struct sandbox *sandbox)
{
	struct proxied_file *file, *next;
	if (proxied_io_of(sandbox))
		HASH_ITER(hh, proxied_io_of(sandbox)->by_host, file, next)
			if (!is_idle(file))
				contents_refresh(file, 0, 0);
}

static bool has_changed_since_idle(const struct proxied_file *file, int fd)
{
	struct stat st;
	return fstat(fd, &st) || st.st_size != file->when_idle.st_size || !st.st_size ||
	       !time_equal(st.st_ctim, file->when_idle.st_ctim);
}

static int add_file(struct proxied_io *io, const struct vfs_node *node, struct file_id host,
		    struct proxied_file **added)
{
	AUTO_CLOSE int placeholder = placeholder_create(node, 0);
	struct stat st;
	int err = placeholder < 0 ? placeholder : or_errno(fstat(placeholder, &st));
	if (err)
		return err == -EMFILE ? -ENFILE : err;
	struct proxied_file *file = NEW(struct proxied_file);
	*file = (struct proxied_file){{.id = file_id_of(&st), .kind = &kind}, io, host, -1, -1,
				      .placeholder = take_fd(&placeholder)};
	HASH_ADD(hh, io->by_host, host, sizeof(host), file);
	io->idle_count++;
	err = guest_file_add(io->sandbox, &file->file);
	if (err)
		release(&file->file);
	else
		*added = file;
	return err;
}

/* One host description serves all readers, and one all writers, so it keeps no flags of its own. */
static int adopt_host_fd(struct proxied_file *file, int fd, int flags)
{
	bool was_idle = is_idle(file);
	int err = flags & (O_APPEND | O_DIRECT | O_NONBLOCK) ? or_errno(fcntl(fd, F_SETFL, 0)) : 0;
	if (!err && (flags & O_ACCMODE) != O_WRONLY && file->reader < 0)
		err = or_errno(file->reader = fcntl(fd, F_DUPFD_CLOEXEC, 0));
	if (err >= 0 && (flags & O_ACCMODE) != O_RDONLY && file->writer < 0)
		err = or_errno(file->writer = fcntl(fd, F_DUPFD_CLOEXEC, 0));
	file->io->idle_count -= was_idle && !is_idle(file);
	return MIN(err, 0);
}

int proxied_io_open(struct sandbox *sandbox, struct vfs_node *node, struct vfs_opened opened, int flags)
{
	AUTO_CLOSE int host_fd = opened.fd;
	struct proxied_io *io = proxied_io_of(sandbox);
	struct proxied_file *file = find_by_host(io, opened.id);
	if (file && is_idle(file) && has_changed_since_idle(file, host_fd))
		guest_file_remove(sandbox, &TAKE(file)->file);
	int err = file ? 0 : add_file(io, node, opened.id, &file);
	if (err)
		return err;
	guest_file_set_node(&file->file, node);
	CALL_HOOKS(record_changed, sandbox, &file->file);
	timer_arm(sandbox->reactor, &io->sweep_tick, SWEEP_MS);
	file->was_writable |= (flags & O_ACCMODE) != O_RDONLY;
	err = adopt_host_fd(file, host_fd, flags) ?: contents_refresh(file, 0, 0);
	AUTO_CLOSE int fd =
		err ?: reopen_fd(file->placeholder, flags & (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC));
	err = fd < 0 ? fd : lseek(fd, (off_t)++io->last_handle, SEEK_SET) < 0 ? -EIO : 0;
	return err ?: take_fd(&fd);
}

int proxied_io_open_to_map(struct sandbox *sandbox, struct vfs_node *node, struct vfs_opened opened)
{
	AUTO_CLOSE int fd = proxied_io_open(sandbox, node, opened, O_RDONLY);
	return fd < 0 ? fd : contents_fill(find_by_host(proxied_io_of(sandbox), opened.id), false) ?: take_fd(&fd);
}

struct guest_file *proxied_io_find_read_file(struct sandbox *sandbox, struct file_id host)
{
	struct proxied_file *file = find_by_host(proxied_io_of(sandbox), host);
	if (file)
		finish_if_closed(file);
	file = find_by_host(proxied_io_of(sandbox), host);
	return file && file->reader >= 0 && file->writer < 0 ? &file->file : NULL;
}

int proxied_io_exchange_file(struct guest_file *record, struct vfs_node *node, struct vfs_opened opened)
{
	AUTO_CLOSE int fd = opened.fd;
	struct proxied_file *file = proxied_file_of(record);
	struct proxied_io *io = file->io;
	/* A transfer that is under way has the number. */
	if (dup2(fd, file->reader) < 0 || fcntl(file->reader, F_SETFD, FD_CLOEXEC))
		return or_errno(-1);
	struct proxied_file *earlier = find_by_host(io, opened.id);
	if (earlier && is_idle(earlier))
		guest_file_remove(io->sandbox, &earlier->file);
	HASH_DEL(io->by_host, file);
	file->host = opened.id;
	HASH_ADD(hh, io->by_host, host, sizeof(file->host), file);
	guest_file_set_node(record, node);
	CALL_HOOKS(record_changed, io->sandbox, record);
	return contents_refresh(file, 0, 0);
}

int proxied_io_open_locks(struct sandbox *sandbox, struct vfs_opened opened)
{
	const struct proxied_file *file = find_by_host(proxied_io_of(sandbox), opened.id);
	close(opened.fd);
	return file ? reopen_fd(file->placeholder, O_RDONLY) : -ENOENT;
}

bool proxied_io_applies(const struct sandbox *sandbox, const struct vfs_node *node)
{
	return proxied_io_of(sandbox) && vfs_type(node) == S_IFREG &&
	       (node->mount->host || node->mount->store);
}

int proxied_io_start(struct sandbox *sandbox)
{
	sandbox->relays_files = true;
	AUTO_CLOSE int trial = or_errno(memfd_create("trial", MFD_CLOEXEC));
	int err = trial < 0 ? trial : try_lease(trial, F_WRLCK);
	if (err)
		return report_errno(err, "--io proxied needs file leases (fs.leases-enable)");
	sandbox->replaced_calls = replaced_calls_for(sandbox->is_strict, true);
	STATE_SLOT(sandbox, proxied_part) = NEW(struct proxied_io);
	*proxied_io_of(sandbox) = (struct proxied_io){
		.sandbox = sandbox, .closing_tick.fire = on_closing_tick, .sweep_tick.fire = on_sweep_tick};
	return 0;
}

int proxied_io_finish(struct sandbox *sandbox)
{
	struct proxied_io *io = proxied_io_of(sandbox);
	if (!io)
		return 0;
	while (io->by_host)
		guest_file_remove(sandbox, &io->by_host->file);
	int err = io->write_back_error;
	return err ? report_errno(err, "changes to a mapped file were lost") : 0;
}

void proxied_io_write_back_node(struct sandbox *sandbox, const struct vfs_node *node)
{
	struct proxied_io *io = proxied_io_of(sandbox);
	for (struct proxied_file *file = io ? io->by_host : NULL; file; file = file->hh.next)
		if (file->may_be_newer && file->writer >= 0 && file->file.node &&
		    same_file(file_id_of(file->file.node->attr), file_id_of(node->attr)))
			io->write_back_error =
				io->write_back_error ?: contents_write_back(file, 0, INT64_MAX);
}

int proxied_io_write_back(struct sandbox *sandbox)
{
	proxied_io_note_closes(sandbox);
	int err = 0;
	for (struct proxied_file *file = proxied_io_of(sandbox) ? proxied_io_of(sandbox)->by_host : NULL;
	     file && !err; file = file->hh.next)
		err = file->writer >= 0 ? contents_write_back(file, 0, INT64_MAX) : 0;
	return err ? report_errno(err, "writing back a mapped file") : 0;
}

void proxied_io_destroy(struct sandbox *sandbox)
{
	if (!proxied_io_of(sandbox))
		return;
	timer_disarm(sandbox->reactor, &proxied_io_of(sandbox)->closing_tick);
	timer_disarm(sandbox->reactor, &proxied_io_of(sandbox)->sweep_tick);
	free(proxied_io_of(sandbox)->large_chunk);
	free(TAKE(STATE_SLOT(sandbox, proxied_part)));
}
