/* The interfaces, and the ioctls that describe them. */
#include "emulation/net/interfaces.h"

#include <linux/sockios.h>
#include <net/if_arp.h>

#include "emulation/core/memory.h"
#include "emulation/net/socket.h"

#define UP (IFF_UP | IFF_RUNNING)
#define ETH0_V6(last)                                                   \
	{                                                               \
		{                                                       \
			0xfd, 0x74, 0x72, 0x61, 0x70, 0x62, [15] = last \
		}                                                       \
	}

/* 198.18.0.0/15 is set aside for benchmarks, so no network that the host is on should be using it. */
const struct interface interfaces[INTERFACE_COUNT] = {
	{
		.name = "lo",
		.index = 1,
		.flags = UP | IFF_LOOPBACK,
		.mtu = 65536,
		.hardware_type = ARPHRD_LOOPBACK,
		.v4 = {IPV4(127, 0, 0, 1), IPV4_BITS(8)},
		.v6 = {{{[15] = 1}}, 128},
	},
	{
		.name = "eth0",
		.index = 2,
		.flags = UP | IFF_BROADCAST | IFF_MULTICAST,
		.mtu = 1500,
		.hardware_type = ARPHRD_ETHER,
		.hardware_address = {0x02, 0x00, 198, 18, 0, 2},
		.v4 = {IPV4(198, 18, 0, 2), IPV4_BITS(15)},
		.v6 = {ETH0_V6(2), 64},
	},
};

const struct ip gateway_v4 = IPV4(198, 18, 0, 1), gateway_v6 = ETH0_V6(1);

const struct interface *interface_by_index(int index)
{
	return index >= 1 && index <= INTERFACE_COUNT ? &interfaces[index - 1] : NULL;
}

const struct interface *interface_by_name(const char *name)
{
	for (size_t i = 0; i < INTERFACE_COUNT; i++)
		if (strncmp(name, interfaces[i].name, IFNAMSIZ) == 0)
			return &interfaces[i];
	return NULL;
}

const struct interface *interface_towards(struct ip ip)
{
	return ip_is_loopback(ip) ? &interfaces[0] : ETH0;
}

struct ip source_address_for(struct ip destination)
{
	const struct interface *interface = interface_towards(destination);
	return ip_is_v4(destination) ? interface->v4.first : interface->v6.first;
}

bool is_guest_address(struct ip ip)
{
	return ip_is_loopback(ip) || ip_equal(ip, source_address_for(ip));
}

struct ip range_last(struct ip_range range)
{
	for (unsigned bit = range.bits; bit < 128; bit++)
		range.first.bytes[bit / 8] |= 0x80 >> bit % 8;
	return range.first;
}

bool is_broadcast_address(struct ip ip)
{
	return ip_equal(ip, (struct ip)IPV4(255, 255, 255, 255)) ||
	       ip_equal(ip, range_last(interface_towards(ip)->v4));
}

bool is_name_server(struct endpoint endpoint)
{
	return endpoint_equal(endpoint, (struct endpoint){gateway_v4, DNS_PORT});
}

static void put_address(struct ifreq *request, struct ip ip)
{
	request->ifr_addr = address_from_endpoint((struct endpoint){ip, 0}, AF_INET).any;
}

static int list_interfaces(const struct call *call)
{
	struct ifconf list;
	struct ifreq entries[INTERFACE_COUNT] = {0};
	int err = guest_read(call, call->args[2], &list, sizeof(list));
	if (err)
		return err;
	size_t count = list.ifc_req ? MIN(INTERFACE_COUNT, MAX(list.ifc_len, 0) / sizeof(*entries))
				    : INTERFACE_COUNT;
	for (size_t i = 0; i < count; i++) {
		strcpy(entries[i].ifr_name, interfaces[i].name);
		put_address(&entries[i], interfaces[i].v4.first);
	}
	list.ifc_len = (int)(count * sizeof(*entries));
	if (list.ifc_req && count)
		err = guest_write(call, (uintptr_t)list.ifc_req, entries, list.ifc_len);
	return err ?: guest_write(call, call->args[2], &list, sizeof(list));
}

static int describe_interface(const struct interface *interface, unsigned command, struct ifreq *request)
{
	uint32_t netmask = htonl(UINT32_MAX << (128 - interface->v4.bits));
	switch (command) {
	case SIOCGIFNAME:
		strcpy(request->ifr_name, interface->name);
		return 0;
	case SIOCGIFINDEX:
		request->ifr_ifindex = interface->index;
		return 0;
	case SIOCGIFFLAGS:
		request->ifr_flags = (short)interface->flags;
		return 0;
	case SIOCGIFMTU:
		request->ifr_mtu = (int)interface->mtu;
		return 0;
	case SIOCGIFADDR:
	case SIOCGIFDSTADDR:
		put_address(request, interface->v4.first);
		return 0;
	case SIOCGIFNETMASK:
		put_address(request, ip_from_v4(&netmask));
		return 0;
	case SIOCGIFBRDADDR:
		put_address(request, interface->flags & IFF_BROADCAST ? range_last(interface->v4) : ipv4_any);
		return 0;
	case SIOCGIFHWADDR:
		request->ifr_hwaddr = (struct sockaddr){.sa_family = interface->hardware_type};
		memcpy(request->ifr_hwaddr.sa_data, interface->hardware_address, HARDWARE_ADDRESS_SIZE);
		return 0;
	case SIOCGIFMETRIC:
	case SIOCGIFTXQLEN:
	case SIOCGIFMAP:
		memset(&request->ifr_ifru, 0, sizeof(request->ifr_ifru));
		return 0;
	case SIOCETHTOOL:
		return -EOPNOTSUPP;
	default:
		return -EPERM;
	}
}

static int answer_ioctl(const struct call *call, unsigned command)
{
	if (command == SIOCATMARK)
		return guest_write(call, call->args[2], &(int){0}, sizeof(int));
	if (command == SIOCGIFCONF)
		return list_interfaces(call);
	if (command < SIOCGIFNAME || command > SIOCGIFMAP)
		return -ENOTTY;
	struct ifreq request;
	int err = guest_read(call, call->args[2], &request, sizeof(request));
	if (err)
		return err;
	const struct interface *interface = command == SIOCGIFNAME ? interface_by_index(request.ifr_ifindex)
								   : interface_by_name(request.ifr_name);
	err = interface ? describe_interface(interface, command, &request) : -ENODEV;
	return err ?: guest_write(call, call->args[2], &request, sizeof(request));
}

struct verdict socket_ioctl(struct call *call)
{
	struct socket *socket;
	int err = socket_of_call(call, &socket);
	return reply_error(err == -ENOTSOCK ? -ENOTTY : err ?: answer_ioctl(call, arg_flags(call, 1)));
}
