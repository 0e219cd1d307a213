#include "supervisor/repeat/repeat.h"

#include "supervisor/repeat/clock_option.h"
#include "supervisor/repeat/guest_clock.h"

bool policy_has_clock(const Trapbox__Policy *policy)
{
	return policy->clock && !streq(policy->clock, NO_CLOCK);
}

void repeat_start(struct sandbox *sandbox, const Trapbox__Policy *policy, struct timespec began)
{
	struct timespec start;
	if (policy_has_seed(policy)) {
		seed_start(sandbox, policy->seed);
		layout_start(sandbox);
	}
	if (policy_has_clock(policy) && !clock_option_parse(policy->clock, &start))
		guest_clock_start(sandbox, start, began, policy_has_seed(policy));
}
