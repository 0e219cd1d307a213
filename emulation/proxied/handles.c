/* From a guest's descriptor to its offset. A handle is made at its first use, and forgotten by a scan. */
#include "base/message.h"
#include "emulation/host_task.h"
#include "emulation/proxied/file.h"

#define MIN_HANDLES_BEFORE_SCAN 4096

/* Even a swap that fools this gains nothing: a file has a writer only if the policy let it be opened so. */
static int take_info(const struct proxy *proxy, const struct fd_info *info, struct proxied_open *open)
{
	struct file_id id = {proxy->placeholder_device, info->inode};
	open->file = proxied_file_of(guest_file_find(proxy->sandbox, id));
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
	struct proxy *proxy = task->sandbox->proxy;
	struct fd_info info;
	*open = (struct proxied_open){0};
	if (!proxy || fd < 0)
		return 0;
	/* All placeholders are on one mount, so a descriptor that is in use needs no stat. */
	if (proxy->placeholder_mount && fd_info_is_kept(task, fd) && fd_info_read(task, fd, &info) == 0 &&
	    info.mount_id == proxy->placeholder_mount)
		return take_info(proxy, &info, open);
	struct stat st;
	int err = stat_descriptor(task, fd, &st);
	if (err || !proxied_file_of(guest_file_find(task->sandbox, file_id_of(&st))))
		return err == -ENOENT ? 0 : err;
	err = fd_info_read(task, fd, &info);
	if (err || info.inode != st.st_ino)
		return err;
	proxy->placeholder_device = st.st_dev;
	proxy->placeholder_mount = info.mount_id;
	return take_info(proxy, &info, open);
}

static struct handle *find_handle(const struct proxied_file *file, uint64_t number)
{
	struct handle *handle;
	HASH_FIND(hh, file->handles, &number, sizeof(number), handle);
	return handle;
}

struct scan {
	struct task *task;
	const struct proxied_file *file;
};

static int mark_handle(const struct dirent64 *entry, void *context)
{
	const struct scan *scan = context;
	struct proxied_open open;
	int err = proxied_open_find(scan->task, (int)strtol(entry->d_name, NULL, 10), &open);
	struct handle *handle =
		open.file && open.file == scan->file ? find_handle(open.file, open.handle) : NULL;
	if (handle)
		handle->missed_scans = 0;
	return err == -EBADF ? 0 : err;
}

static bool mark_handles(const struct proxied_file *file)
{
	FOR_EACH_PROCESS(process, file->proxy->sandbox) {
		struct scan scan = {process_any_task(process), file};
		int folder = scan.task ? task_fd_folder(scan.task) : -ESRCH;
		int err = folder < 0 ? folder : visit_folder(folder, mark_handle, &scan);
		if (err && !means_task_is_leaving(err))
			return false;
	}
	return true;
}

static void forget_closed_handles(struct proxied_file *file)
{
	struct handle *handle, *next;
	HASH_ITER(hh, file->handles, handle, next)
		handle->missed_scans++;
	const bool saw_all = mark_handles(file);
	size_t seen = 0;
	HASH_ITER(hh, file->handles, handle, next) {
		handle->missed_scans *= saw_all;
		seen += !handle->missed_scans;
		if (handle->missed_scans >= 2) {
			HASH_DEL(file->handles, handle);
			free(handle);
		}
	}
	file->handle_threshold = HASH_COUNT(file->handles) + seen;
}

off_t *offset_of(const struct proxied_open *open)
{
	struct proxied_file *file = open->file;
	struct handle *handle = find_handle(file, open->handle);
	if (handle)
		return &handle->offset;
	if (HASH_COUNT(file->handles) > file->handle_threshold + MIN_HANDLES_BEFORE_SCAN)
		forget_closed_handles(file);
	handle = NEW(struct handle);
	handle->number = open->handle;
	HASH_ADD(hh, file->handles, number, sizeof(handle->number), handle);
	return &handle->offset;
}

bool proxy_find_offset(struct task *task, int fd, off_t *offset)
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
