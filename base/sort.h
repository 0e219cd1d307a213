/* Comparisons for qsort() and bsearch(). */
#pragma once

#include <sys/types.h>

/* Also for descriptors and pids. */
static inline int compare_ints(const void *a, const void *b)
{
	return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static inline int compare_inodes(const void *a, const void *b)
{
	return (*(const ino_t *)a > *(const ino_t *)b) - (*(const ino_t *)a < *(const ino_t *)b);
}
