/* For the handler of a REWRITE line: has the kernel run a newer call in its place, with the same effect. */
#pragma once

#include "emulation/core/call.h"

/*
 * The new call goes to no handler, so the caller must have made that one's checks. If the old one came as a
 * notification, its handler is run once more first.
 */
struct verdict reply_as(struct call *call, int number, const uint64_t args[6]);
/*
 * The same, with `size` bytes at call_scratch(call, size) for the new call to use. `after` is as for
 * reply_continue_then().
 */
struct verdict reply_as_with(struct call *call, int number, const uint64_t args[6], const void *bytes,
			     size_t size, call_epilogue *after);
