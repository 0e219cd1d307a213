/* What a change to a ref or to HEAD would do to the host's repository. */
#pragma once

#include "vfs/review/diff.h"

/* What the merge before an apply will find: whether both sides have moved it, loose or packed. */
bool branch_conflicts(const struct change *change, const struct base *base);
/* For a HEAD: whether the host has moved its branch since the guest left that. */
bool leaves_hosts_commits(const struct change *change, const struct base *base);

/* What --overwrite would cost, if the change is to a ref or a HEAD; else NULL. */
const char *ref_overwrite_cost(const struct change *change);
/* For such a change. */
void advise_keeping_both(const struct change *change);
/* If the change switches the host's branch. */
void report_switch(const struct change *change);
