/*
 * Where --seed puts a program's memory. All of it is below where Linux usually starts, and within the part
 * that the sanitizers leave to the program. Mappings go down from the end of each zone.
 */
#pragma once

#ifdef __aarch64__
/* Some kernels give a process only 39 bits. */
#define STACK_END 0xf80000000ULL
#define FIRST_THREAD_ZONE_END 0xf00000000ULL
#define OTHER_THREADS_ZONE_END 0xb00000000ULL
#define ZONE_BYTES 0x400000000ULL
#define HEAP_START 0x300000000ULL
#define HEAP_END 0x700000000ULL
#else
#define STACK_END 0x7f0000000000ULL
#define FIRST_THREAD_ZONE_END 0x7ef000000000ULL
#define OTHER_THREADS_ZONE_END 0x7ec000000000ULL
#define ZONE_BYTES 0x3000000000ULL
#define HEAP_START 0x7e8000000000ULL
#define HEAP_END 0x7e9000000000ULL
#endif
