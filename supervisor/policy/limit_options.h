/* The limits as the user gives them and hears of them. emulation/limits enforces them. */
#pragma once

#include "emulation/core/sandbox.h"
#include "emulation/limits/limits.h"
#include "supervisor/policy/policy.h"

/* Sets the sandbox's limits, and reports one that this host cannot give. */
int limits_configure(struct sandbox *sandbox, const Trapbox__Policy *policy);
/* One line for each limit that was hit. */
void limits_explain(const struct sandbox *sandbox, bool quiet);
void limit_explain_ending(const char *what, enum limit limit, uint64_t value);

/* 0 for none. */
uint64_t limit_in_policy(const Trapbox__Policy *policy, enum limit limit);
/* For an update. The first reports a limit that is passed already, since that would kill at once. */
int limits_check_change(struct sandbox *sandbox, const Trapbox__PolicyChange *change);
void limits_make_change(struct sandbox *sandbox, const Trapbox__PolicyChange *change);
