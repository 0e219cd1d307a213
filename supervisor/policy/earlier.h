/* How the policy that a kept sandbox has stored joins what the user says now. */
#pragma once

#include "supervisor/policy/policy.h"

struct policy_sources {
	const Trapbox__Policy *defaults; /* below what was stored; may be NULL */
	const Trapbox__Policy *named;    /* by the user, now */
	bool has_file;                   /* and so it is all that the user grants */
	bool may_be_long_lived;
};

/*
 * Gives the policy as given, now and earlier; `stored` is a packed one. With a file, the stored grants that
 * are not repeated go, the stored restrictions stay, and it tells of both. Reports what fails, and then gives
 * NULL.
 */
Trapbox__Policy *policy_with_earlier(const struct policy_sources *sources, const struct buffer *stored);
