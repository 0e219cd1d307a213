/* Asks the upstream name server, with c-ares on the reactor. */
#pragma once

#include "emulation/net/dns/lookups.h"

struct resolver *resolver_new(struct network *network);
/* Calls `done` once, perhaps before it returns. The name is taken as it is: no search domain is tried. */
void resolver_ask(struct resolver *resolver, const char *name, int family, resolution_handler *done,
		  void *context);
