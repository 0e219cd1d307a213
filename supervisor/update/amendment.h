/* A change on its way into a running sandbox, the outermost or a child. Ports are not its business. */
#pragma once

#include "emulation/net/network.h"
#include "supervisor/gateway/gateway.h"
#include "supervisor/policy/change.h"

/* It owns the rules and the values' descriptors. */
struct amendment {
	struct sandbox *sandbox;
	const Trapbox__PolicyChange *change;
	struct egress_config egress; /* needed only if the change names it */
	struct secret_value *values;
	size_t value_count;
};

/* Reports why it could not be made. */
int amendment_check(const struct amendment *amendment);
/* After that. If it fails all the same, it says why and ends the sandbox, which may have half of the change.
 */
int amendment_make(struct amendment *amendment);
void amendment_free(struct amendment *amendment);
