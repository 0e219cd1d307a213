/* What the guest is told about the machine. */
#include <sched.h>
#include <sys/utsname.h>

#include "emulation/core/handlers.h"
#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"

#define FIELD_OF_PROCESSOR 39
#define HIGHEST_REAL_TIME_PRIORITY 99

struct verdict sys_uname(struct call *call)
{
	struct utsname name;
	int err = or_errno(uname(&name));
	strncpy(name.nodename, SANDBOX_HOST_NAME, sizeof(name.nodename));
	strncpy(name.domainname, "(none)", sizeof(name.domainname));
	return reply_result(err ?: guest_write(call, call->args[0], &name, sizeof(name)));
}

/* The guest is shown one memory node. */
struct verdict sys_getcpu(struct call *call)
{
	uint64_t cpu = 0;
	int err = host_status_fields(call->task->tid, FIELD_OF_PROCESSOR, 1, &cpu);
	const unsigned answers[] = {cpu, 0};
	for (size_t i = 0; !err && i < ARRAY_SIZE(answers); i++)
		err = call->args[i] ? guest_write(call, call->args[i], &answers[i], sizeof(*answers)) : 0;
	return reply_result(err);
}

static struct verdict reply_priority(int policy, int if_real_time)
{
	if (policy == SCHED_FIFO || policy == SCHED_RR)
		return reply_result(if_real_time);
	const bool exists = policy == SCHED_OTHER || policy == SCHED_BATCH || policy == SCHED_IDLE ||
			    policy == SCHED_DEADLINE;
	return reply_result(exists ? 0 : -EINVAL);
}

struct verdict sys_sched_get_priority_max(struct call *call)
{
	return reply_priority(arg_int(call, 0), HIGHEST_REAL_TIME_PRIORITY);
}

struct verdict sys_sched_get_priority_min(struct call *call)
{
	return reply_priority(arg_int(call, 0), 1);
}
