#include "emulation/net/address.h"

#include <arpa/inet.h>

const struct ip ipv4_any = IPV4(0, 0, 0, 0), ipv4_loopback = IPV4(127, 0, 0, 1);
const struct ip ipv6_any = {{0}}, ipv6_loopback = {{[15] = 1}};

static const struct ip_range all_of_v4 = {IPV4(0, 0, 0, 0), IPV4_BITS(0)};
static const struct ip_range global_v6 = {{{0x20}}, 3};
static const struct ip_range nat64 = {{{0, 0x64, 0xff, 0x9b}}, 96};
static const struct ip_range six_to_four = {{{0x20, 0x02}}, 16};

static const struct ip_range private_blocks[] = {
	{IPV4(0, 0, 0, 0), IPV4_BITS(8)}, /* reaches the host itself */
	{IPV4(10, 0, 0, 0), IPV4_BITS(8)},
	{IPV4(100, 64, 0, 0), IPV4_BITS(10)}, /* carrier NAT, and Alibaba's metadata */
	{IPV4(127, 0, 0, 0), IPV4_BITS(8)},
	{IPV4(168, 63, 129, 16), IPV4_BITS(32)}, /* Azure's host agent */
	{IPV4(169, 254, 0, 0), IPV4_BITS(16)},   /* link-local, and most clouds' metadata */
	{IPV4(172, 16, 0, 0), IPV4_BITS(12)},
	{IPV4(192, 0, 0, 0), IPV4_BITS(24)},   /* protocol assignments, and Oracle's metadata */
	{IPV4(192, 0, 2, 0), IPV4_BITS(24)},   /* documentation */
	{IPV4(192, 88, 99, 0), IPV4_BITS(24)}, /* 6to4 relays */
	{IPV4(192, 168, 0, 0), IPV4_BITS(16)},
	{IPV4(198, 18, 0, 0), IPV4_BITS(15)},   /* benchmarking */
	{IPV4(198, 51, 100, 0), IPV4_BITS(24)}, /* documentation */
	{IPV4(203, 0, 113, 0), IPV4_BITS(24)},  /* documentation */
	{IPV4(224, 0, 0, 0), IPV4_BITS(3)},     /* multicast, reserved and broadcast */
	{{{0}}, 96},                            /* unspecified, loopback and IPv4-compatible */
	{{{0, 0x64, 0xff, 0x9b, 0, 1}}, 48},    /* a site's own NAT64 */
	{{{0x20, 0x01}}, 23},                   /* protocol assignments, Teredo among them */
	{{{0x20, 0x01, 0x0d, 0xb8}}, 32},       /* documentation */
	{{{0x3f, 0xff}}, 20},                   /* documentation */
	{{{0xfc}}, 6},                          /* unique local, link-local, site-local and multicast */
};

struct ip ip_from_v4(const void *four_bytes)
{
	struct ip ip = ipv4_any;
	memcpy(&ip.bytes[12], four_bytes, 4);
	return ip;
}

bool range_contains(struct ip_range range, struct ip ip)
{
	unsigned whole = range.bits / 8, rest = range.bits % 8;
	if (memcmp(range.first.bytes, ip.bytes, whole) != 0)
		return false;
	return !rest || (range.first.bytes[whole] ^ ip.bytes[whole]) >> (8 - rest) == 0;
}

bool range_covers(struct ip_range outer, struct ip_range inner)
{
	return outer.bits <= inner.bits && range_contains(outer, inner.first);
}

bool ip_is_v4(struct ip ip)
{
	return range_contains(all_of_v4, ip);
}

bool ip_is_any(struct ip ip)
{
	return ip_equal(ip, ipv4_any) || ip_equal(ip, ipv6_any);
}

bool ip_is_loopback(struct ip ip)
{
	return ip_is_v4(ip) ? ip.bytes[12] == 127 : ip_equal(ip, ipv6_loopback);
}

bool ip_is_multicast(struct ip ip)
{
	return ip_is_v4(ip) ? ip.bytes[12] >> 4 == 0xe : ip.bytes[0] == 0xff;
}

struct ip ip_unwrapped(struct ip ip)
{
	if (range_contains(nat64, ip))
		return ip_from_v4(&ip.bytes[12]);
	return range_contains(six_to_four, ip) ? ip_from_v4(&ip.bytes[2]) : ip;
}

bool range_is_private(struct ip_range range)
{
	for (size_t i = 0; i < ARRAY_SIZE(private_blocks); i++)
		if (range_covers(private_blocks[i], range))
			return true;
	return false;
}

bool ip_is_public(struct ip ip)
{
	ip = ip_unwrapped(ip);
	return (ip_is_v4(ip) || range_contains(global_v6, ip)) &&
	       !range_is_private((struct ip_range){ip, 128});
}

bool ip_parse(const char *text, struct ip *ip)
{
	*ip = ipv4_any;
	return inet_pton(AF_INET, text, &ip->bytes[12]) == 1 || inet_pton(AF_INET6, text, ip->bytes) == 1;
}

bool port_parse(const char *text, uint16_t *port)
{
	uint64_t number;
	if (!parse_decimal(text, UINT16_MAX, &number) || !number)
		return false;
	*port = (uint16_t)number;
	return true;
}

bool split_host_and_port(char *text, char **host, char **port)
{
	char *colon = strrchr(text, ':');
	*host = text;
	*port = NULL;
	if (text[0] == '[') {
		char *end = strchr(text, ']');
		if (!end || (end[1] && end[1] != ':'))
			return false;
		*host = text + 1;
		*port = end[1] ? end + 2 : NULL;
		*end = '\0';
	} else if (colon && (colon == strchr(text, ':') || memchr(text, '/', colon - text))) {
		*colon = '\0';
		*port = colon + 1;
	}
	return **host != '\0';
}

struct short_text ip_text(struct ip ip)
{
	struct short_text text;
	if (ip_is_v4(ip))
		inet_ntop(AF_INET, &ip.bytes[12], text.text, sizeof(text.text));
	else
		inet_ntop(AF_INET6, ip.bytes, text.text, sizeof(text.text));
	return text;
}

struct short_text endpoint_text(struct endpoint endpoint)
{
	return short_printf(ip_is_v4(endpoint.ip) ? "%s:%u" : "[%s]:%u", ip_text(endpoint.ip).text,
			    endpoint.port);
}

struct socket_address address_from_endpoint(struct endpoint endpoint, int family)
{
	struct socket_address address = {.bytes = {0}};
	if (family == AF_INET || (family == AF_UNSPEC && ip_is_v4(endpoint.ip))) {
		address.v4.sin_family = AF_INET;
		address.v4.sin_port = htons(endpoint.port);
		memcpy(&address.v4.sin_addr, &endpoint.ip.bytes[12], 4);
		address.length = sizeof(address.v4);
	} else {
		address.v6.sin6_family = AF_INET6;
		address.v6.sin6_port = htons(endpoint.port);
		memcpy(&address.v6.sin6_addr, endpoint.ip.bytes, 16);
		address.length = sizeof(address.v6);
	}
	return address;
}

struct endpoint endpoint_from_address(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET) {
		const struct sockaddr_in *v4 = (const void *)address;
		return (struct endpoint){ip_from_v4(&v4->sin_addr), ntohs(v4->sin_port)};
	}
	const struct sockaddr_in6 *v6 = (const void *)address;
	struct endpoint endpoint = {.port = ntohs(v6->sin6_port)};
	memcpy(endpoint.ip.bytes, &v6->sin6_addr, 16);
	return endpoint;
}
