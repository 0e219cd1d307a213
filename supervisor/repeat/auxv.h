/* The auxiliary vector on the stack of a new image that has not run yet. The loader hands it on. */
#pragma once

#include <elf.h>

#include "emulation/core/task.h"

/* 0 if there is no such item. */
uint64_t auxv_value(const struct task *task, uint64_t type);
void auxv_replace(const struct task *task, uint64_t type, Elf64_auxv_t item);

/* libc and Go then ask the kernel for the time and for random bytes. */
static inline void auxv_hide_vdso(const struct task *task)
{
	auxv_replace(task, AT_SYSINFO_EHDR, (Elf64_auxv_t){.a_type = AT_IGNORE});
}
