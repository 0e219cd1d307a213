/* Finds the word that was probably meant, for "did you mean". */
#pragma once

#include "base/base.h"

struct suggestion {
	const char *typed;
	const char *word; /* the nearest so far; NULL while none is near enough */
	size_t distance;
};

void suggestion_consider(struct suggestion *best, const char *word);
