#include "emulation/net/tcp_maker.h"

#include <linux/netlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/files.h"

#define LARGEST_BATCH 32
#define ORDER_DIAG 0

union batch {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(LARGEST_BATCH * sizeof(int))];
};

/* It goes with the process's confinement, so all the sandboxes of a tree share it. */
static struct {
	pid_t pid;
	int channel;
	bool has_own_network;
	int spares[LARGEST_BATCH];
	size_t spare_count;
	uint8_t last_order;
} maker;

static int make_socket(void)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &(int){LOOPBACK_INDEX}, sizeof(int)))
		return -1;
	return take_fd(&fd);
}

int open_own_diag(void)
{
	return or_errno(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG));
}

static void make_own_network(void)
{
	if (unshare(CLONE_NEWNET) && unshare(CLONE_NEWUSER | CLONE_NEWNET))
		return;
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
	ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP});
}

static bool fill_order(int channel, size_t wanted)
{
	union batch batch = {0};
	int *fds = (int *)CMSG_DATA(&batch.header);
	size_t count = 0;
	while (count < wanted && (fds[count] = make_socket()) >= 0)
		count++;
	if (wanted == ORDER_DIAG)
		count = (fds[0] = open_own_diag()) >= 0;
	batch.header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
	struct msghdr message = {.msg_iov = &(struct iovec){"+", 1},
				 .msg_iovlen = 1,
				 .msg_control = &batch,
				 .msg_controllen = batch.header.cmsg_len};
	sendmsg(channel, &message, MSG_NOSIGNAL);
	/* The last word comes only now, so that no close of a guest's has to wait for ours. */
	close_all_but(&channel, 1);
	return send(channel, "", 1, MSG_NOSIGNAL) == 1;
}

static _Noreturn void serve(int channel)
{
	/* It ends with the supervisor, and not at a signal that is meant for the command. */
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "trapbox-sockets");
	close_all_but(&channel, 1);
	/* This limit is also the one on all the descriptors that the user has in messages. */
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	if (maker.has_own_network)
		make_own_network();
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
	if (capset(&header, none))
		_exit(EXIT_TRAPBOX_ERROR);
	for (uint8_t count;
	     recv(channel, &count, 1, 0) == 1 && fill_order(channel, MIN(count, LARGEST_BATCH));)
		;
	_exit(0);
}

int tcp_maker_start(bool host_has_loopback)
{
	maker.has_own_network = !host_has_loopback;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return or_errno(-1);
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	pid_t pid = or_errno(fork());
	if (pid < 0)
		return pid;
	if (pid == 0)
		serve(theirs);
	maker.pid = pid;
	maker.channel = take_fd(&ours);
	return 0;
}

/* Returns how many came. */
static int place_order(uint8_t order, int *fds)
{
	union batch batch;
	char word;
	struct msghdr message = {.msg_iov = &(struct iovec){&word, 1},
				 .msg_iovlen = 1,
				 .msg_control = &batch,
				 .msg_controllen = sizeof(batch)};
	if (!maker.pid || TEMP_FAILURE_RETRY(send(maker.channel, &order, 1, MSG_NOSIGNAL)) != 1 ||
	    TEMP_FAILURE_RETRY(recvmsg(maker.channel, &message, MSG_CMSG_CLOEXEC)) != 1)
		return -ENOBUFS;
	if (word)
		TEMP_FAILURE_RETRY(recv(maker.channel, &word, 1, 0));
	if (!CMSG_FIRSTHDR(&message))
		return message.msg_flags & MSG_CTRUNC ? -ENFILE : -ENOBUFS;
	size_t size = batch.header.cmsg_len - CMSG_LEN(0);
	memcpy(fds, CMSG_DATA(&batch.header), size);
	return (int)(size / sizeof(int));
}

/* A guest that keeps asking gets them in larger batches. */
int tcp_maker_take(void)
{
	if (!maker.spare_count) {
		maker.last_order = MIN(maker.last_order * 2 ?: 1, LARGEST_BATCH);
		int count = place_order(maker.last_order, maker.spares);
		if (count <= 0)
			return count ?: -ENFILE;
		maker.spare_count = count;
	}
	return maker.spares[--maker.spare_count];
}

int tcp_maker_open_diag(void)
{
	int fds[LARGEST_BATCH];
	if (!maker.has_own_network)
		return open_own_diag();
	return place_order(ORDER_DIAG, fds) == 1 ? fds[0] : -ENOBUFS;
}

void tcp_maker_drop_spares(void)
{
	while (maker.spare_count)
		close(maker.spares[--maker.spare_count]);
	maker.last_order = 0;
}

void tcp_maker_stop(void)
{
	if (!maker.pid)
		return;
	tcp_maker_drop_spares();
	shutdown(maker.channel, SHUT_RDWR);
	close(maker.channel);
	waitpid(maker.pid, NULL, 0);
	maker.pid = 0;
}
