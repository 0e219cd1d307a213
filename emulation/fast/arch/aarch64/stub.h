/* The instructions of a site's stub; see guest/arch/aarch64/layouts.h. */
#pragma once

#include "emulation/core/arch/registers.h"

#define BRANCH 0x14000000U
#define BRANCH_REACH_BITS 26

struct stub {
	uint32_t moved, keep, call;
	struct {
		uint32_t reload, branch;
	} miss, hit;
};

static inline uint64_t branch_target(uint64_t address, uint32_t branch)
{
	return address + ((int32_t)(branch << (32 - BRANCH_REACH_BITS)) >> (30 - BRANCH_REACH_BITS));
}
