#include "emulation/net/tcp_maker.h"

#include <linux/netlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/broker.h"

#define ORDER_DIAG 0

/* It goes with the process's confinement, so all the sandboxes of a tree share it. */
static struct {
	struct helper helper;
	bool has_own_network;
	int spares[MAX_HELPER_FDS];
	size_t spare_count;
	uint8_t last_order;
} maker;

static int make_socket(void)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof("lo")))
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
	int fds[MAX_HELPER_FDS];
	size_t count = 0;
	while (count < wanted && (fds[count] = make_socket()) >= 0)
		count++;
	if (wanted == ORDER_DIAG)
		count = (fds[0] = open_own_diag()) >= 0;
	send_fds(channel, (struct iovec){"+", 1}, fds, count);
	/* The last word comes only now, so that no close of a guest's has to wait for ours. */
	close_all_but(&channel, 1);
	return send(channel, "", 1, MSG_NOSIGNAL) == 1;
}

static void serve(int channel)
{
	raise_descriptor_limit();
	if (maker.has_own_network)
		make_own_network();
	helper_drop_capabilities();
	for (uint8_t count;
	     recv(channel, &count, 1, 0) == 1 && fill_order(channel, MIN(count, MAX_HELPER_FDS));)
		;
}

int tcp_maker_fork(struct helper *helper)
{
	return helper_start(helper, "trapbox-sockets", serve);
}

int tcp_maker_start_apart(void)
{
	maker.has_own_network = true;
	return tcp_maker_fork(&maker.helper);
}

/* Returns how many came. */
static int place_order(uint8_t order, int *fds)
{
	char word;
	int count = MAX_HELPER_FDS;
	if ((!maker.helper.pid &&
	     (!broker_is_in_use() || broker_start_helper(&maker.helper, BROKER_TCP_MAKER))) ||
	    TEMP_FAILURE_RETRY(send(maker.helper.socket, &order, 1, MSG_NOSIGNAL)) != 1 ||
	    receive_fds(maker.helper.socket, (struct iovec){&word, 1}, fds, &count) != 1)
		return -ENOBUFS;
	if (word)
		TEMP_FAILURE_RETRY(recv(maker.helper.socket, &word, 1, 0));
	return count ?: -ENOBUFS;
}

/* A guest that keeps asking gets them in larger batches. */
int tcp_maker_take(void)
{
	if (!maker.spare_count) {
		maker.last_order = MIN(maker.last_order * 2 ?: 1, MAX_HELPER_FDS);
		int count = place_order(maker.last_order, maker.spares);
		if (count <= 0)
			return count ?: -ENFILE;
		maker.spare_count = count;
	}
	return maker.spares[--maker.spare_count];
}

int tcp_maker_open_diag(void)
{
	int fds[MAX_HELPER_FDS];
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
	tcp_maker_drop_spares();
	helper_stop(&maker.helper);
}
