/* From a guest's descriptor to its offset. A handle is made at its first use, and forgotten by a scan. */
#include "emulation/proxied/file.h"

#define MIN_HANDLES_BEFORE_SCAN 4096

static uint64_t field_in(const char *info, const char *label, int base)
{
	const char *line = strstr(info, label);
	return line ? strtoull(line + strlen(label), NULL, base) : 0;
}

bool proxied_open_find(struct task *task, int fd, struct proxied_open *open)
{
	int folder = fd < 0 ? -1 : task_fd_folder(task);
	struct stat st;
	if (folder < 0 || fstatat(folder, decimal(fd).text, &st, 0))
		return false;
	open->file = proxied_file_of(guest_file_find(task->sandbox, file_id_of(&st)));
	if (!open->file)
		return false;
	char info[128];
	AUTO_CLOSE int info_fd = openat(folder, short_printf("../fdinfo/%d", fd).text, O_RDONLY | O_CLOEXEC);
	ssize_t length = info_fd < 0 ? -1 : read(info_fd, info, sizeof(info) - 1);
	info[MAX(length, 0)] = '\0';
	open->handle = field_in(info, "pos:", 10);
	open->flags = (int)field_in(info, "\nflags:", 8);
	/* Even a swap that fools this gains nothing: a file has a writer only if the policy let it be opened
	 * so. */
	return field_in(info, "\nino:", 10) == st.st_ino;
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
