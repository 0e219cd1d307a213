/*
 * The names that guests have been allowed to look up. Each has a made-up address on eth0 that stands for it,
 * and the real addresses that it last had, which no guest is told. A `struct name` is good until the next
 * name_intern(), or for as long as someone waits on it.
 */
#pragma once

#include "emulation/net/state.h"

/* Past this the oldest gives up its made-up address. */
#define MAX_NAMES 16384
#define MAX_ADDRESSES_OF_NAME 16
#define MAX_LOOKUPS 256

struct name {
	struct host_name host;
	unsigned number;
	struct ip addresses[MAX_ADDRESSES_OF_NAME];
	size_t address_count;
	bool lookup_failed; /* as opposed to finding that there is no such name */

	struct names *names;
	uint64_t expires_ms;
	unsigned open_queries;
	bool is_awaited; /* its answers so far are not enough to go on with */
	struct timer patience;
	struct name_waiter *waiters;
	UT_hash_handle hh;
};

struct name_waiter {
	void (*done)(struct name_waiter *waiter, const struct name *name);
	struct name *name;
	struct name_waiter *prev, *next;
};

struct name *name_intern(struct network *network, const struct host_name *host);
struct ip name_address(const struct name *name, int family);
/* NULL if the address stands for no name. */
struct name *name_at(const struct network *network, struct ip ip);

/* Sends the name upstream unless its addresses are fresh. Returns false if `waiter` will be called later. */
bool name_resolve(struct name *name, struct name_waiter *waiter);
void name_stop_waiting(struct name_waiter *waiter);
/* Each is resolved anew at its next use, as its pins may have changed. */
void names_expire(struct network *network);
void names_destroy(struct network *network);
