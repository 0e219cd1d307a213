/* From a guest's descriptor to its offset. A handle is made at its first use, and forgotten by a scan. */
#include "base/message.h"
#include "emulation/proxied/file.h"

#define MIN_HANDLES_BEFORE_SCAN 4096

/* Even a swap that fools this gains nothing: a file has a writer only if the policy let it be opened so. */
static int take_info(const struct proxied_io *io, const struct fd_info *info, struct proxied_open *open)
{
	struct file_id id = {io->placeholder_device, info->inode};
	open->file = proxied_file_of(guest_file_find(io->sandbox, id));
	open->handle = info->position;
	open->flags = info->flags;
	return 0;
}

/* It needs no descriptor of ours, so pipes and sockets go on working when there is none to be had. */
static int stat_descriptor(struct task *task, int fd, struct stat *st)
{
	int folder = task_fd_folder(task);
	int err = or_errno(folder < 0 ? stat(short_printf("/proc/%d/fd/%d", task->tid, fd).text, st)
				      : fstatat(folder, decimal(fd).text, st, 0));
	/* Without stat, the guest could not even write a complaint. */
	if ((err == -EIO || err == -ENOMEM) && !task->sandbox->ended) {
		report_errno(err, "ended the sandbox: cannot tell which file a descriptor is");
		sandbox_end(task->sandbox, EXIT_TRAPBOX_ERROR);
	}
	return err;
}

int proxied_open_find(struct task *task, int fd, struct proxied_open *open)
{
	struct proxied_io *io = proxied_io_of(task->sandbox);
	struct fd_info info;
	*open = (struct proxied_open){0};
	if (!io || fd < 0)
		return 0;
	/* All placeholders are on one mount, so a descriptor that is in use needs no stat. */
	if (io->placeholder_mount && fd_info_is_kept(task, fd) && fd_info_read(task, fd, &info) == 0 &&
	    info.mount_id == io->placeholder_mount)
		return take_info(io, &info, open);
	struct stat st;
	int err = stat_descriptor(task, fd, &st);
	if (err || !proxied_file_of(guest_file_find(task->sandbox, file_id_of(&st))))
		return err == -ENOENT ? 0 : err;
	err = fd_info_read(task, fd, &info);
	if (err || info.inode != st.st_ino)
		return err;
	io->placeholder_device = st.st_dev;
	io->placeholder_mount = info.mount_id;
	return take_info(io, &info, open);
}

static struct handle *find_handle(const struct proxied_file *file, uint64_t number)
{
	struct handle *handle;
	HASH_FIND(hh, file->handles, &number, sizeof(number), handle);
	return handle;
}

int handles_mark(struct guest_file *record UNUSED, struct task *task, int fd)
{
	struct proxied_open open;
	int err = proxied_open_find(task, fd, &open);
	struct handle *handle = open.file ? find_handle(open.file, open.handle) : NULL;
	if (handle)
		collector_mark(task->sandbox, &handle->sighting);
	return err == -EBADF ? 0 : err;
}

static void forget_closed_handles(struct proxied_file *file)
{
	struct sandbox *sandbox = file->io->sandbox;
	collector_scan(sandbox, (struct scan_order){.max_cost = SIZE_MAX});
	size_t seen = 0;
	struct handle *handle, *next;
	HASH_ITER(hh, file->handles, handle, next) {
		if (!collector_is_closed(sandbox, &handle->sighting)) {
			seen += !handle->sighting.misses;
			continue;
		}
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): lost in uthash
		HASH_DEL(file->handles, handle);
		free(handle);
	}
	file->handle_threshold = HASH_COUNT(file->handles) + seen;
}

static struct handle *handle_of(const struct proxied_open *open)
{
	struct proxied_file *file = open->file;
	struct handle *handle = find_handle(file, open->handle);
	if (handle)
		return handle;
	if (HASH_COUNT(file->handles) > file->handle_threshold + MIN_HANDLES_BEFORE_SCAN)
		forget_closed_handles(file);
	handle = NEW(struct handle);
	handle->number = open->handle;
	HASH_ADD(hh, file->handles, number, sizeof(handle->number), handle);
	return handle;
}

off_t *offset_of(const struct proxied_open *open)
{
	return &handle_of(open)->offset;
}

void proxied_io_note_sent(struct task *task, int fd, struct guest_file *file)
{
	struct proxied_open open;
	if (proxied_file_of(file) && proxied_open_find(task, fd, &open) == 0 && open.file)
		collector_note_sent(task->sandbox, &handle_of(&open)->sighting, 1);
}

bool proxied_io_find_offset(struct task *task, int fd, off_t *offset)
{
	struct proxied_open open;
	if (proxied_open_find(task, fd, &open) || !open.file)
		return false;
	*offset = *offset_of(&open);
	return true;
}

void handles_free(struct proxied_file *file)
{
	HASH_FREE_ALL(file->handles, free);
}
