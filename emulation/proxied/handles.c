/* From a guest's descriptor to its offset. A handle is made at its first use, and forgotten by a scan. */
#include "base/message.h"
#include "emulation/proxied/file.h"

#define MIN_HANDLES_BEFORE_SCAN 4096

/* Even a swap that fools this gains nothing: a file has a writer only if the policy let it be opened so. */
static bool take_info(const struct proxy *proxy, const struct fd_info *info, struct proxied_open *open)
{
	struct file_id id = {proxy->placeholder_device, info->inode};
	open->file = proxied_file_of(guest_file_find(proxy->sandbox, id));
	open->handle = info->position;
	open->flags = info->flags;
	return open->file;
}

/* If the host fails us here, the call would go to the empty placeholder and give wrong contents. */
static bool has_failed(const struct task *task, int err)
{
	if ((err == -EIO || err == -ENOMEM) && !task->sandbox->ended) {
		report_errno(err, "ended the sandbox: cannot tell which file a descriptor is");
		sandbox_end(task->sandbox, EXIT_TRAPBOX_ERROR);
	}
	return err;
}

bool proxied_open_find(struct task *task, int fd, struct proxied_open *open)
{
	struct proxy *proxy = task->sandbox->proxy;
	struct fd_info info;
	if (!proxy || fd < 0)
		return false;
	/* All placeholders are on one mount, so a descriptor that is in use needs no stat. */
	if (proxy->placeholder_mount && fd_info_is_kept(task, fd) && fd_info_read(task, fd, &info) == 0 &&
	    info.mount_id == proxy->placeholder_mount)
		return take_info(proxy, &info, open);
	int folder = task_fd_folder(task);
	struct stat st;
	if (folder < 0 || has_failed(task, or_errno(fstatat(folder, decimal(fd).text, &st, 0))) ||
	    !proxied_file_of(guest_file_find(task->sandbox, file_id_of(&st))) ||
	    has_failed(task, fd_info_read(task, fd, &info)) || info.inode != st.st_ino)
		return false;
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
	bool is_ours = proxied_open_find(scan->task, (int)strtol(entry->d_name, NULL, 10), &open) &&
		       open.file == scan->file;
	struct handle *handle = is_ours ? find_handle(open.file, open.handle) : NULL;
	if (handle)
		handle->missed_scans = 0;
	return 0;
}

static void forget_closed_handles(struct proxied_file *file)
{
	struct handle *handle, *next;
	HASH_ITER(hh, file->handles, handle, next)
		handle->missed_scans++;
	FOR_EACH_PROCESS(process, file->proxy->sandbox) {
		struct scan scan = {process_any_task(process), file};
		if (scan.task && task_fd_folder(scan.task) >= 0)
			visit_folder(scan.task->fd_folder, mark_handle, &scan);
	}
	size_t seen = 0;
	HASH_ITER(hh, file->handles, handle, next) {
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
	if (!proxied_open_find(task, fd, &open))
		return false;
	*offset = *offset_of(&open);
	return true;
}

void handles_free(struct proxied_file *file)
{
	HASH_FREE_ALL(file->handles, free);
}
