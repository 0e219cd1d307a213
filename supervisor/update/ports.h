/* A sandbox's published ports, as the control protocol has them. */
#pragma once

#include "emulation/core/sandbox.h"
#include "supervisor/control/frames.h"

struct port_list {
	Trapbox__PublishedPort **items;
	size_t count;
};

struct port_list port_list_of(const struct sandbox *sandbox);
void port_list_free(struct port_list *list);
#define AUTO_PORT_LIST CLEANUP(port_list_free)

/* For a client: a line on stderr for each that was picked. */
void port_list_announce(struct port_list list);
