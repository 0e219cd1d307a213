/*
 * The guest's two interfaces. "lo" is its loopback. "eth0" leads to the supervisor, and its two networks hold
 * the name server, the guest, and the addresses that stand for names.
 */
#pragma once

#include <net/if.h>

#include "emulation/net/address.h"

#define INTERFACE_COUNT 2
#define HARDWARE_ADDRESS_SIZE 6
#define DNS_PORT 53

struct interface {
	const char *name;
	int index;
	unsigned flags, mtu;
	uint16_t hardware_type;
	uint8_t hardware_address[HARDWARE_ADDRESS_SIZE];
	struct ip_range v4, v6; /* `first` is the interface's own address */
};

extern const struct interface interfaces[INTERFACE_COUNT];
extern const struct ip gateway_v4, gateway_v6;
#define ETH0 (&interfaces[1])

const struct interface *interface_by_index(int index);
const struct interface *interface_by_name(const char *name);
/* The interface that traffic with this address passes. */
const struct interface *interface_towards(struct ip ip);
bool is_guest_address(struct ip ip);
bool is_broadcast_address(struct ip ip);
bool is_name_server(struct endpoint endpoint);
struct ip source_address_for(struct ip destination);
/* The last address of a range, which for IPv4 is its broadcast address. */
struct ip range_last(struct ip_range range);
