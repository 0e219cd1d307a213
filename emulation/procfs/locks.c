/*
 * The locks that guests hold, in /proc/locks and in fdinfo. The host knows them, but under its own devices
 * and inode numbers, and beside those of strangers. A descriptor's fdinfo says which are the guest's.
 */
#include <stdio.h>
#include <sys/file.h>
#include <sys/sysmacros.h>

#include "emulation/core/fd/folders.h"
#include "emulation/procfs/files.h"

/* One line of the host's, in which `kind` is such as "POSIX  ADVISORY  WRITE". */
struct lock_line {
	char kind[40], file[48], range[48];
	int pid;
	bool waits;
};

/* How guests know a host file with locks. */
struct locked_file {
	char on_host[48];
	struct file_id shown;
	UT_hash_handle hh;
};

struct survey {
	struct task *task;
	struct locked_file *files;
	struct strings of_files,
		of_folders; /* as lock_text() gives them: the host's, and those to be shown */
};

static bool parse_lock(const char *line, struct lock_line *lock)
{
	const char *arrow = strstr(line, "-> "),
		   *kind = arrow ? arrow + strlen("-> ") : strpbrk(line, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
	const char *pid = kind ? strpbrk(kind, "-0123456789") : NULL;
	if (!pid || pid == kind)
		return false;
	char *rest;
	*lock = (struct lock_line){.pid = (int)strtol(pid, &rest, 10), .waits = arrow};
	snprintf(lock->kind, sizeof(lock->kind), "%.*s", (int)(pid - kind - 1), kind);
	return sscanf(rest, " %47s %47[^\n]", lock->file, lock->range) == 2;
}

static char *lock_text(const struct lock_line *lock)
{
	return xprintf("%s %d %s %s", lock->kind, lock->pid, lock->file, lock->range);
}

static char *shown_text(struct lock_line lock, struct file_id id)
{
	snprintf(lock.file, sizeof(lock.file), "%02x:%02x:%lu", major(id.device), minor(id.device), id.inode);
	return lock_text(&lock);
}

static struct file_id shown_id(const struct descriptor *descriptor)
{
	const struct vfs_node *node = descriptor->file ? descriptor->file->node : NULL;
	return file_id_of(node ? node->attr : &descriptor->host);
}

/* The host's lock on a placeholder only says that it is in use. NULL if the guest has taken none. */
static char *folder_lock_text(const struct open_folder *folder)
{
	struct lock_line lock = {.pid = folder->locker, .range = "0 EOF"};
	snprintf(lock.kind, sizeof(lock.kind), "FLOCK  ADVISORY  %s",
		 folder->lock == LOCK_EX ? "WRITE" : "READ");
	return folder->lock ? shown_text(lock, file_id_of(folder->file.node->attr)) : NULL;
}

void write_fdinfo_lock(const struct descriptor *descriptor, const char *line, struct buffer *out)
{
	struct lock_line lock;
	if (!parse_lock(line, &lock))
		return;
	const struct open_folder *folder = folder_of(descriptor);
	AUTO_FREE char *text = folder && starts_with(lock.kind, "FLOCK")
				       ? folder_lock_text(folder)
				       : shown_text(lock, shown_id(descriptor));
	if (text)
		buffer_printf(out, "lock:\t%lu: %s\n", number_after(line, "lock:", 10, 1), text);
}

static void note_lock(struct survey *survey, const struct descriptor *descriptor,
		      const struct lock_line *lock)
{
	const struct open_folder *folder = folder_of(descriptor);
	if (folder && starts_with(lock->kind, "FLOCK")) {
		/* After the placeholder's name, so that only copies of one description count as one. */
		AUTO_FREE char *text = folder_lock_text(folder);
		if (text)
			strings_add_owned(&survey->of_folders, xprintf("%u/%s", folder->number, text));
		return;
	}
	strings_add_owned(&survey->of_files, lock_text(lock));
	struct locked_file *file;
	HASH_FIND_STR(survey->files, lock->file, file);
	if (file)
		return;
	file = NEW(struct locked_file);
	memcpy(file->on_host, lock->file, sizeof(file->on_host));
	file->shown = shown_id(descriptor);
	HASH_ADD_STR(survey->files, on_host, file);
}

static int survey_descriptor(const struct dirent64 *entry, void *context)
{
	struct survey *survey = context;
	AUTO_BUFFER struct buffer info = {0};
	struct descriptor descriptor;
	struct lock_line lock;
	uint64_t fd;
	if (!parse_decimal(entry->d_name, INT_MAX, &fd) ||
	    read_file_at(AT_FDCWD, short_printf("/proc/%d/fdinfo/%lu", survey->task->tid, fd).text, &info,
			 TREE_MAX_FILE_BYTES) ||
	    !strstr(buffer_text(&info), "lock:") || descriptor_find(survey->task, (int)fd, &descriptor))
		return 0;
	FOR_EACH_LINE(line, &info)
		if (starts_with(line, "lock:") && parse_lock(line, &lock))
			note_lock(survey, &descriptor, &lock);
	return 0;
}

static void survey_guests(const struct sandbox *sandbox, struct survey *survey)
{
	FOR_EACH_PROCESS(process, sandbox) {
		survey->task = process_any_task(process);
		const int folder = survey->task ? task_fd_folder(survey->task) : -1;
		if (folder >= 0)
			visit_folder(folder, survey_descriptor, survey);
	}
	strings_sort(&survey->of_files);
	strings_sort(&survey->of_folders);
}

int write_locks(const struct proc_location *location, struct buffer *out)
{
	struct survey survey = {0};
	AUTO_BUFFER struct buffer host = {0};
	survey_guests(location->sandbox, &survey);
	const int err = survey.files ? read_host_twin(location, &host) : 0;
	unsigned number = 0;
	bool holder_is_shown = false;
	FOR_EACH_LINE(line, &host) {
		struct lock_line lock;
		struct locked_file *file = NULL;
		if (!parse_lock(line, &lock))
			continue;
		HASH_FIND_STR(survey.files, lock.file, file);
		AUTO_FREE char *text = lock_text(&lock);
		if (!lock.waits)
			holder_is_shown = sorted_strings_contain(&survey.of_files, text);
		if (!file || !holder_is_shown ||
		    (lock.waits && lock.pid > 0 && !task_find(location->sandbox, lock.pid)))
			continue;
		AUTO_FREE char *shown = shown_text(lock, file->shown);
		number += !lock.waits;
		buffer_printf(out, "%u: %s%s\n", number, lock.waits ? "-> " : "", shown);
	}
	char **folders = survey.of_folders.items;
	for (size_t i = 0; i < survey.of_folders.count; i++)
		if (!i || !streq(folders[i], folders[i - 1]))
			buffer_printf(out, "%u: %s\n", ++number, strchr(folders[i], '/') + 1);
	HASH_FREE_ALL(survey.files, free);
	strings_free(&survey.of_files);
	strings_free(&survey.of_folders);
	return err;
}
