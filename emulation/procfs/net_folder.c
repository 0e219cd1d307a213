/* /proc/net and /proc/sys/net. */
#include "emulation/procfs/net_folder.h"

#include <sys/socket.h>

#include "emulation/net/network.h"
#include "emulation/procfs/files.h"

#define AFTER_ADDRESSES " st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode"
#define V4_HEADING "  sl  local_address rem_address  " AFTER_ADDRESSES
#define V6_HEADING \
	"  sl  local_address                         remote_address                       " AFTER_ADDRESSES
#define OF_DATAGRAMS " ref pointer drops\n"
#define NO_ADDRESS "00000000000000000000000000000000"

static int family_of(const char *name)
{
	return streq(name, "unix")      ? AF_UNIX
	       : streq(name, "netlink") ? AF_NETLINK
	       : strchr(name, '6')      ? AF_INET6
					: AF_INET;
}

static int write_sockets(const struct proc_location *location, struct buffer *out)
{
	const char *name = location->entry->name;
	buffer_add_text(out, location->entry->text);
	network_write_table(location->sandbox, family_of(name),
			    starts_with(name, "tcp")       ? SOCK_STREAM
			    : starts_with(name, "udplite") ? SOCK_UDPLITE
							   : SOCK_DGRAM,
			    out);
	return 0;
}

static size_t count_sockets(struct sandbox *sandbox, int family, int type)
{
	AUTO_BUFFER struct buffer rows = {0};
	return network_write_table(sandbox, family, type, &rows);
}

static int write_socket_counts(const struct proc_location *location, struct buffer *out)
{
	const int family = family_of(location->entry->name);
	const size_t tcp = count_sockets(location->sandbox, family, SOCK_STREAM);
	const size_t udp = count_sockets(location->sandbox, family, SOCK_DGRAM);
	const size_t lite = count_sockets(location->sandbox, family, SOCK_UDPLITE);
	if (family == AF_INET6)
		buffer_printf(out,
			      "TCP6: inuse %zu\nUDP6: inuse %zu\nUDPLITE6: inuse %zu\nRAW6: inuse 0\n"
			      "FRAG6: inuse 0 memory 0\n",
			      tcp, udp, lite);
	else
		buffer_printf(out,
			      "sockets: used %zu\nTCP: inuse %zu orphan 0 tw 0 alloc %zu mem 0\nUDP: inuse "
			      "%zu mem 0\n"
			      "UDPLITE: inuse %zu\nRAW: inuse 0\nFRAG: inuse 0 memory 0\n",
			      network_socket_count(location->sandbox), tcp, tcp, udp, lite);
	return 0;
}

/* Traffic is not counted. */
static int write_counters(const struct proc_location *location, struct buffer *out)
{
	buffer_printf(
		out,
		"Ip: Forwarding DefaultTTL InReceives InHdrErrors InAddrErrors ForwDatagrams InUnknownProtos "
		"InDiscards "
		"InDelivers OutRequests OutDiscards OutNoRoutes ReasmTimeout ReasmReqds ReasmOKs ReasmFails "
		"FragOKs "
		"FragFails FragCreates\nIp: 2 64 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n"
		"Icmp: InMsgs InErrors OutMsgs OutErrors\nIcmp: 0 0 0 0\n"
		"Tcp: RtoAlgorithm RtoMin RtoMax MaxConn ActiveOpens PassiveOpens AttemptFails EstabResets "
		"CurrEstab "
		"InSegs OutSegs RetransSegs InErrs OutRsts InCsumErrors\nTcp: 1 200 120000 -1 0 0 0 0 %zu 0 "
		"0 0 "
		"0 0 0\n"
		"Udp: InDatagrams NoPorts InErrors OutDatagrams RcvbufErrors SndbufErrors InCsumErrors\n"
		"Udp: 0 0 0 0 0 0 0\n",
		network_connection_count(location->sandbox));
	return 0;
}

