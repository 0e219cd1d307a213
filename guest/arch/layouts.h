/* What the fast path lays out in its own way on each architecture. Assembly includes this too. */
#pragma once

#ifndef __ASSEMBLER__
#include <stdint.h>

struct cache_time {
	int64_t seconds, nanoseconds;
};
#endif

#ifdef __aarch64__
#include "guest/arch/aarch64/layouts.h"
#else
#include "guest/arch/x86_64/layouts.h"
#endif
