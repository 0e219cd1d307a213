/* /proc/net. */
#include <sys/socket.h>

#include "emulation/net/network.h"
#include "emulation/procfs/files.h"

static int write_sockets(const struct proc_location *location, struct buffer *out)
{
	const char *name = location->entry->name;
	int family = streq(name, "unix") ? AF_UNIX : strchr(name, '6') ? AF_INET6 : AF_INET;
	network_write_table(location->sandbox, family, starts_with(name, "tcp") ? SOCK_STREAM : SOCK_DGRAM,
			    out);
	return 0;
}

/* The interfaces of emulation/net/interfaces.c. Their traffic is not counted. */
const struct entry network_entries[] = {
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
	MADE("tcp", write_sockets),
	MADE("tcp6", write_sockets),
	MADE("udp", write_sockets),
	MADE("udp6", write_sockets),
	MADE("unix", write_sockets),
	{0},
};
