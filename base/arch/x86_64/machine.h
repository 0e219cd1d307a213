#pragma once

#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#define NATIVE_ELF_MACHINE EM_X86_64

#define LARGEST_PAGE_BYTES 4096
#define ADDRESS_LIMIT (1ULL << 47)
/* The bits of an address that the kernel leaves out. They would count only if arch_prctl let LAM through. */
#define ADDRESS_TAG_BITS 0ULL
#define READS_ARE_IN_ORDER 1

#define KERNEL_O_LARGEFILE 0100000
#define MAP_BELOW_2G 0x40 /* MAP_32BIT */

/* Two fields of a `struct stat` that the kernel leaves 0. */
#define STAT_FIRST_SPARE __glibc_reserved[0]
#define STAT_SECOND_SPARE __glibc_reserved[1]
