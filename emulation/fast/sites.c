#include "emulation/fast/sites.h"

static const int served_calls[] = {
#define SERVED(name) SYS_##name,
#include "guest/served_calls.def"
#undef SERVED
};

/* A site for any call comes after those for stat and open. */
static int rank_of(int number)
{
	for (size_t rank = 0; rank < ARRAY_SIZE(served_calls); rank++)
		if (served_calls[rank] == number)
			return (int)rank;
	return number == ANY_CALL ? 2 : -1;
}

bool call_is_served(int number)
{
	return number != ANY_CALL && rank_of(number) >= 0;
}

void sites_add(struct sites *sites, struct site site)
{
	if (rank_of(site.number) < 0 || sites->count == MAX_SITES)
		return;
	size_t place = sites->count++;
	for (; place && rank_of(sites->sites[place - 1].number) > rank_of(site.number); place--)
		sites->sites[place] = sites->sites[place - 1];
	sites->sites[place] = site;
}
