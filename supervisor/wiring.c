#include "supervisor/wiring.h"

#include "emulation/core/handlers.h"
#include "emulation/core/table.h"

static call_handler *const handlers[ROW_LIMIT] = {
#define HANDLER(name) [__NR_##name] = sys_##name,
#include "emulation/core/handled_calls.def"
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