/* The interfaces of emulation/net/interfaces.c. Their traffic is not counted. */
const struct entry network_entries[] = {
	FIXED("arp", "IP address       HW type     Flags       HW address            Mask     Device\n"),
	FIXED("dev_mcast", "2    eth0            1     0     333300000001\n2    eth0            1     0     "
			   "01005e000001\n"),
	FIXED("dev", "Inter-|   Receive                                                |  Transmit\n"
		     " face |bytes    packets errs drop fifo frame compressed multicast|"
		     "bytes    packets errs drop fifo colls carrier compressed\n"
		     "    lo: 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n"
		     "  eth0: 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n"),
	FIXED("if_inet6", "00000000000000000000000000000001 01 80 10 80       lo\n"
			  "fd747261706200000000000000000002 02 40 00 80     eth0\n"),
	/* Only the groups of all hosts, which every interface is in. */
	FIXED("igmp", "Idx\tDevice    : Count Querier\tGroup    Users Timer\tReporter\n"
		      "1\tlo        :     1      V3\n\t\t\t\t010000E0     1 0:00000000\t\t0\n"
		      "2\teth0      :     1      V3\n\t\t\t\t010000E0     1 0:00000000\t\t0\n"),
	FIXED("igmp6", "1    lo              ff020000000000000000000000000001     1 0000000C 0\n"
		       "2    eth0            ff020000000000000000000000000001     1 0000000C 0\n"),
	FIXED("route", "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n"
		       "eth0\t00000000\t010012C6\t0003\t0\t0\t0\t00000000\t0\t0\t0\n"),
	FIXED("ipv6_route",
	      "fd747261706200000000000000000000 40 " NO_ADDRESS " 00 " NO_ADDRESS
	      " 00000100 00000001 00000000 00000001     eth0\n" NO_ADDRESS " 00 " NO_ADDRESS
	      " 00 fd747261706200000000000000000001 00000400 00000001 00000000 00000003     eth0\n"
	      "00000000000000000000000000000001 80 " NO_ADDRESS " 00 " NO_ADDRESS
	      " 00000000 00000001 00000000 80200001       lo\n"),
	MADE("snmp", write_counters),
	MADE("sockstat", write_socket_counts),
	MADE("sockstat6", write_socket_counts),
	TABLE("netlink", write_sockets,
	      "sk               Eth Pid        Groups   Rmem     Wmem     Dump  Locks    Drops    Inode\n"),
	TABLE("tcp", write_sockets, V4_HEADING "\n"),
	TABLE("tcp6", write_sockets, V6_HEADING "\n"),
	TABLE("udp", write_sockets, V4_HEADING OF_DATAGRAMS),
	TABLE("udp6", write_sockets, V6_HEADING OF_DATAGRAMS),
	TABLE("udplite", write_sockets, V4_HEADING OF_DATAGRAMS),
	TABLE("udplite6", write_sockets, V6_HEADING OF_DATAGRAMS),
	TABLE("unix", write_sockets, "Num       RefCount Protocol Flags    Type St Inode Path\n"),
	/* A guest can have no socket of these kinds. */
	FIXED("icmp", V4_HEADING OF_DATAGRAMS),
	FIXED("icmp6", V6_HEADING OF_DATAGRAMS),
	FIXED("packet", "sk               RefCnt Type Proto  Iface R Rmem   User   Inode\n"),
	FIXED("raw", V4_HEADING OF_DATAGRAMS),
	FIXED("raw6", V6_HEADING OF_DATAGRAMS),
	{0},
};

/* Buffers and queues are the host's. The rest is how emulation/net behaves on any host. */
static const struct entry ipv4_settings[] = {
	FIXED("ip_default_ttl", "64\n"),
	FIXED("ip_forward", "0\n"),
	FIXED("ip_local_port_range", "32768\t60999\n"),
	FIXED("ip_unprivileged_port_start", "0\n"),
	FIXED("ping_group_range", "1\t0\n"),
	FIXED("tcp_congestion_control", "cubic\n"),
	FIXED("tcp_fastopen", "0\n"),
	FIXED("tcp_fin_timeout", "60\n"),
	FIXED("tcp_keepalive_intvl", "75\n"),
	FIXED("tcp_keepalive_probes", "9\n"),
	FIXED("tcp_keepalive_time", "7200\n"),
	COPIED("tcp_max_syn_backlog"),
	COPIED("tcp_rmem"),
	COPIED("tcp_wmem"),
	{0},
};

static const struct entry ipv6_interface_settings[] = {
	FIXED("disable_ipv6", "0\n"), FIXED("forwarding", "0\n"), {0}};

const struct entry network_settings[] = {
	FOLDER("core", ENTRIES(COPIED("rmem_default"), COPIED("rmem_max"), COPIED("somaxconn"),
			       COPIED("wmem_default"), COPIED("wmem_max"))),
	FOLDER("ipv4", ipv4_settings),
	FOLDER("ipv6", ENTRIES(FIXED("bindv6only", "0\n"),
			       FOLDER("conf", ENTRIES(FOLDER("all", ipv6_interface_settings),
						      FOLDER("default", ipv6_interface_settings),
						      FOLDER("eth0", ipv6_interface_settings),
						      FOLDER("lo", ipv6_interface_settings))))),
	{0},
};
