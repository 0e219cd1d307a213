/* Takes a trapped call to its handler, and the verdict back to the transport. */
#pragma once

#include "emulation/core/call.h"

struct copy_wait;

void dispatch(struct call *call);
/* For a call that was postponed. */
void dispatch_again(struct call *call, struct copy_wait *wait);
/* For a part that has replaced the call's line: the verdict by the table's own. */
struct verdict dispatch_by_table(struct call *call);
