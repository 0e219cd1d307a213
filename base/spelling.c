#include "base/spelling.h"

#include <ctype.h>

#define MAX_WORD 32

/* Letters added, dropped, replaced or swapped with a neighbour. Case is ignored. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t cost[MAX_WORD + 1][MAX_WORD + 1];
	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
			size_t least = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
			least = MIN(least, cost[i - 1][j - 1] + differ);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				least = MIN(least, cost[i - 2][j - 2] + 1);
			cost[i][j] = least;
		}
	}
	return cost[a_length][b_length];
}

void suggestion_consider(struct suggestion *best, const char *word)
{
	size_t typed_length = strlen(best->typed), length = strlen(word);
	if (typed_length > MAX_WORD || length > MAX_WORD)
		return;
	size_t distance = edit_distance(best->typed, typed_length, word, length);
	bool one_holds_the_other = MIN(typed_length, length) >= 3 &&
				   (strcasestr(word, best->typed) || strcasestr(best->typed, word));
	if (distance > MAX(1, typed_length / 3) && !one_holds_the_other)
		return;
	if (!best->word || distance < best->distance) {
		best->word = word;
		best->distance = distance;
	}
}
