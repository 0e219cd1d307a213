/* IP addresses and ports as values. An IPv4 address is always kept in its IPv4-mapped IPv6 form. */
#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include "base/files.h"

struct ip {
	uint8_t bytes[16];
};

#define IPV4(a, b, c, d)                              \
	{                                             \
		{                                     \
			[10] = 0xff, 0xff, a, b, c, d \
		}                                     \
	}
#define IPV4_BITS(bits) (96 + (bits))

struct ip_range {
	struct ip first;
	unsigned bits;
};

struct endpoint {
	struct ip ip;
	uint16_t port;
};

/* A socket address of any family, as the kernel lays it out. */
struct socket_address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct sockaddr_un local;
		char bytes[sizeof(struct sockaddr_un) + 2]; /* a path that fills sun_path still ends */
	};
	socklen_t length;
};

extern const struct ip ipv4_any, ipv6_any, ipv4_loopback, ipv6_loopback;

static inline bool ip_equal(struct ip a, struct ip b)
{
	return memcmp(&a, &b, sizeof(a)) == 0;
}

static inline bool endpoint_equal(struct endpoint a, struct endpoint b)
{
	return ip_equal(a.ip, b.ip) && a.port == b.port;
}

struct ip ip_from_v4(const void *four_bytes);
bool ip_is_v4(struct ip ip);
bool ip_is_any(struct ip ip);
bool ip_is_loopback(struct ip ip);
bool ip_is_multicast(struct ip ip);
bool range_contains(struct ip_range range, struct ip ip);
bool range_covers(struct ip_range outer, struct ip_range inner);

/* The IPv4 address that a NAT64 or 6to4 address leads to. Any other comes back as it is. */
struct ip ip_unwrapped(struct ip ip);
/* Whether it is an ordinary address on the internet: not loopback, private, metadata, reserved or the like.
 */
bool ip_is_public(struct ip ip);
/* Whether it lies wholly inside one of the blocks that are not public. */
bool range_is_private(struct ip_range range);

/* Accepts only dotted quads and IPv6 text. */
bool ip_parse(const char *text, struct ip *ip);
bool port_parse(const char *text, uint16_t *port);
/* Cuts "HOST", "HOST:PORT", "[V6]:PORT" or a bare IPv6 address in place. `*port` is NULL if there is none. */
bool split_host_and_port(char *text, char **host, char **port);
struct short_text ip_text(struct ip ip);
struct short_text endpoint_text(struct endpoint endpoint);

/* With AF_UNSPEC, the family is that of the address. */
struct socket_address address_from_endpoint(struct endpoint endpoint, int family);
struct endpoint endpoint_from_address(const struct sockaddr *address);
