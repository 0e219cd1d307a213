/*
 * A notification outranks a tracer's stop. So if a filter around trapbox sends a call to its own listener,
 * which may let it through, we would never see it.
 */
#pragma once

/*
 * Tries each call that we trap, in child processes. Gives -EBUSY and the call's name if one is taken. An
 * outer filter that goes by arguments is caught only with the few that are tried.
 */
int outer_filter_check(const char **taken_call);
