/* Where the fast path's loader may lie: within the part that the sanitizers leave to the program. */
#pragma once

#include <stdint.h>
#include <sys/auxv.h>

#ifdef __aarch64__
#define GIB (1ULL << 30)

/* A kernel gives a process from 39 to 48 bits, and starts the stack at their end. */
static inline uint64_t address_space_bytes(void)
{
	return 2ULL << (63 - __builtin_clzl(getauxval(AT_RANDOM)));
}

/* Linux puts a position-independent program in these 4 GiB, so none counts on having them free. */
static inline uint64_t program_area(void)
{
	return address_space_bytes() / 3 * 2 & ~(4 * GIB - 1);
}

#define LOWEST_LOADER_ADDRESS (program_area() + 3 * GIB)
#define LOADER_ADDRESS_RANGE GIB
#else
#define LOWEST_LOADER_ADDRESS 0x7e8200000000ULL
#define LOADER_ADDRESS_RANGE 0x4000000000ULL
#endif
