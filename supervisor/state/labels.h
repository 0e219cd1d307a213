/* What can be told of a kept sandbox without opening it: its metadata, and whether it is to be removed. */
#pragma once

#include "supervisor/policy/policy.h"
#include "supervisor/state/directory.h"

/* Says nothing. NULL if there is no such sandbox, or it is damaged. */
Trapbox__Policy *sandbox_stored_policy(const struct state_directory *directory, const char *name);
/* Whether it has each NAME=VALUE. `policy` may be NULL. */
bool policy_has_metadata(const Trapbox__Policy *policy, const struct strings *wanted);
/* Removes a sandbox that has --rm and has ended, and gives whether it did. */
bool sandbox_remove_if_spent(const struct state_directory *directory, const char *name);
/* The same for a caller that holds its lock. */
bool locked_sandbox_remove_if_spent(const struct state_directory *directory, const char *name, int fd);
