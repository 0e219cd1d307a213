/*
 * A rewritten site jumps in with the call in its usual registers, and rcx at the site's own syscall
 * instruction. r11 is the frame while it is taken and given up, and r15 while the body runs.
 */
#pragma once

#define SAVED_REGISTERS 7 /* rbx, rbp, r12 to r15, and rsp */

#ifndef __ASSEMBLER__
/* In the part of the address space that the sanitizers leave to the program. */
#define TABLE_ADDRESS 0x7e8100000000ULL

/* struct stat, with the time of birth in the two fields that base/arch/machine.h names. */
struct cache_stat {
	uint64_t device, inode, links;
	uint32_t mode, uid, gid, padding;
	uint64_t special_device;
	int64_t size, block_size, blocks;
	struct cache_time accessed, modified, changed;
	int64_t born_seconds, born_nanoseconds, unused;
};
#endif
