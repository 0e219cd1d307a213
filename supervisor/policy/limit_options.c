#include "supervisor/policy/limit_options.h"

#include <sys/statfs.h>

#include "base/message.h"
#include "emulation/limits/usage.h"
#include "supervisor/policy/change.h"
#include "vfs/core/quota.h"

static const char *const endings[LIMIT_COUNT] = {
	[LIMIT_TIMEOUT] = "time ran out",
	[LIMIT_CPU_TIME] = "it used up its CPU time",
	[LIMIT_MEMORY] = "it used too much memory",
	[LIMIT_DISK] = "it used too much disk space",
	[LIMIT_OUTPUT] = "it wrote too much output",
};

static const char *const refusals[LIMIT_COUNT] = {
	[LIMIT_MEMORY] = "shared memory",
	[LIMIT_DISK] = "disk space",
	[LIMIT_PIDS] = "a new process or thread",
};

static char *spelling_of(enum limit limit, uint64_t number)
{
	const struct policy_option *option = option_named(limit_option(limit));
	AUTO_FREE char *value = option_format(option, (struct policy_value){.number = number});
	return xprintf("--%s %s", option->name, value);
}

static char *spelling(const struct sandbox *sandbox, enum limit limit)
{
	return spelling_of(limit, limits_of(sandbox)->values[limit]);
}

void limit_explain_ending(const char *what, enum limit limit, uint64_t value)
{
	AUTO_FREE char *given = spelling_of(limit, value);
	notice("ended %s: %s (%s)", what, endings[limit], given);
}

/* In whole MiB, to read well in a message. */
static uint64_t half_of(uint64_t bytes)
{
	return MAX(bytes >> 21, 1) << 20;
}

static uint64_t default_value(struct sandbox *sandbox, enum limit limit)
{
	struct statfs disk;
	if (limit == LIMIT_MEMORY)
		return half_of(sandbox_memory_total(sandbox));
	/* What a kept sandbox holds already comes on top, or a large one could never run again. */
	if (limit == LIMIT_DISK && fstatfs(sandbox->vfs.run_fd, &disk) == 0 && disk.f_blocks)
		return half_of(disk.f_bavail * disk.f_bsize + 2 * quota_measure_stores(&sandbox->vfs));
	return 0;
}

/* Root could raise the hard limit, but a policy should not work for one user and fail for another. */
static int check_kernel_limit(const struct sandbox *sandbox, enum limit limit, int resource)
{
	struct rlimit host;
	if (getrlimit(resource, &host) || limits_of(sandbox)->values[limit] <= host.rlim_max)
		return 0;
	AUTO_FREE char *given = spelling(sandbox, limit);
	return report_error("%s: above this host's hard limit of %lu", given, host.rlim_max);
}

int limits_configure(struct sandbox *sandbox, const Trapbox__Policy *policy)
{
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		const ProtobufCFieldDescriptor *field = option_field(option_named(limit_option(limit)));
		uint64_t value = policy_count(policy, field) ? policy_get(policy, field, 0).number
							     : default_value(sandbox, limit);
		limits_of(sandbox)->values[limit] = value == POLICY_UNLIMITED ? 0 : value;
	}
	return check_kernel_limit(sandbox, LIMIT_FILES, RLIMIT_NOFILE)
		       ?: check_kernel_limit(sandbox, LIMIT_STACK, RLIMIT_STACK);
}

uint64_t limit_in_policy(const Trapbox__Policy *policy, enum limit limit)
{
	const uint64_t value = policy_get(policy, option_field(option_named(limit_option(limit))), 0).number;
	return value == POLICY_UNLIMITED ? 0 : value;
}

static uint64_t present_use(struct sandbox *sandbox, enum limit limit)
{
	if (limit == LIMIT_CPU_TIME) {
		const struct cpu_time time = sandbox_cpu_time(sandbox);
		return time.user_ms + time.system_ms;
	}
	if (limit == LIMIT_MEMORY) {
		const struct memory_view memory = sandbox_memory(sandbox);
		return memory.private + memory.shared;
	}
	if (limit == LIMIT_DISK)
		return quota_measure_disk(&sandbox->vfs);
	return limit == LIMIT_TIMEOUT ? sandbox_uptime_ms(sandbox) : 0;
}

int limits_check_change(struct sandbox *sandbox, const Trapbox__PolicyChange *change)
{
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		const uint64_t value = limit_in_policy(change->policy, limit);
		const bool is_lower = value && value < (limits_of(sandbox)->values[limit] ?: UINT64_MAX);
		if (!change_names(change, limit_option(limit)) || !is_lower ||
		    present_use(sandbox, limit) < value)
			continue;
		AUTO_FREE char *given = spelling_of(limit, value);
		return report_error("%s: the sandbox has used more than that %s", given,
				    limit == LIMIT_TIMEOUT || limit == LIMIT_CPU_TIME ? "since it started"
										      : "already");
	}
	return 0;
}

void limits_make_change(struct sandbox *sandbox, const Trapbox__PolicyChange *change)
{
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (change_names(change, limit_option(limit)))
			limit_change(sandbox, limit, limit_in_policy(change->policy, limit));
}

void limits_explain(const struct sandbox *sandbox, bool quiet)
{
	const struct limits *limits = limits_of(sandbox);
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		bool ended = limits->ending_limit >> limit & 1;
		if (!ended && (quiet || !(limits->refusing_limits >> limit & 1)))
			continue;
		AUTO_FREE char *given = spelling(sandbox, limit);
		if (ended)
			limit_explain_ending("the sandbox", limit, limits->values[limit]);
		else
			notice("the sandbox was refused %s (%s)", refusals[limit], given);
	}
}
