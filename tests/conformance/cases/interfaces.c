/* What programs learn of the network's interfaces. Only loopback is the same on every machine. */
#include "sockets.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netdb.h>

CASE(getifaddrs_finds_loopback)
{
	struct ifaddrs *list;
	MUST(getifaddrs(&list));
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		if (strcmp(entry->ifa_name, "lo") != 0 || entry->ifa_addr->sa_family != AF_INET)
			continue;
		struct address address = {.any = *entry->ifa_addr, .length = sizeof(address.v4)};
		if (!same_address(address, ip_address("127.0.0.1", 0)))
			continue;
		SHOW_HEX(entry->ifa_flags);
		SHOW_TEXT(inet_ntoa(((struct sockaddr_in *)entry->ifa_netmask)->sin_addr));
	}
	SHOW_TEXT(if_nameindex()[0].if_name);
}

CASE(interface_ioctls)
{
	int fd = MUST(socket(AF_INET, SOCK_DGRAM, 0));
	struct ifreq request = {.ifr_name = "lo"}, all[64];
	SHOW(if_nametoindex("lo"));
	SHOW(if_nametoindex("nothing0"));
	SHOW_TEXT(if_indextoname(1, (char[IF_NAMESIZE]){0}));
	SHOW(ioctl(fd, SIOCGIFFLAGS, &request));
	SHOW_HEX(request.ifr_flags);
	SHOW(ioctl(fd, SIOCSIFFLAGS, &request));
	SHOW(ioctl(fd, SIOCGIFNETMASK, &request));
	SHOW_TEXT(inet_ntoa(((struct sockaddr_in *)&request.ifr_addr)->sin_addr));
	SHOW(ioctl(fd, SIOCGIFHWADDR, &request));
	SHOW(request.ifr_hwaddr.sa_family);
	SHOW(ioctl(fd, SIOCGIFCONF, &(struct ifconf){sizeof(all), {.ifcu_req = all}}));
	SHOW_TEXT(all[0].ifr_name);
	SHOW(ioctl(open_new_file("f", ""), SIOCGIFFLAGS, &request));
}

static void ask_about_link(int fd, int type, int index)
{
	struct {
		struct nlmsghdr header;
		union {
			struct ifinfomsg link;
			struct nlmsgerr error;
		};
		char rest[8192];
	} message = {{NLMSG_LENGTH(sizeof(message.link)), type, NLM_F_REQUEST, 77, 0},
		     .link.ifi_index = index};
	struct address source;
	MUST(write(fd, &message, message.header.nlmsg_len));
	source.length = sizeof(source.storage);
	MUST(recvfrom(fd, &message, sizeof(message), 0, &source.any, &source.length));
	struct address local = name_of(fd);
	SHOW(source.length);
	SHOW(message.header.nlmsg_type);
	SHOW(message.header.nlmsg_seq);
	CHECK(message.header.nlmsg_pid == ((struct sockaddr_nl *)&local.any)->nl_pid);
	SHOW(message.header.nlmsg_type == NLMSG_ERROR ? message.error.error : message.link.ifi_type);
}

CASE(netlink_answers_and_refuses)
{
	int fd = MUST(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
	ask_about_link(fd, RTM_GETLINK, 1);
	ask_about_link(fd, RTM_GETLINK, INT_MAX);
	ask_about_link(fd, RTM_DELLINK, INT_MAX);
	TRY(socket(AF_NETLINK, SOCK_STREAM, NETLINK_ROUTE));
}

static void ask_for_route(int family, const char *destination, size_t size)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct rtattr first;
		char rest[1024];
	} message = {
		{NLMSG_LENGTH(sizeof(message.route) + RTA_SPACE(size)), RTM_GETROUTE, NLM_F_REQUEST, 1, 0},
		{.rtm_family = family},
		{RTA_LENGTH(size), RTA_DST},
		""};
	int fd = MUST(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
	heading(format("%zu bytes of %s", size, destination));
	CHECK(inet_pton(family, destination, message.rest) == 1);
	MUST(write(fd, &message, message.header.nlmsg_len));
	MUST(read(fd, &message, sizeof(message)));
	if (message.header.nlmsg_type == NLMSG_ERROR) {
		SHOW(((struct nlmsgerr *)NLMSG_DATA(&message))->error);
		return;
	}
	SHOW(message.route.rtm_type);
	SHOW(message.route.rtm_dst_len);
	const char *found[RTA_PREFSRC + 1] = {0};
	int left = RTM_PAYLOAD(&message.header);
	for (struct rtattr *part = &message.first; RTA_OK(part, left); part = RTA_NEXT(part, left))
		if (part->rta_type < COUNT_OF(found))
			found[part->rta_type] = RTA_DATA(part);
	char text[INET6_ADDRSTRLEN];
	SHOW_TEXT(inet_ntop(family, found[RTA_DST], text, sizeof(text)));
	SHOW_TEXT(inet_ntop(family, found[RTA_PREFSRC], text, sizeof(text)));
	SHOW(found[RTA_OIF] ? *found[RTA_OIF] : -1);
	CHECK(!found[RTA_GATEWAY]);
}

