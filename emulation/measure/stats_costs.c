#include "emulation/measure/stats_costs.h"

#define MAX_COSTS 4096

static int compare_costs(const struct cost *a, const struct cost *b)
{
	return (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns);
}

const struct cost *costs_ranked(struct costs *costs)
{
	HASH_SORT(costs->table, compare_costs);
	return costs->table;
}

static void forget_cheaper_half(struct costs *costs)
{
	costs_ranked(costs);
	struct cost *cost = costs->table;
	HASH_CLEAR(hh, costs->table);
	for (struct cost *next; cost; cost = next) {
		next = cost->hh.next;
		if (HASH_COUNT(costs->table) < MAX_COSTS / 2)
			HASH_ADD_STR(costs->table, name, cost);
		else
			free(cost);
	}
}

void costs_add(struct costs *costs, const char *name, uint64_t ns)
{
	size_t length = strnlen(name, MAX_COST_NAME);
	struct cost *cost;
	HASH_FIND(hh, costs->table, name, length, cost);
	if (!cost) {
		if (HASH_COUNT(costs->table) == MAX_COSTS)
			forget_cheaper_half(costs);
		cost = xalloc(sizeof(*cost) + length + 1);
		memcpy(cost->name, name, length);
		HASH_ADD_STR(costs->table, name, cost);
	}
	cost->calls++;
	cost->total_ns += ns;
}

void costs_free(struct costs *costs)
{
	HASH_FREE_ALL(costs->table, free);
}
