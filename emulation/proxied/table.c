#include "emulation/proxied/table.h"

#include "emulation/core/pass_rules.h"

#define PROXIED_TRAP(name, rules) [__NR_##name] = {#name, TREAT_TRAP, rules, 0, ""},
#define PROXIED_TRACE(name) [__NR_##name] = {#name, TREAT_TRACE, NULL, 0, ""},

const struct syscall_entry proxied_calls[SYSCALL_LIMIT] = {
#include "emulation/proxied/syscalls.def"
};
