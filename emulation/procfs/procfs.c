/* The top of /proc. */
#include "emulation/procfs/procfs.h"

#include <linux/magic.h>

#include "emulation/procfs/files.h"
#include "emulation/procfs/net_folder.h"
#include "vfs/core/node.h"

static int enumerate_processes(const struct proc_location *folder, struct numbers *numbers)
{
	processes_prune(folder->sandbox);
	FOR_EACH_PROCESS(process, folder->sandbox)
		APPEND(numbers->items, numbers->count) = pid_as_shown(folder->sandbox, process->pid);
	return 0;
}

/* As on Linux, a thread has a folder here too, though it is not listed. */
static int select_process(struct proc_location *location)
{
	const pid_t id = pid_on_host(location->sandbox, location->number);
	const struct task *task = task_find(location->sandbox, id);
	location->tid = id;
	location->pid = task ? task->process->pid : id;
	return id ? 0 : -ENOENT;
}

static pid_t procfs_process_of(const struct vfs_node *node)
{
	const struct proc_location *location = tree_place_of(node);
	return location && location->entry->select == select_process ? location->pid : 0;
}

static int write_self(const struct proc_location *location, struct buffer *out)
{
	if (!location->caller)
		return -ENOENT;
	buffer_printf(out, "%d", location->caller->process->pid);
	return 0;
}

static int write_thread_self(const struct proc_location *location, struct buffer *out)
{
	int err = write_self(location, out);
	if (!err)
		buffer_printf(out, "/task/%d", location->caller->tid);
	return err;
}

static const struct entry top_entries[] = {
	FIXED("cmdline", "\n"),
	MADE("cpuinfo", write_cpuinfo),
	FIXED("diskstats", ""),
	FIXED("filesystems", "nodev\tsysfs\nnodev\ttmpfs\nnodev\tproc\nnodev\tdevpts\nnodev\toverlay\n"
			     "nodev\thostfs\n"),
	MADE("loadavg", write_loadavg),
	MADE("locks", write_locks),
	MADE("meminfo", write_meminfo),
	FIXED("modules", ""),
	LINK("mounts", "self/mounts"),
	LINK("net", "self/net"),
	FIXED("partitions", "major minor  #blocks  name\n\n"),
	{.name = "self", .mode = S_IFLNK | 0777, .write = write_self},
	MADE("stat", write_machine_stat),
	FIXED("swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"),
	FOLDER("sys", setting_entries),
	FOLDER("sysvipc", sysvipc_entries),
	{.name = "thread-self", .mode = S_IFLNK | 0777, .write = write_thread_self},
	MADE("uptime", write_uptime),
	MADE("version", write_version),
	FIXED("vmstat", "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\n"),
	{.name = "",
	 .mode = S_IFDIR | 0555,
	 .children = process_entries,
	 .enumerate = enumerate_processes,
	 .select = select_process},
	{0},
};

struct vfs_mount *procfs_mount(struct sandbox *sandbox)
{
	static const struct entry top = FOLDER("/proc", top_entries);
	return STATE_SLOT(sandbox, procfs_part) = tree_mount(sandbox, &top, "proc", PROC_SUPER_MAGIC);
}

// NOLINTNEXTLINE(misc-no-recursion): /proc is five folders deep at most.
static void detach_tree(struct vfs_node *node)
{
	while (node->children)
		detach_tree(node->children);
	node_detach(node);
}

static void procfs_forget_process(const struct process *process)
{
	const struct sandbox *sandbox = process->sandbox;
	struct vfs_node *folder =
		procfs_of(sandbox) ? node_child(procfs_of(sandbox)->root, decimal(process->pid).text) : NULL;
	if (folder && !folder->leads_to_mount)
		detach_tree(folder);
}

struct part procfs_part = {
	.hooks.process_forgotten = procfs_forget_process,
	.hooks.folder_process = procfs_process_of,
};
