/* The files of /proc that describe the machine, which is the sandbox: it booted when the sandbox started. */
#include <sys/utsname.h>
#include <time.h>

#include "emulation/procfs/files.h"

#define MS_PER_TICK (1000 / TICKS_PER_SECOND)

int write_cpuinfo(const struct proc_location *location, struct buffer *out)
{
	AUTO_BUFFER struct buffer host = {0};
	int err = read_host_twin(location, &host);
	const cpu_set_t cpus = THE_HOOK(cpus, location->sandbox);
	for (const char *block = buffer_text(&host), *end; !err && *block; block = end) {
		end = strstr(block, "\n\n");
		end = end ? end + 2 : strchr(block, '\0');
		if (!starts_with(block, "processor") ||
		    CPU_ISSET(strtoul(block + strcspn(block, "0123456789"), NULL, 10), &cpus))
			buffer_add(out, block, end - block);
	}
	return err;
}

static void add_size(struct buffer *out, const char *title, uint64_t bytes)
{
	buffer_printf(out, "%-15s %8lu kB\n", short_printf("%s:", title).text, bytes / 1024);
}

int write_meminfo(const struct proc_location *location, struct buffer *out)
{
	static const char *const always_zero[] = {"Buffers",      "Cached",         "SwapCached", "Inactive",
						  "Active(file)", "Inactive(file)", "SwapTotal",  "SwapFree",
						  "Dirty",        "Writeback",      "Mapped",     "Slab",
						  "SReclaimable", "SUnreclaim"};
	const struct memory_view memory = THE_HOOK(memory, location->sandbox);
	add_size(out, "MemTotal", memory.total);
	add_size(out, "MemFree", memory.available);
	add_size(out, "MemAvailable", memory.available);
	for (size_t i = 0; i < ARRAY_SIZE(always_zero); i++)
		add_size(out, always_zero[i], 0);
	add_size(out, "Active", memory.private + memory.shared);
	add_size(out, "AnonPages", memory.private);
	add_size(out, "Shmem", memory.shared);
	add_size(out, "CommitLimit", memory.total);
	add_size(out, "Committed_AS", memory.private + memory.shared);
	add_size(out, "Hugepagesize", page_bytes() / sizeof(uint64_t) * page_bytes());
	return 0;
}

static uint64_t idle_ms(const struct sandbox *sandbox, struct cpu_time used, int cpu_count)
{
	uint64_t offered = sandbox_uptime_ms(sandbox) * cpu_count;
	return offered - MIN(offered, used.user_ms + used.system_ms);
}

int write_uptime(const struct proc_location *location, struct buffer *out)
{
	const cpu_set_t cpus = THE_HOOK(cpus, location->sandbox);
	uint64_t idle = idle_ms(location->sandbox, THE_HOOK(cpu_time, location->sandbox), CPU_COUNT(&cpus));
	buffer_printf(out, "%.2f %.2f\n", (double)sandbox_uptime_ms(location->sandbox) / 1000,
		      (double)idle / 1000);
	return 0;
}

static void add_cpu_line(struct buffer *out, const char *name, struct cpu_time used, uint64_t idle, int share)
{
	uint64_t unit = (uint64_t)share * MS_PER_TICK;
	buffer_printf(out, "%s %lu 0 %lu %lu 0 0 0 0 0 0\n", name, used.user_ms / unit, used.system_ms / unit,
		      idle / unit);
}

/* Which CPU did the work is not known, so each shows an equal share. */
int write_machine_stat(const struct proc_location *location, struct buffer *out)
{
	const cpu_set_t cpus = THE_HOOK(cpus, location->sandbox);
	const struct cpu_time used = THE_HOOK(cpu_time, location->sandbox);
	uint64_t idle = idle_ms(location->sandbox, used, CPU_COUNT(&cpus));
	add_cpu_line(out, "cpu ", used, idle, 1);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus))
			add_cpu_line(out, short_printf("cpu%d", cpu).text, used, idle, CPU_COUNT(&cpus));
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	CALL_HOOKS(time_to_guest, location->sandbox, &now);
	buffer_printf(
		out, "intr 0\nctxt 0\nbtime %lu\nprocesses %u\nprocs_running 1\nprocs_blocked 0\nsoftirq 0\n",
		(now.tv_sec * 1000 + now.tv_nsec / 1000000 - sandbox_uptime_ms(location->sandbox)) / 1000,
		HASH_COUNT(location->sandbox->processes));
	return 0;
}

/* No averages are kept: `make -l` would otherwise hold back for the load of strangers. */
int write_loadavg(const struct proc_location *location, struct buffer *out)
{
	pid_t newest = 0;
	FOR_EACH_TASK(task, location->sandbox)
		newest = task->tid;
	buffer_printf(out, "0.00 0.00 0.00 1/%u %d\n", HASH_COUNT(location->sandbox->tasks), newest);
	return 0;
}

int write_version(UNUSED const struct proc_location *location, struct buffer *out)
{
	struct utsname host;
	if (uname(&host))
		return or_errno(-1);
	buffer_printf(out, "Linux version %s (%s) %s\n", host.release, SANDBOX_HOST_NAME, host.version);
	return 0;
}
