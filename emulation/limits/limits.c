#include "emulation/sandbox.h"

void sandbox_end_for(struct sandbox *sandbox, const char *reason, int exit_status)
{
	if (sandbox->limits.end_reason)
		return;
	sandbox->limits.end_reason = reason;
	sandbox->limits.end_status = exit_status;
	sandbox_end(sandbox, exit_status);
}
