/* System calls without libc. They return a negative errno. */
#pragma once

#include <asm/unistd.h>

#define PAGE_BYTES 4096UL

static inline __attribute__((always_inline)) long raw_syscall(long number, long a, long b, long c, long d,
							      long e, long f)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

#define SYSCALL_WITH_SIX(number, a, b, c, d, e, f, ...) \
	raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* Gives a negative errno on failure. */
#define SYSCALL(name, ...) SYSCALL_WITH_SIX(__NR_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

/* Starts a program as the kernel would, with `stack` pointing at its argc. */
_Noreturn void enter_program(unsigned long entry, void *stack);

static inline __attribute__((always_inline)) unsigned long time_stamp(void)
{
	return __builtin_ia32_rdtsc();
}

static inline __attribute__((always_inline)) void spin_once(void)
{
	__builtin_ia32_pause();
}
