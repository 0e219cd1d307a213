/* Reading and changing the registers of a stopped task. Each fails only if the task has been killed. */
#pragma once

#include "emulation/core/arch/registers.h"

struct task;

bool registers_get(const struct task *task, registers *values);
bool registers_set(const struct task *task, const registers *values);
/* For a process that is no task yet, at a filter's stop or at an exec. */
bool untracked_registers_get(pid_t pid, registers *values);
void untracked_skip_call(pid_t pid);

#ifdef __aarch64__
#include "supervisor/trap/arch/aarch64/stops.h"
#else
#include "supervisor/trap/arch/x86_64/stops.h"
#endif
