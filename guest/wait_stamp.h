/*
 * The tracer must know when an epoll_wait began, to resume it for the time that is left. So one with a
 * timeout traps, unless the fast path has written the time into the upper half of the timeout's register,
 * which the kernel ignores. A guest that forges it only upsets its own timeout.
 */
#pragma once

#include <stdint.h>

#define WAIT_TIMEOUT_ARGUMENT 3
#define WAIT_IS_STAMPED (1ULL << 63)
/* A timeout below this many milliseconds is simply begun again. */
#define SHORTEST_STAMPED_WAIT 8

/* `now_ms` is on CLOCK_MONOTONIC, rounded up. */
static inline uint64_t wait_stamped(int timeout, uint64_t now_ms)
{
	return WAIT_IS_STAMPED | now_ms << 32 | (uint32_t)timeout;
}

static inline uint64_t wait_age_ms(uint64_t stamped, uint64_t now_ms)
{
	return (now_ms - (stamped >> 32)) & INT32_MAX;
}
