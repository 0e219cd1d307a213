#include "supervisor/wiring.h"

#include "emulation/core/handlers.h"
#include "emulation/core/table.h"

#undef TRAP
#undef TRACE
#undef TRAP_UNLESS
#undef TRACE_UNLESS
#define TRAP(name, note) [__NR_##name] = sys_##name,
#define TRACE(name, note) [__NR_##name] = sys_##name,
#define TRAP_UNLESS(name, rules, note) [__NR_##name] = sys_##name,
#define TRACE_UNLESS(name, rules, note) [__NR_##name] = sys_##name,

static call_handler *const handlers[SYSCALL_LIMIT] = {
#include "emulation/core/syscalls.def"
};

#define PART(name) extern struct part name##_part;
#include "supervisor/parts.def"
#undef PART

static struct part *const parts[] = {
#define PART(name) &name##_part,
#include "supervisor/parts.def"
	NULL,
};
_Static_assert(ARRAY_SIZE(parts) <= MAX_PARTS, "raise MAX_PARTS");

void wire_up(void)
{
	parts_install(parts, handlers);
}
