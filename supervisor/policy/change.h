/* What an update can change of a running sandbox's policy. A list that it names is replaced whole. */
#pragma once

#include "supervisor/policy/options.h"

bool option_can_change(const struct policy_option *option);
/* Reports an option that cannot. */
int change_check_options(const struct strings *named);

/* A copy with only those options, and the fixed ones that they are judged by. */
Trapbox__Policy *policy_changeable_part(const Trapbox__Policy *policy);
/* Gives each named option the values that it has in `given`, which may be none. */
void policy_replace(Trapbox__Policy *policy, const Trapbox__Policy *given, const struct strings *named);

bool change_names(const Trapbox__PolicyChange *change, const char *option);
bool change_names_egress(const Trapbox__PolicyChange *change);
bool change_names_gateway(const Trapbox__PolicyChange *change);
