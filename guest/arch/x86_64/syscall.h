#pragma once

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

static inline __attribute__((always_inline)) unsigned long time_stamp(void)
{
	return __builtin_ia32_rdtsc();
}

static inline __attribute__((always_inline)) void spin_once(void)
{
	__builtin_ia32_pause();
}
