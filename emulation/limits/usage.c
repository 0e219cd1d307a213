#include "emulation/limits/usage.h"

#include <sys/sysinfo.h>
#include <time.h>

cpu_set_t sandbox_cpus(UNUSED const struct sandbox *sandbox)
{
	cpu_set_t cpus = {0};
	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		CPU_SET(0, &cpus);
	return cpus;
}

struct cpu_time sandbox_cpu_time(const struct sandbox *sandbox)
{
	struct cpu_time total = {0};
	FOR_EACH_PROCESS(process, sandbox) {
		clockid_t clock;
		struct timespec used;
		if (process->thread_count && !clock_getcpuclockid(process->pid, &clock) &&
		    !clock_gettime(clock, &used))
			total.user_ms += used.tv_sec * 1000 + used.tv_nsec / 1000000;
	}
	return total;
}

struct memory_view sandbox_memory(UNUSED struct sandbox *sandbox)
{
	struct sysinfo host = {0};
	sysinfo(&host);
	return (struct memory_view){.total = host.totalram * host.mem_unit,
				    .available = host.freeram * host.mem_unit};
}
