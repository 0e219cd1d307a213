/* Declares the handler of each line of syscalls.def that has one. That of `open` is sys_open(). */
#pragma once

#include "emulation/core/call.h"

#define PASS(name, note)
#define FAIL(name, error, note)
#define TRAP(name, note) call_handler sys_##name;
#define TRACE(name, note) call_handler sys_##name;
#define TRAP_UNLESS(name, rules, note) call_handler sys_##name;
#define TRACE_UNLESS(name, rules, note) call_handler sys_##name;
#include "emulation/core/syscalls.def"
