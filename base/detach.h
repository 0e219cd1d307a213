/* Helper processes that are not our children, so that the tracer never hears of them or waits for them. */
#pragma once

/* Returns 0 in the new process, 1 in the caller, or a negative errno. */
int fork_detached(void);
