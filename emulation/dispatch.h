/* Takes a trapped call to its handler, and the verdict back to the transport. */
#pragma once

#include "emulation/call.h"

void dispatch(struct call *call);
/* For proxied I/O: the verdict that the call would get without it. */
struct verdict dispatch_directly(struct call *call);
