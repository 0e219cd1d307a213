#include "emulation/net/dns/names.h"

#include "base/clock.h"
#include "emulation/net/dns/lookups.h"
#include "emulation/net/interfaces.h"

/* Made-up addresses are eth0's with these last two bytes and up: 198.18.1.0, 198.18.1.1, ... */
#define FIRST_NUMBER 256
#define SHORTEST_MEMORY_MS 1000
#define LONGEST_MEMORY_MS 30000
/* Some resolvers drop one kind of question. Many hosts have no route for IPv6, so an IPv4 answer gets a
 * second try. */
#define PATIENCE_FOR_IPV6_MS 50
#define PATIENCE_FOR_IPV4_MS 2000
/* Those that nobody waits for any more included. */
#define MAX_OPEN_LOOKUPS (MAX_NAMES / 4)

struct names {
	struct network *network;
	struct name *by_text;
	struct name **by_number;
	size_t count;
	unsigned next_to_reuse, open_lookups, awaited_lookups;
};

static struct name *reuse_name(struct names *names)
{
	struct name *name;
	do
		name = names->by_number[names->next_to_reuse++ % MAX_NAMES];
	while (name->open_queries || name->waiters);
	HASH_DEL(names->by_text, name);
	*name = (struct name){.number = name->number};
	return name;
}

struct name *name_intern(struct network *network, const struct host_name *host)
{
	if (!network->names) {
		network->names = NEW(struct names);
		network->names->network = network;
	}
	struct names *names = network->names;
	struct name *name;
	HASH_FIND_STR(names->by_text, host->text, name);
	if (name)
		return name;
	if (names->count < MAX_NAMES) {
		name = NEW(struct name);
		name->number = names->count;
		APPEND(names->by_number, names->count) = name;
	} else {
		name = reuse_name(names);
	}
	name->host = *host;
	name->names = names;
	HASH_ADD_STR(names->by_text, host.text, name);
	return name;
}

struct ip name_address(const struct name *name, int family)
{
	struct ip ip = family == AF_INET ? ETH0->v4.first : ETH0->v6.first;
	ip.bytes[14] = (FIRST_NUMBER + name->number) >> 8;
	ip.bytes[15] = (FIRST_NUMBER + name->number) & 0xff;
	return ip;
}

struct name *name_at(const struct network *network, struct ip ip)
{
	size_t number = (size_t)(ip.bytes[14] << 8 | ip.bytes[15]) - FIRST_NUMBER;
	if (!network->names || number >= network->names->count)
		return NULL;
	struct name *name = network->names->by_number[number];
	return ip_equal(ip, name_address(name, ip_is_v4(ip) ? AF_INET : AF_INET6)) ? name : NULL;
}

/* IPv4 goes first: many hosts have an IPv6 address but no route. */
static void add_address(struct name *name, struct ip ip)
{
	if (name->address_count == MAX_ADDRESSES_OF_NAME)
		return;
	size_t at = name->address_count++;
	for (; at && ip_is_v4(ip) && !ip_is_v4(name->addresses[at - 1]); at--)
		name->addresses[at] = name->addresses[at - 1];
	name->addresses[at] = ip;
}

static void stop_awaiting(struct name *name)
{
	timer_disarm(name->names->network->reactor, &name->patience);
	name->names->awaited_lookups -= name->is_awaited;
	name->is_awaited = false;
	/* The last waiter may have the record used again, for another lookup. */
	for (struct name_waiter *waiter; !name->is_awaited && (waiter = name->waiters);) {
		name_stop_waiting(waiter);
		waiter->done(waiter, name);
	}
}

static void on_patience_over(struct timer *timer)
{
	stop_awaiting(CONTAINER_OF(timer, struct name, patience));
}

static void on_resolution(void *context, const struct resolution *resolution)
{
	struct name *name = context;
	uint64_t now = monotonic_ms();
	for (size_t i = 0; i < resolution->count; i++)
		add_address(name, resolution->addresses[i]);
	name->lookup_failed |= resolution->failed;
	if (resolution->count)
		name->expires_ms = MIN(name->expires_ms,
				       now + MAX(resolution->ttl_seconds * 1000ULL, SHORTEST_MEMORY_MS));
	if (name->open_queries > 1) {
		name->open_queries--;
		name->patience.fire = on_patience_over;
		if (resolution->count || resolution->is_missing)
			timer_arm(name->names->network->reactor, &name->patience,
				  resolution->count && ip_is_v4(resolution->addresses[0])
					  ? PATIENCE_FOR_IPV6_MS
					  : PATIENCE_FOR_IPV4_MS);
		return;
	}
	if (!name->address_count && !name->names->network->egress.proxy.port)
		name->expires_ms = now + SHORTEST_MEMORY_MS;
	name->expires_ms = MAX(name->expires_ms, now + SHORTEST_MEMORY_MS);
	name->names->open_lookups--;
	name->open_queries = 0;
	stop_awaiting(name);
}

static bool use_pins(struct name *name)
{
	const struct net_rules *rules = &name->names->network->egress.rules;
	for (size_t i = 0; i < rules->pin_count; i++)
		if (streq(rules->pins[i].name.text, name->host.text))
			add_address(name, rules->pins[i].ip);
	return name->address_count;
}

static void look_up(struct name *name)
{
	struct names *names = name->names;
	name->address_count = 0;
	if (use_pins(name)) {
		name->expires_ms = UINT64_MAX;
		return;
	}
	name->lookup_failed =
		names->awaited_lookups >= MAX_LOOKUPS || names->open_lookups >= MAX_OPEN_LOOKUPS;
	if (name->lookup_failed)
		return;
	names->open_lookups++;
	names->awaited_lookups++;
	name->is_awaited = true;
	name->open_queries = 2;
	name->expires_ms = monotonic_ms() + LONGEST_MEMORY_MS;
	lookup_start(names->network, &name->host, AF_INET, on_resolution, name);
	lookup_start(names->network, &name->host, AF_INET6, on_resolution, name);
}

bool name_resolve(struct name *name, struct name_waiter *waiter)
{
	if (!name->open_queries && name->expires_ms <= monotonic_ms())
		look_up(name);
	if (!name->is_awaited)
		return true;
	waiter->name = name;
	DL_APPEND(name->waiters, waiter);
	return false;
}

void name_stop_waiting(struct name_waiter *waiter)
{
	if (waiter->name)
		DL_DELETE(waiter->name->waiters, waiter);
	waiter->name = NULL;
}

void names_expire(struct network *network)
{
	for (size_t i = 0; network->names && i < network->names->count; i++)
		network->names->by_number[i]->expires_ms = 0;
}

void names_destroy(struct network *network)
{
	struct names *names = network->names;
	if (!names)
		return;
	lookups_destroy(network);
	HASH_FREE_ALL(names->by_text, free);
	free(names->by_number);
	free(TAKE(network->names));
}
