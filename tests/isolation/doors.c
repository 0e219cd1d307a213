/*
 * Knocks at the doors by which kernel bugs have been reached, and prints each answer. A knock is one plain
 * call, often with arguments that the kernel refuses at once. Each has a process of its own.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE getpagesize()
#define NOTIFICATION_PIPE O_EXCL
#define IPTABLES_GET_INFO 64

#define KNOCK(name, call)                                                                          \
	do {                                                                                       \
		if (fork() == 0) {                                                                 \
			const long result = (long)(call);                                          \
			dprintf(1, "%s %s\n", name, result == -1 ? strerrorname_np(errno) : "ok"); \
			_exit(0);                                                                  \
		}                                                                                  \
		wait(NULL);                                                                        \
	} while (0)

static void *map(int flags)
{
	return mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

/* Of no device. */
static long ask_for_qdiscs(void)
{
	struct {
		struct nlmsghdr header;
		char body[256];
	} message = {{NLMSG_LENGTH(sizeof(struct tcmsg)), RTM_GETQDISC, NLM_F_REQUEST | NLM_F_ACK, 1, 0},
		     {0}};
	const int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	if (send(fd, &message, message.header.nlmsg_len, 0) < 0 || recv(fd, &message, sizeof(message), 0) < 0)
		return -1;
	errno = -((struct nlmsgerr *)message.body)->error;
	return message.header.nlmsg_type == NLMSG_ERROR ? -1 : 0;
}

static void knock_at_sockets(void)
{
	const int tcp = socket(AF_INET, SOCK_STREAM, 0);
	int pair[2];
	socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
	KNOCK("packet-socket", socket(AF_PACKET, SOCK_RAW, 0));
	KNOCK("crypto-socket", socket(AF_ALG, SOCK_SEQPACKET, 0));
	KNOCK("vsock", socket(AF_VSOCK, SOCK_STREAM, 0));
	KNOCK("netfilter-netlink", socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER));
	KNOCK("iptables-option", getsockopt(tcp, IPPROTO_IP, IPTABLES_GET_INFO, "", &(socklen_t){0}));
	KNOCK("traffic-control", ask_for_qdiscs());
	KNOCK("upper-layer-protocol", setsockopt(tcp, IPPROTO_TCP, TCP_ULP, "", 0));
	KNOCK("route-advice",
	      setsockopt(socket(AF_INET, SOCK_DGRAM, 0), SOL_SOCKET, SO_CNX_ADVICE, &(int){0}, sizeof(int)));
	KNOCK("urgent-data", send(pair[0], "x", 1, MSG_OOB));
}

static void knock_at_pipes(int file)
{
	int ends[2], others[2];
	if (pipe(ends))
		return;
	KNOCK("splice", splice(file, &(off_t){0}, ends[1], NULL, 1, 0));
	KNOCK("vmsplice", vmsplice(ends[1], &(struct iovec){"x", 1}, 1, 0));
	KNOCK("sendfile", sendfile(ends[1], file, &(off_t){0}, 1));
	KNOCK("copy-file-range", copy_file_range(file, &(off_t){0}, memfd_create("", 0), NULL, 0, 0));
	KNOCK("notification-pipe", pipe2(others, NOTIFICATION_PIPE));
}

static void knock_at_timers_and_locks(void)
{
	int word = 0, other = 0;
	KNOCK("requeue-pi", syscall(SYS_futex, &word, FUTEX_CMP_REQUEUE_PI, 1, 0, &other, 0));
	KNOCK("wait-requeue-pi", syscall(SYS_futex, &word, FUTEX_WAIT_REQUEUE_PI, 1, NULL, &other));
	KNOCK("lock-pi", syscall(SYS_futex, &word, FUTEX_TRYLOCK_PI));
	KNOCK("cpu-timer", syscall(SYS_timer_create, CLOCK_PROCESS_CPUTIME_ID, NULL, &word));
	KNOCK("cpu-sleep", syscall(SYS_clock_nanosleep, CLOCK_PROCESS_CPUTIME_ID, TIMER_ABSTIME,
				   &(struct timespec){0, 1}, NULL));
	KNOCK("cpu-itimer", setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL));
	KNOCK("alarm-clock", syscall(SYS_timerfd_create, CLOCK_BOOTTIME_ALARM, 0));
	KNOCK("sysv", syscall(SYS_semctl, -1, 0, 0));
}

int main(int argc, char **argv)
{
	KNOCK("user-namespace", unshare(CLONE_NEWUSER));
	KNOCK("mount", syscall(SYS_mount, NULL, NULL, NULL, 0, NULL));
	KNOCK("fs-context", syscall(SYS_fsconfig, -1, 0, NULL, NULL, 0));
	KNOCK("bpf", syscall(SYS_bpf, -1, NULL, 0));
	KNOCK("perf", syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0));
	KNOCK("io-uring", syscall(SYS_io_uring_setup, 0, NULL));
	KNOCK("sound", open("/dev/snd", O_RDONLY));
	KNOCK("locked-mapping", map(MAP_LOCKED));
	KNOCK("huge-mapping", map(MAP_HUGETLB | MAP_NORESERVE));
	KNOCK("remap-and-keep", mremap(map(0), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL));
	knock_at_sockets();
	knock_at_pipes(open(argv[argc - 1], O_RDONLY));
	knock_at_timers_and_locks();
	return 0;
}
