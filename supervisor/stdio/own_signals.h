/* Signals whose default action trapbox has put off, and takes when it is ready. */
#pragma once

#include <signal.h>

#include "base/base.h"

/* `signal` must be blocked. */
bool take_pending_signal(int signal);
/* Sends it to `target`, which is trapbox or 0 for its group, and lets it in. */
void suffer_signal(pid_t target, int signal);

/*
 * A shell abandons its script or loop only if the command has died of the user's SIGINT, not if it exits with
 * 130. So the first has the second, at the very end, make trapbox die of it too.
 */
void plan_death_by_interrupt(pid_t target);
void die_if_planned(int exit_status);
