/*
 * Birth times. `struct stat` has no field for one, so ours keep it in two reserved words, and it goes
 * wherever the other attributes go, into the fast path's cache too. 0 says that it is not known.
 */
#pragma once

#include <sys/stat.h>

#include "base/arch/machine.h"

static inline struct timespec birth_of(const struct stat *st)
{
	return (struct timespec){(time_t)st->STAT_FIRST_SPARE, st->STAT_SECOND_SPARE};
}

static inline void set_birth(struct stat *st, struct timespec time)
{
	st->STAT_FIRST_SPARE = time.tv_sec;
	st->STAT_SECOND_SPARE = (int)time.tv_nsec;
}

/* Of a name in a host folder, or of `fd` itself if the name is "". Follows no link. */
int stat_with_birth(int fd, const char *name, struct stat *st);
