/*
 * Makes this kernel look like another to the supervisor. TRAPBOX_KERNEL is one of:
 *
 *   landlock-1     Landlock has its first version
 *   yama-2         a guest's memory can be reached only with CAP_SYS_PTRACE
 *   drops-replies  a signal takes back every other reply to a call that makes or sends something
 */
#pragma once

#include <stdbool.h>

bool kernel_is(const char *name);
bool kernel_refuses_memory(void);
/* Before an ioctl that may be a listener's, and after one that has succeeded. */
void kernel_before_ioctl(unsigned request, void *argument);
void kernel_after_ioctl(unsigned request, const void *argument);
