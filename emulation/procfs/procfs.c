/* The top of /proc, and /proc/sys. */
#include "emulation/procfs/procfs.h"

#include <linux/magic.h>
#include <sys/random.h>

#include "emulation/procfs/files.h"
#include "vfs/core/node.h"

static int enumerate_processes(const struct proc_location *folder, struct numbers *numbers)
{
	processes_prune(folder->sandbox);
	FOR_EACH_PROCESS(process, folder->sandbox)
		APPEND(numbers->items, numbers->count) = process->pid;
	return 0;
}

/* As on Linux, a thread has a folder here too, though it is not listed. */
static int select_process(struct proc_location *location)
{
	const struct task *task = task_find(location->sandbox, location->number);
	location->tid = location->number;
	location->pid = task ? task->process->pid : location->number;
	return location->number ? 0 : -ENOENT;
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

static void add_uuid(struct buffer *out, uint8_t bytes[16])
{
	bytes[6] = (bytes[6] & 0x0f) | 0x40;
	bytes[8] = (bytes[8] & 0x3f) | 0x80;
	for (int i = 0; i < 16; i++)
		buffer_printf(out, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", bytes[i]);
	buffer_add_text(out, "\n");
}

static int write_uuid(UNUSED const struct proc_location *location, struct buffer *out)
{
	uint8_t bytes[16];
	if (getrandom(bytes, sizeof(bytes), 0) < 0)
		return or_errno(-1);
	add_uuid(out, bytes);
	return 0;
}

/* The host's would tell two sandboxes that they share a machine. */
static int write_boot_id(const struct proc_location *location, struct buffer *out)
{
	const struct timespec started = location->sandbox->started;
	unsigned short seed[3] = {started.tv_nsec, started.tv_nsec >> 16, started.tv_sec};
	uint8_t bytes[16];
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = nrand48(seed) >> 16;
	add_uuid(out, bytes);
	return 0;
}

static const struct entry kernel_settings[] = {
	COPIED("cap_last_cap"),
	FIXED("core_pattern", "core\n"),
	FIXED("domainname", "(none)\n"),
	FIXED("hostname", SANDBOX_HOST_NAME "\n"),
	COPIED("msgmax"),
	COPIED("msgmnb"),
	COPIED("msgmni"),
	COPIED("ngroups_max"),
	COPIED("osrelease"),
	COPIED("ostype"),
	COPIED("overflowgid"),
	COPIED("overflowuid"),
	COPIED("pid_max"),
	FOLDER("random",
	       ENTRIES(MADE("boot_id", write_boot_id), COPIED("entropy_avail"), MADE("uuid", write_uuid))),
	COPIED("randomize_va_space"),
	COPIED("sem"),
	COPIED("shmall"),
	COPIED("shmmax"),
	COPIED("shmmni"),
	COPIED("threads-max"),
	COPIED("version"),
	{0},
};

static const struct entry file_settings[] = {
	COPIED("file-max"),
	FOLDER("inotify", ENTRIES(COPIED("max_queued_events"), COPIED("max_user_instances"),
				  COPIED("max_user_watches"))),
	FOLDER("mqueue", ENTRIES(COPIED("msg_max"), COPIED("msgsize_max"), COPIED("queues_max"))),
	COPIED("nr_open"),
	COPIED("pipe-max-size"),
	{0},
};

static const struct entry settings[] = {
	FOLDER("fs", file_settings),
	FOLDER("kernel", kernel_settings),
	FOLDER("net", ENTRIES(FOLDER("core", ENTRIES(COPIED("somaxconn"))))),
	FOLDER("vm", ENTRIES(COPIED("max_map_count"), COPIED("mmap_min_addr"), COPIED("overcommit_memory"),
			     COPIED("overcommit_ratio"), COPIED("swappiness"))),
	{0},
};

static const struct entry top_entries[] = {
	FIXED("cmdline", "\n"),
	MADE("cpuinfo", write_cpuinfo),
	FIXED("diskstats", ""),
	FIXED("filesystems", "nodev\tsysfs\nnodev\ttmpfs\nnodev\tproc\nnodev\tdevpts\nnodev\toverlay\n"
			     "nodev\thostfs\n"),
	MADE("loadavg", write_loadavg),
	MADE("meminfo", write_meminfo),
	FIXED("modules", ""),
	LINK("mounts", "self/mounts"),
	LINK("net", "self/net"),
	FIXED("partitions", "major minor  #blocks  name\n\n"),
	{.name = "self", .mode = S_IFLNK | 0777, .write = write_self},
	MADE("stat", write_machine_stat),
	FIXED("swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"),
	FOLDER("sys", settings),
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
