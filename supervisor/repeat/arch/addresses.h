/*
 * Where --seed puts a program's memory on x86-64. All of it is below where Linux usually starts, and within
 * the part that the sanitizers leave to the program.
 */
#pragma once

#define STACK_END 0x7f0000000000ULL
/* Mappings go down from the end of each zone. */
#define FIRST_THREAD_ZONE_END 0x7ef000000000ULL
#define OTHER_THREADS_ZONE_END 0x7ec000000000ULL
#define ZONE_BYTES 0x3000000000ULL
#define HEAP_START 0x7e8000000000ULL
#define HEAP_END 0x7e9000000000ULL
