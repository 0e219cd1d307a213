/* The folder of a process or thread: its table, its links and its descriptors. */
#include <elf.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/exec/exec.h"
#include "emulation/procfs/files.h"

static int follow_exe(const struct proc_location *location, struct vfs_node **target)
{
	*target = location->process->program;
	return *target ? 0 : -ENOENT;
}

static int follow_cwd(const struct proc_location *location, struct vfs_node **target)
{
	*target = location->task ? location->task->fs->cwd : NULL;
	return *target ? 0 : -ENOENT;
}

static int follow_root(const struct proc_location *location, struct vfs_node **target)
{
	*target = location->task ? location->task->fs->root : NULL;
	return *target ? 0 : -ENOENT;
}

static int write_target_path(const struct proc_location *location, struct buffer *out)
{
	struct vfs_node *target;
	int err = location->entry->follow(location, &target);
	if (err)
		return err;
	vfs_path(target, out);
	if (target->parent && (target->detached || target->removed))
		buffer_add_text(out, " (deleted)");
	return 0;
}

/* A process that runs no program of the guest's yet may still hold what the supervisor gave it. */
static int copy_from_program(const struct proc_location *location, struct buffer *out)
{
	return location->process->program ? read_host_twin(location, out) : 0;
}

static int write_cmdline(const struct proc_location *location, struct buffer *out)
{
	const struct process *process = location->process;
	if (location->task && !process->program)
		buffer_add(out, "init", sizeof("init"));
	AUTO_BUFFER struct buffer host = {0};
	int err = copy_from_program(location, &host);
	size_t replaced = 0;
	if (process->script_arguments.length && host.length) {
		buffer_add(out, process->script_arguments.data, process->script_arguments.length);
		replaced = MIN(process->replaced_length, host.length);
	}
	buffer_add(out, buffer_text(&host) + replaced, host.length - replaced);
	return err;
}

static int write_auxv(const struct proc_location *location, struct buffer *out)
{
	if (location->task && location->process->program && exec_read_auxiliary(location->task, out) == 0)
		return 0;
	/* The loader is still at work. */
	int err = copy_from_program(location, out);
	Elf64_auxv_t *items = (Elf64_auxv_t *)out->data;
	for (size_t i = 0; !err && location->task && i < out->length / sizeof(*items); i++) {
		const struct credentials *ids = location->task->credentials;
		const uint32_t values[] = {ids->uid.real, ids->uid.effective, ids->gid.real,
					   ids->gid.effective};
		if (items[i].a_type >= AT_UID && items[i].a_type <= AT_EGID)
			items[i].a_un.a_val = values[items[i].a_type - AT_UID];
	}
	return err;
}

static int open_memory(const struct proc_location *location, int flags)
{
	return location->task ? THE_HOOK(open_memory, location->task, flags) : -ESRCH;
}

static int add_number(const struct dirent64 *entry, void *context)
{
	struct numbers *numbers = context;
	uint64_t number;
	if (parse_decimal(entry->d_name, INT_MAX, &number))
		APPEND(numbers->items, numbers->count) = (int)number;
	return 0;
}

static int enumerate_descriptors(const struct proc_location *folder, struct numbers *numbers)
{
	if (!folder->task)
		return 0;
	int fd = task_fd_folder(folder->task);
	int err = fd < 0 ? fd : visit_folder(fd, add_number, numbers);
	struct descriptor descriptor;
	for (size_t i = numbers->count; i--;) {
		int number = numbers->items[i];
		bool may_be_ours = ASK_HOOKS(fd_is_hidden, folder->task, number, NULL);
		if (may_be_ours && descriptor_find(folder->task, number, &descriptor))
			numbers->items[i] = numbers->items[--numbers->count];
	}
	return err;
}

static int missing_if_closed(int err)
{
	return err == -EBADF ? -ENOENT : err;
}

static int select_descriptor(struct proc_location *location)
{
	struct descriptor descriptor;
	return location->task
		       ? missing_if_closed(descriptor_find(location->task, location->number, &descriptor))
		       : -ENOENT;
}

static int follow_descriptor(const struct proc_location *location, struct vfs_node **target)
{
	return location->task ? missing_if_closed(descriptor_node(location->task, location->number, target))
			      : -ENOENT;
}

static int write_descriptor_link(const struct proc_location *location, struct buffer *out)
{
	return location->task ? missing_if_closed(descriptor_link_text(location->task, location->number, out))
			      : -ENOENT;
}

/* lsof reads the access mode from the link's permissions. */
static void show_access_mode(const struct proc_location *location, struct stat *st)
{
	int flags = location->task ? descriptor_flags(location->task, location->number) : -EBADF;
	st->st_size = 64;
	if (flags >= 0 && (flags & O_ACCMODE) != O_RDWR)
		st->st_mode = S_IFLNK | ((flags & O_ACCMODE) == O_RDONLY ? 0500 : 0300);
}

