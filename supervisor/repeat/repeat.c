#include "supervisor/repeat/repeat.h"

#include "supervisor/repeat/clock_option.h"
#include "supervisor/repeat/guest_clock.h"

void repeat_start(struct sandbox *sandbox, const Trapbox__Policy *policy, struct timespec began)
{
	struct timespec start;
	if (policy_has_seed(policy)) {
		seed_start(sandbox, policy->seed);
		layout_start(sandbox);
	}
	if (policy->clock && !clock_option_parse(policy->clock, &start))
		guest_clock_start(sandbox, start, began, policy_has_seed(policy));
}
