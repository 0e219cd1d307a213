/* Declares the handler of each line of syscalls.def that has one. That of `open` is sys_open(). */
#pragma once

#include "emulation/core/call.h"

#define HANDLER(name) call_handler sys_##name;
#include "emulation/core/handled_calls.def"
#undef HANDLER