static int write_fdinfo(const struct proc_location *location, struct buffer *out)
{
	AUTO_BUFFER struct buffer host = {0};
	struct descriptor descriptor;
	int err = location->task ? descriptor_find(location->task, location->number, &descriptor) : -EBADF;
	int flags = err ?: read_host_twin(location, &host) ?: descriptor_flags(location->task, location->number);
	if (flags < 0)
		return missing_if_closed(flags);
	const struct vfs_node *node = descriptor.file ? descriptor.file->node : NULL;
	off_t offset;
	FOR_EACH_LINE(line, &host) {
		if (starts_with(line, "pos:") &&
		    ASK_HOOKS(fd_offset_instead, location->task, location->number, &offset))
			buffer_printf(out, "pos:\t%ld\n", offset);
		else if (starts_with(line, "flags:"))
			buffer_printf(out, "flags:\t0%o\n", flags);
		else if (starts_with(line, "mnt_id:"))
			buffer_printf(out, "mnt_id:\t%d\n", node ? node->mount->id : 0);
		else if (node && starts_with(line, "ino:"))
			buffer_printf(out, "ino:\t%lu\n", node->attr->st_ino);
		else if (starts_with(line, "lock:"))
			write_fdinfo_lock(&descriptor, line, out);
		else
			buffer_printf(out, "%s\n", line);
	}
	if (descriptor.file && descriptor.file->kind->describe)
		descriptor.file->kind->describe(descriptor.file, out);
	return 0;
}

static int enumerate_threads(const struct proc_location *folder, struct numbers *numbers)
{
	APPEND(numbers->items, numbers->count) = pid_as_shown(folder->sandbox, folder->pid);
	FOR_EACH_TASK(task, folder->sandbox)
		if (task->process == folder->process && task->tid != folder->pid)
			APPEND(numbers->items, numbers->count) = task->tid;
	return 0;
}

static int select_thread(struct proc_location *location)
{
	location->tid = pid_on_host(location->sandbox, location->number);
	return 0;
}

/* Programs that must be alone to fork count their threads this way. */
static void count_threads_as_links(const struct proc_location *location, struct stat *st)
{
	st->st_nlink = 2 + MAX(location->process->thread_count, 1);
}

static const struct entry descriptor_links[] = {
	{.name = "",
	 .mode = S_IFLNK | 0700,
	 .write = write_descriptor_link,
	 .enumerate = enumerate_descriptors,
	 .select = select_descriptor,
	 .follow = follow_descriptor,
	 .adjust_stat = show_access_mode},
	{0},
};

static const struct entry descriptor_infos[] = {
	{.name = "",
	 .mode = S_IFREG | 0444,
	 .write = write_fdinfo,
	 .enumerate = enumerate_descriptors,
	 .select = select_descriptor},
	{0},
};

static const struct entry threads[] = {
	{.name = "",
	 .mode = S_IFDIR | 0555,
	 .children = process_entries + 1,
	 .enumerate = enumerate_threads,
	 .select = select_thread},
	{0},
};

// clang-format off
#define MAGIC_LINK(called, finder) \
	{.name = (called), .mode = S_IFLNK | 0777, .write = write_target_path, .follow = (finder)}
#define PRIVATE(called, writer) {.name = (called), .mode = S_IFREG | 0400, .write = (writer)}
// clang-format on

const struct entry process_entries[] = {
	{.name = "task", .mode = S_IFDIR | 0555, .children = threads, .adjust_stat = count_threads_as_links},
	PRIVATE("auxv", write_auxv),
	FIXED("cgroup", "0::/\n"),
	COPIED("children"),
	MADE("cmdline", write_cmdline),
	{.name = "comm",
	 .mode = S_IFREG | 0644,
	 .write = write_comm,
	 .open_for_writing = open_comm_for_writing},
	MAGIC_LINK("cwd", follow_cwd),
	PRIVATE("environ", copy_from_program),
	MAGIC_LINK("exe", follow_exe),
	{.name = "fd", .mode = S_IFDIR | 0500, .children = descriptor_links},
	FOLDER("fdinfo", descriptor_infos),
	COPIED("io"),
	MADE("limits", write_limits),
	FIXED("loginuid", "4294967295"),
	MADE("maps", write_maps),
	{.name = "mem", .mode = S_IFREG | 0600, .open = open_memory},
	MADE("mountinfo", write_mountinfo),
	MADE("mounts", write_mounts),
	FOLDER("net", network_entries),
	COPIED("oom_score"),
	COPIED("oom_score_adj"),
	MAGIC_LINK("root", follow_root),
	COPIED("schedstat"),
	MADE("smaps", write_maps),
	COPIED("smaps_rollup"),
	MADE("stat", write_stat),
	COPIED("statm"),
	MADE("status", write_status),
	FIXED("wchan", "0"),
	{0},
};
