/*
 * inotify. The guest's descriptor is a pipe (event_queue.h), and a pipe cannot give as many whole events as
 * fit. So an instance gets one of the numbers at which `read` traps (stream_files.h), and there the
 * supervisor answers. At any other number, as after a dup, a read gives one event.
 */
#pragma once

#include "emulation/core/call.h"

#define INOTIFY_MAX_INSTANCES 128

/* False if the call is no read or FIONREAD of an instance, or is left to the pipe. */
bool inotify_serve(struct call *call, struct verdict *verdict);
