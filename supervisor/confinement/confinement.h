/*
 * What the supervisor gives up, so that a bug in it is worth less to a guest. The stages come in the order in
 * which they stand, and none can be undone. Each reports what fails, and no guest may run after that.
 *
 * A helper that is forked later inherits all three. One that must not starts before, or the broker starts it.
 */
#pragma once

#include "emulation/process/jobs.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/stdio/guest_stdio.h"
#include "supervisor/view/view.h"

struct confinement {
	const struct view *view; /* mounted */
	const struct state *state;
	struct sandbox *sandbox;
	int (*take_grants)(
		void); /* gives the socket on which the rules that --ask grants arrive; may be NULL */
};

/* What the broker's own confinement goes by. */
struct broker_confinement {
	struct confinement of;
	uint16_t loopback_port;
	bool is_on_terminal;
};

static inline bool confinement_is_online(const struct confinement *confinement)
{
	return policy_may_go_out(confinement->view->policy);
}

/* A long-lived sandbox may be given a network later. Until then its dialer has no rule that allows. */
static inline bool confinement_needs_dialer(const struct confinement *confinement)
{
	return confinement_is_online(confinement) || jobs_of(confinement->sandbox);
}

/* Starts the broker, and enters Landlock. Before the guest is forked: only a domain that nests inside ours
 * lets us trace and read it. */
int confine_files(const struct confinement *confinement, const struct guest_stdio *stdio);
/* After the guest is forked, since emptying its bounding set takes a capability. */
int confine_capabilities(const struct confinement *confinement);
/* The list in own_calls.h. After the guest is forked, which would inherit it, and before its first answer. */
int confine_calls(const struct confinement *confinement);

/* The process that unpacks an image's archive needs no other stage. */
int confine_unpacker_calls(void);

/* The rest is for the confinement's own files. */
struct broker_policy;
void confinement_describe(const struct broker_confinement *own, struct broker_policy *policy);
int confinement_start_broker(const struct broker_confinement *confinement);
/* The same stages, in the broker and then in its dialer. */
int confine_broker_files(const struct broker_confinement *broker);
int confine_broker_capabilities(void);
int confine_broker_calls(void);
int confine_dialer_files(void);
int confine_dialer_calls(void);
