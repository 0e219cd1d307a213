/* The filter's part of `struct extra_stop`. */
#pragma once

#include <linux/filter.h>

#include "emulation/core/sandbox.h"

/* Makes stops of some calls that `program` lets pass. It lets no other pass. */
void filter_add_extra_stops(struct sock_fprog *program, const struct sandbox *sandbox);
