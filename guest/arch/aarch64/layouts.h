/*
 * A call leaves no register free here, so a site's stub keeps x16 and x30 below the program's stack pointer,
 * and the entry adds x17. They leave alone the 16 bytes above those, where Go has its frame pointer.
 *
 * The stub calls the entry. It goes on at x30 after a miss, and STUB_HIT_OFFSET further after a hit, each
 * time with a load of the two registers and a branch to the site. x16 points to the frame's `is_taken`
 * while that is taken and given up, and x28 to the frame while the body runs. No code of ours touches x7.
 */
#pragma once

#define SAVED_REGISTERS 33 /* x0 to x30 by their numbers, and sp */
#define SAVED_FLAGS 7      /* in the place of x7 */
#define KEPT_BY_STUB (-32)
#define KEPT_BY_ENTRY (-40)
#define STUB_HIT_OFFSET 8

#ifndef __ASSEMBLER__
/* Low, since some kernels give a process only 39 bits. The sanitizers leave this part to the program. */
#define TABLE_ADDRESS 0x100000000ULL

/* struct stat, with the time of birth in the two fields that base/arch/machine.h names. */
struct cache_stat {
	uint64_t device, inode;
	uint32_t mode, links, uid, gid;
	uint64_t special_device;
	int64_t born_seconds, size;
	int32_t block_size, born_nanoseconds;
	int64_t blocks;
	struct cache_time accessed, modified, changed;
	int64_t unused;
};
#endif
