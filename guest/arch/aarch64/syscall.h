#pragma once

#define TIME_STAMPS_PER_SECOND 3000000000UL

static inline __attribute__((always_inline)) long raw_syscall(long number, long a, long b, long c, long d,
							      long e, long f)
{
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = a;
	register long x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d;
	register long x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;
	/* A restart may leave the number of restart_syscall in x8. */
	__asm__ volatile("svc #0"
			 : "+r"(x0), "+r"(x8)
			 : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
}

/* About as fast as the other architecture's. */
static inline __attribute__((always_inline)) unsigned long time_stamp(void)
{
	unsigned long count, per_second;
	__asm__ volatile("mrs %0, cntvct_el0\n\tmrs %1, cntfrq_el0" : "=r"(count), "=r"(per_second));
	return count * (TIME_STAMPS_PER_SECOND / (per_second | 1));
}

static inline __attribute__((always_inline)) void spin_once(void)
{
	__asm__ volatile("yield");
}
