/* What each level stands for. How it mounts the workspace is in view/workspace.c, and the calls that strict
 * drops are in emulation/core/strict.def. */
#include "supervisor/policy/policy.h"

#define LIMIT(name, value) .has_##name = true, .name = (value)

static char *public_only[] = {"public"};

static const Trapbox__Policy levels[] = {
	[LEVEL_STRICT] = {LIMIT(io, TRAPBOX__POLICY__IO__PROXIED), LIMIT(memory, 512 << 20),
			  LIMIT(disk, 256 << 20), LIMIT(pids, 64), LIMIT(cpus, 1), LIMIT(timeout, 30000),
			  LIMIT(max_output, 10 << 20), LIMIT(nesting, TRAPBOX__POLICY__NESTING__OFF)},
	[LEVEL_STANDARD] = {LIMIT(pids, 2048)},
	[LEVEL_LIGHT] = {.n_allow_net = 1, .allow_net = public_only, LIMIT(pids, 2048), LIMIT(net_rate, 100)},
	[LEVEL_MINIMAL] = {.n_allow_net = 1,
			   .allow_net = public_only,
			   LIMIT(memory, POLICY_UNLIMITED),
			   LIMIT(disk, POLICY_UNLIMITED)},
};

Trapbox__Policy *policy_effective(const Trapbox__Policy *given)
{
	bool is_known = given->level >= LEVEL_STRICT && given->level <= LEVEL_MINIMAL;
	Trapbox__Policy__Level level = is_known ? given->level : LEVEL_STRICT;
	Trapbox__Policy *policy = policy_copy(&levels[level]);
	policy_merge(policy, given);
	policy->has_level = true;
	policy->level = level;
	return policy;
}
