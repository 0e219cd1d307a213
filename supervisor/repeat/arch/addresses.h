/*
 * Where --seed puts a program's memory. All of it is below where Linux usually starts, and within the part
 * that the sanitizers leave to the program. Mappings go down from the end of each zone.
 */
#pragma once

#include "emulation/core/arch/addresses.h"

#ifdef __aarch64__
/* The sanitizers take the size of the address space from the stack's highest bit. */
#define STACK_END LOWEST_LOADER_ADDRESS
#define ZONE_BYTES (address_space_bytes() / 32)
#define FIRST_THREAD_ZONE_END (STACK_END - GIB)
#define OTHER_THREADS_ZONE_END (FIRST_THREAD_ZONE_END - ZONE_BYTES)
#define HEAP_END (OTHER_THREADS_ZONE_END - ZONE_BYTES)
#define HEAP_START (HEAP_END - ZONE_BYTES)
#else
#define STACK_END 0x7f0000000000ULL
#define FIRST_THREAD_ZONE_END 0x7ef000000000ULL
#define OTHER_THREADS_ZONE_END 0x7ec000000000ULL
#define ZONE_BYTES 0x3000000000ULL
#define HEAP_START 0x7e8000000000ULL
#define HEAP_END 0x7e9000000000ULL
#endif
