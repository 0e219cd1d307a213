/*
 * Takes the values of secrets out of this process. Only the gateway reads them: this code learns each one's
 * length, makes a stand-in, and wipes the variable where the kernel put it, so that no later fork has it
 * either.
 */
#pragma once

#include "base/buffer.h"
#include "supervisor/policy/policy.h"

/* Each list of stand-ins has items of the form NAME=STAND_IN. NULL if `name` has none. */
const char *stand_in_find(const struct strings *stand_ins, const char *name);

/* Before the gateway starts. Reports a variable that is missing, or that the policy would give the guest as
 * it is. */
int secrets_make_stand_ins(const Trapbox__Policy *policy, struct strings *stand_ins);
/* For an update. Reports a secret whose variable the guest was given at the start. */
int secrets_check_added(const Trapbox__Policy *started, const Trapbox__Policy *updated);
/* Once the gateway has its copy of the environment. */
void secrets_wipe(const Trapbox__Policy *policy);
/* For a process that is forked before the policy is known: wipes all but the variables that trapbox itself
 * reads. */
void secrets_wipe_unknown(void);
/* In a trapbox inside a sandbox: adds the stand-ins that the policy asks for. Reports one that is missing. */
int secrets_inherit(const Trapbox__Policy *policy, struct strings *environment);
