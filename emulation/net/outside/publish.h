/* Ports of the host that lead to a guest's listener. network_publish() makes them. */
#pragma once

#include "emulation/net/state.h"

void published_ports_destroy(struct network *network);
