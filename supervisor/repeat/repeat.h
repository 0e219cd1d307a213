/* --seed and --clock. Each holds for the outermost sandbox and all that are nested in it. */
#pragma once

#include "emulation/core/sandbox.h"
#include "supervisor/policy/policy.h"

/* `--seed none` takes a kept one back. */
static inline bool policy_has_seed(const Trapbox__Policy *policy)
{
	return policy->has_seed && policy->seed != POLICY_UNLIMITED;
}

bool policy_has_clock(const Trapbox__Policy *policy);

/* Just before the launch. `began` is when trapbox started to make this run's files. */
void repeat_start(struct sandbox *sandbox, const Trapbox__Policy *policy, struct timespec began);

/* The parts. */
void seed_start(struct sandbox *sandbox, uint64_t seed);
void layout_start(struct sandbox *sandbox);
