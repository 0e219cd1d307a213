/* What the kernel's interface has of its own on this architecture. Code inside the guest uses it too. */
#pragma once

/* Calls have numbers below the first. Tables go on to the second, for those that this architecture lacks. */
#define SYSCALL_LIMIT 512
#define ROW_LIMIT (SYSCALL_LIMIT + 64)

/* Pages have a multiple of this size, which getpagesize() tells. */
#define SMALLEST_PAGE_BYTES 4096

#if defined(__aarch64__)
#include "base/arch/aarch64/machine.h"
#elif defined(__x86_64__) && defined(__LP64__)
#include "base/arch/x86_64/machine.h"
#else
#error "trapbox runs only on x86-64 and 64-bit Arm"
#endif

/* The call that libc makes: the older form, where there is one. */
#define OLDER_OR(older, newer) ((int)(older) < SYSCALL_LIMIT ? (int)(older) : (newer))

static inline unsigned long long untagged(unsigned long long address)
{
	return address & ~ADDRESS_TAG_BITS;
}