CASE(netlink_finds_the_route_to_an_address)
{
	ask_for_route(AF_INET, "127.0.0.1", 4);
	ask_for_route(AF_INET, "127.1.2.3", 4);
	ask_for_route(AF_INET, "127.0.0.1", 2);
	ask_for_route(AF_INET6, "::1", 16);
}

CASE(getaddrinfo_finds_localhost)
{
	struct addrinfo *found;
	SHOW(getaddrinfo("localhost", "80",
			 &(struct addrinfo){.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, &found));
	SHOW_TEXT(address_text((struct address){.any = *found->ai_addr, .length = found->ai_addrlen}));
	SHOW(getaddrinfo(NULL, "80", &(struct addrinfo){.ai_flags = AI_PASSIVE}, &found));
}

CASE(loopback_is_in_the_groups_of_all_hosts)
{
	CHECK(strstr(file_text("/proc/net/igmp"), "\t010000E0 "));
	CHECK(strstr(file_text("/proc/net/igmp6"), "1    lo              ff020000000000000000000000000001 "));
}

static void show_inet_entry(const char *table, int fd)
{
	FILE *file = fopen(format("/proc/net/%s", table), "r");
	char line[512], local[33], peer[33];
	unsigned local_port, peer_port, state;
	unsigned long inode;
	heading(table);
	while (fgets(line, sizeof(line), file)) {
		// NOLINTNEXTLINE(cert-err34-c): a line that does not match is skipped
		if (sscanf(line, "%*s %32[^:]:%x %32[^:]:%x %x %*s %*s %*s %*s %*s %lu", local, &local_port,
			   peer, &peer_port, &state, &inode) != 6 ||
		    inode != stat_of_fd(fd).st_ino)
			continue;
		CHECK((int)local_port == port_of(name_of(fd)));
		SHOW_TEXT(format("%s to %s, with port %d, state %u", local, peer, peer_port != 0, state));
		break;
	}
	fclose(file);
}

CASE(proc_lists_inet_sockets)
{
	int listener = new_listener(ip_address("127.0.0.1", 0));
	show_inet_entry("tcp", listener);
	show_inet_entry("udp", listener);
	show_inet_entry("tcp", new_client(listener));
	show_inet_entry("tcp6", new_listener(ip_address("::1", 0)));
	show_inet_entry("udp", bound_socket(SOCK_DGRAM, ip_address("127.0.0.1", 0)));
	show_inet_entry("udp6", bound_socket(SOCK_DGRAM, ip_address("::1", 0)));
	show_inet_entry("udp", MUST(socket(AF_INET, SOCK_DGRAM, 0)));
}

/* From the flags to the state. */
static char *unix_entry(const char *name)
{
	FILE *file = fopen("/proc/net/unix", "r");
	char line[512], *found = "none";
	while (fgets(line, sizeof(line), file))
		if (strstr(line, format(" %s\n", name)))
			found = format("%.16s", strchr(line, ':') + strlen(": 00000002 00000000 "));
	fclose(file);
	return found;
}

CASE(proc_lists_unix_sockets)
{
	char *path = format("socket-%d", getpid()), *abstract = format("@%s", path);
	int listener = new_listener(unix_address(path));
	bound_socket(SOCK_DGRAM, unix_address(abstract));
	SHOW_TEXT(unix_entry(path));
	SHOW_TEXT(unix_entry(abstract));
	MUST(close(listener));
	SHOW_TEXT(unix_entry(path));
}
