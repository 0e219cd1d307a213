#include <sys/sysinfo.h>

#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/limits/usage.h"

struct verdict sys_sysinfo(struct call *call)
{
	struct sandbox *sandbox = sandbox_of(call);
	struct sysinfo info;
	memset(&info, 0, sizeof(info));
	info.uptime = (long)howmany(sandbox_uptime_ms(sandbox), 1000);
	info.totalram = sandbox_memory_total(sandbox);
	/* From the last measurement: glibc's qsort() makes this call, so it has to be quick. */
	info.freeram = info.totalram - MIN(limits_of(sandbox)->memory.estimate, info.totalram);
	info.procs = MIN(HASH_COUNT(sandbox->tasks), UINT16_MAX);
	info.mem_unit = 1;
	return reply_result(guest_write(call, call->args[0], &info, sizeof(info)));
}
