/* A sandbox as `trapbox run` sets it up, but with no guest. Its state is in ./state. */
#pragma once

#include "supervisor/confinement/confinement.h"
#include "supervisor/policy/network_options.h"
#include "supervisor/policy/options.h"
#include "supervisor/wiring.h"

struct idle_sandbox {
	Trapbox__Policy *given, *policy;
	struct state state;
	struct view view;
	struct reactor reactor;
	struct sandbox sandbox;
	struct confinement confinement;
};

/* `options` is names and values by turns, and ends with NULL. */
static inline int idle_sandbox_open(struct idle_sandbox *idle, const char *const *options)
{
	*idle = (struct idle_sandbox){policy_new(), .reactor = REACTOR_INIT,
				      .confinement = {&idle->view, &idle->state, &idle->sandbox, NULL}};
	setenv("TRAPBOX_STATE", "state", 1);
	int err = 0;
	for (; !err && *options; options += 2)
		err = option_set(idle->given, option_named(options[0]), options[1],
				 &(struct option_source){.prefix = "--"});
	idle->given->has_no_workspace = idle->given->no_workspace = !idle->given->workspace;
	idle->policy = policy_effective(idle->given);
	err = err ?: state_open(&idle->state, (struct state_names){0}, false) ?: view_plan(&idle->view, idle->policy);
	if (err)
		return err;
	wire_up();
	sandbox_init(&idle->sandbox, &idle->reactor, idle->state.run_fd, idle->view.uid, idle->view.gid);
	return state_open_stores(&idle->state, &idle->view.hidden)
	    ?: view_mount(&idle->view, &idle->sandbox, &idle->state)
	    ?: network_configure(&idle->sandbox, idle->policy, idle->state.scratch);
}

static inline void idle_sandbox_close(struct idle_sandbox *idle)
{
	sandbox_destroy(&idle->sandbox);
	reactor_destroy(&idle->reactor);
	state_close(&idle->state);
	view_free(&idle->view);
	policy_free(&idle->policy);
	policy_free(&idle->given);
}
