/* Takes a trapped call to its handler, and the verdict back to the transport. */
#pragma once

#include "emulation/call.h"

void dispatch(struct call *call);
