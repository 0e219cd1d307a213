/* Takes a trapped call to its handler, and the verdict back to the transport. */
#pragma once

#include "emulation/call.h"

struct copy_wait;

void dispatch(struct call *call);
/* For a call that was postponed. */
void dispatch_again(struct call *call, struct copy_wait *wait);
/* For proxied I/O: the verdict that the call would get without it. */
struct verdict dispatch_directly(struct call *call);
