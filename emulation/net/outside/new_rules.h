/* Gives a running sandbox other rules for the outside. */
#pragma once

#include "emulation/net/state.h"

/* Names mean to a child what they mean to its parent, and what the parent denies stays denied. */
void egress_inherit(struct egress_config *config, const struct egress_config *outer);
/* Takes over what `next` owns. What --ask has granted stays. */
void egress_replace(struct egress_config *config, struct egress_config *next);
/* The same, and then cuts all that the sandbox and its descendants may no longer have open. */
void network_change_egress(struct sandbox *sandbox, struct egress_config *next, bool has_new_http_rules);
