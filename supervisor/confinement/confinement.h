/*
 * What the supervisor gives up, so that a bug in it is worth less to a guest. The stages come in the order in
 * which they stand, and none can be undone. Each reports what fails, and no guest may run after that.
 *
 * A helper that is forked later inherits all three. One that must not, such as that of --ask, starts before.
 */
#pragma once

#include "supervisor/stdio/guest_stdio.h"
#include "supervisor/view/view.h"

struct confinement {
	const struct view *view; /* mounted */
	const struct state *state;
	struct sandbox *sandbox;
};

static inline bool confinement_is_online(const struct confinement *confinement)
{
	return confinement->view->policy->n_allow_net || confinement->view->policy->ask;
}

/* Landlock. Before the guest is forked: only a domain that nests inside ours lets us trace and read it. */
int confine_files(const struct confinement *confinement, const struct guest_stdio *stdio);
/* After the guest is forked, since emptying its bounding set takes a capability. */
int confine_capabilities(const struct confinement *confinement);
/* The list in own_calls.h. After the guest is forked, which would inherit it, and before its first answer. */
int confine_calls(const struct confinement *confinement);
