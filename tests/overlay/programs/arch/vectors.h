/* Fills the widest vector that there is, sets `*step` to 1, spins until it is 2, and looks at the vector. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <sys/auxv.h>

#ifdef __aarch64__
#define SPIN "mov w9, #1\n str w9, [%2]\n 1: ldr w9, [%2]\n tbz w9, #1, 1b\n"

static inline void hold_vector(const char *before, char *after, volatile int *step)
{
	if (getauxval(AT_HWCAP) & HWCAP_SVE)
		__asm__ volatile(".arch_extension sve\n ptrue p1.b\n ldr z3, [%0]\n" SPIN
				 "st1b z3.b, p1, [%1]"
				 :
				 : "r"(before), "r"(after), "r"(step)
				 : "x9", "v3", "memory");
	else
		__asm__ volatile("ldr q3, [%0]\n" SPIN "str q3, [%1]"
				 :
				 : "r"(before), "r"(after), "r"(step)
				 : "x9", "v3", "memory");
}
#else
static inline void hold_vector(const char *before, char *after, volatile int *step)
{
	__asm__ volatile(
		"movdqu (%0), %%xmm3\n movl $1, (%2)\n 1: cmpl $2, (%2)\n jne 1b\n movdqu %%xmm3, (%1)"
		:
		: "r"(before), "r"(after), "r"(step)
		: "xmm3", "memory");
}
#endif

static inline bool vectors_outlast(volatile int *step)
{
	/* What lies past the vector's end stays as it is. */
	char before[256], after[256];
	memset(before, 'v', sizeof(before));
	memcpy(after, before, sizeof(after));
	after[0] = 0;
	hold_vector(before, after, step);
	return memcmp(before, after, sizeof(after)) == 0;
}
