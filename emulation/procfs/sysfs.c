/* /sys: the sandbox's CPUs with their topology and caches, huge page settings, and the loopback. */
#include <linux/magic.h>

#include "emulation/procfs/files.h"
#include "emulation/procfs/procfs.h"

#define MAX_CACHES 8

static int last_cpu(const cpu_set_t *cpus)
{
	int cpu = CPU_SETSIZE - 1;
	while (cpu && !CPU_ISSET(cpu, cpus))
		cpu--;
	return cpu;
}

static void add_cpu_list(struct buffer *out, const cpu_set_t *cpus)
{
	const char *separator = "";
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, cpus))
			continue;
		buffer_printf(out, "%s%d", separator, cpu);
		separator = ",";
		int first = cpu;
		while (CPU_ISSET(cpu + 1, cpus))
			cpu++;
		if (cpu > first)
			buffer_printf(out, "-%d", cpu);
	}
	buffer_add_text(out, "\n");
}

static void add_cpu_mask(struct buffer *out, const cpu_set_t *cpus)
{
	for (int digit = last_cpu(cpus) / 4; digit >= 0; digit--) {
		unsigned bits = 0;
		for (int bit = 0; bit < 4; bit++)
			bits |= (unsigned)CPU_ISSET(4 * digit + bit, cpus) << bit;
		buffer_printf(out, "%x%s", bits, !digit ? "\n" : digit % 8 ? "" : ",");
	}
}

static int write_online(const struct proc_location *location, struct buffer *out)
{
	const cpu_set_t cpus = THE_HOOK(cpus, location->sandbox);
	add_cpu_list(out, &cpus);
	return 0;
}

/* CPUs keep the host's numbers, and programs size by this the arrays that they index with sched_getcpu(). */
static int write_possible(const struct proc_location *location, struct buffer *out)
{
	cpu_set_t cpus = THE_HOOK(cpus, location->sandbox);
	for (int cpu = last_cpu(&cpus); cpu >= 0; cpu--)
		CPU_SET(cpu, &cpus);
	add_cpu_list(out, &cpus);
	return 0;
}

/* The entry's text names the host's list, of which the sandbox's CPUs are kept. */
static int write_related_cpus(const struct proc_location *location, struct buffer *out)
{
	AUTO_BUFFER struct buffer list = {0};
	int err = read_host_sibling(location, location->entry->text, &list);
	if (err)
		return err;
	const cpu_set_t ours = THE_HOOK(cpus, location->sandbox);
	cpu_set_t related = {0};
	for (char *next = list.data; *next >= '0' && *next <= '9'; next += *next == ',') {
		unsigned long first = strtoul(next, &next, 10);
		unsigned long last = *next == '-' ? strtoul(next + 1, &next, 10) : first;
		for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, &related);
	}
	CPU_AND(&related, &related, &ours);
	(streq(location->entry->name, location->entry->text) ? add_cpu_list : add_cpu_mask)(out, &related);
	return 0;
}

static int enumerate_cpus(const struct proc_location *folder, struct numbers *numbers)
{
	const cpu_set_t cpus = THE_HOOK(cpus, folder->sandbox);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus))
			APPEND(numbers->items, numbers->count) = cpu;
	return 0;
}

static int select_cpu(struct proc_location *location)
{
	const cpu_set_t cpus = THE_HOOK(cpus, location->sandbox);
	return CPU_ISSET(location->number, &cpus) ? 0 : -ENOENT;
}

static int enumerate_caches(UNUSED const struct proc_location *folder, struct numbers *numbers)
{
	for (int index = 0; index < MAX_CACHES; index++)
		APPEND(numbers->items, numbers->count) = index;
	return 0;
}

static int select_cache(struct proc_location *location)
{
	return location->number < MAX_CACHES ? 0 : -ENOENT;
}

// clang-format off
#define RELATED(called, list) \
	{.name = (called), .mode = S_IFREG | 0444, .write = write_related_cpus, .text = (list), .needs_host_file = true}
// clang-format on
#define MASK_AND_LIST(mask, list) RELATED(mask, list), RELATED(list, list)

static const struct entry cache[] = {
	COPIED("coherency_line_size"),
	COPIED("id"),
	COPIED("level"),
	COPIED("number_of_sets"),
	COPIED("physical_line_partition"),
	MASK_AND_LIST("shared_cpu_map", "shared_cpu_list"),
	COPIED("size"),
	COPIED("type"),
	COPIED("ways_of_associativity"),
	{0},
};

static const struct entry topology[] = {
	MASK_AND_LIST("cluster_cpus", "cluster_cpus_list"),
	COPIED("cluster_id"),
	MASK_AND_LIST("core_cpus", "core_cpus_list"),
	COPIED("core_id"),
	MASK_AND_LIST("core_siblings", "core_siblings_list"),
	MASK_AND_LIST("package_cpus", "package_cpus_list"),
	COPIED("physical_package_id"),
	MASK_AND_LIST("thread_siblings", "thread_siblings_list"),
	{0},
};

static const struct entry one_cpu[] = {
	FOLDER("cache", ENTRIES({.name = "index",
				 .mode = S_IFDIR | 0555,
				 .children = cache,
				 .needs_host_file = true,
				 .enumerate = enumerate_caches,
				 .select = select_cache})),
	COPIED("cpu_capacity"),
	FIXED("online", "1\n"),
	FOLDER_IF_ON_HOST(
		"regs", ENTRIES(FOLDER("identification", ENTRIES(COPIED("midr_el1"), COPIED("revidr_el1"))))),
	FOLDER("topology", topology),
	{0},
};

static const struct entry all_cpus[] = {
	{.name = "cpu",
	 .mode = S_IFDIR | 0555,
	 .children = one_cpu,
	 .enumerate = enumerate_cpus,
	 .select = select_cpu},
	COPIED("kernel_max"),
	MADE("online", write_online),
	MADE("possible", write_possible),
	MADE("present", write_online),
	{0},
};

static const struct entry loopback[] = {
	FIXED("address", "00:00:00:00:00:00\n"),
	FIXED("flags", "0x9\n"),
	FIXED("ifindex", "1\n"),
	FIXED("mtu", "65536\n"),
	FIXED("operstate", "unknown\n"),
	FIXED("type", "772\n"),
	{0},
};

static const struct entry eth0[] = {
	FIXED("address", "02:00:c6:12:00:02\n"),
	FIXED("flags", "0x1003\n"),
	FIXED("ifindex", "2\n"),
	FIXED("mtu", "1500\n"),
	FIXED("operstate", "up\n"),
	FIXED("type", "1\n"),
	{0},
};

static const struct entry huge_pages[] = {COPIED("defrag"), COPIED("enabled"), COPIED("hpage_pmd_size"), {0}};

static const struct entry top_entries[] = {
	FOLDER("block", NULL),
	FOLDER("class", ENTRIES(FOLDER("net", ENTRIES(FOLDER("eth0", eth0), FOLDER("lo", loopback))))),
	FOLDER("devices", ENTRIES(FOLDER("system", ENTRIES(FOLDER("cpu", all_cpus))))),
	FOLDER("fs", ENTRIES(FOLDER("cgroup", NULL))),
	FOLDER("kernel", ENTRIES(FOLDER("mm", ENTRIES(FOLDER("transparent_hugepage", huge_pages))))),
	{0},
};

struct vfs_mount *sysfs_mount(struct sandbox *sandbox)
{
	static const struct entry top = FOLDER("/sys", top_entries);
	struct vfs_mount *mount = tree_mount(sandbox, &top, "sysfs", SYSFS_MAGIC);
	mount->read_only = true;
	return mount;
}
