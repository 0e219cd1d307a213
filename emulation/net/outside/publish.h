/* Ports of the host that lead to a guest's listener. */
#pragma once

#include "emulation/net/state.h"

struct port_mapping {
	struct endpoint host; /* its port is 0 until one has been picked */
	uint16_t guest_port;
	bool is_picked; /* port 0 was asked for */
};

/* What a sandbox is to publish. It owns the sockets. */
struct port_plan {
	struct planned_port {
		struct port_mapping mapping;
		struct published_port *present; /* that has the host's port already */
		int listener;                   /* or else a new socket; -1 until there is one */
	} * ports;
	size_t count;
};

/* Gives a socket that listens there. A supervisor that is confined cannot make one. */
int listen_on_host(struct endpoint host);

/* Unless the result has `present`, the caller gives it a listener. It is good until the next is added. */
struct planned_port *port_plan_add(struct port_plan *plan, const struct sandbox *sandbox,
				   struct port_mapping mapping);
/* Closes the ports that are not in the plan, and resets their connections. */
void port_plan_carry_out(struct port_plan *plan, struct sandbox *sandbox);
void port_plan_free(struct port_plan *plan);

/* Gives their number, and an array for the caller to free. */
size_t published_ports_list(const struct sandbox *sandbox, struct port_mapping **mappings);
void published_ports_destroy(struct network *network);
