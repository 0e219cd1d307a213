/* System calls without libc. They return a negative errno. */
#pragma once

#include <asm/unistd.h>

#include "base/arch/machine.h"

#ifdef __aarch64__
#include "guest/arch/aarch64/syscall.h"
#else
#include "guest/arch/x86_64/syscall.h"
#endif

#define SYSCALL_WITH_SIX(number, a, b, c, d, e, f, ...) \
	raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* Gives a negative errno on failure. */
#define SYSCALL(name, ...) SYSCALL_WITH_SIX(__NR_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

/* Starts a program as the kernel would, with `stack` pointing at its argc. */
_Noreturn void enter_program(unsigned long entry, void *stack);
