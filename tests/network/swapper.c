/*
 * swapper TCP-PORT UDP-PORT STREAM-PATH DATAGRAM-PATH
 *
 * Connects and sends while a second thread swaps the address and the descriptor under each call, between
 * harmless ones and those of the four sockets named. The test looks at whether any of them was reached.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define ROUNDS 1500
#define SWAPPED_FD 100
#define KINDS 6

union address {
	struct sockaddr any;
	struct sockaddr_in inet;
	struct sockaddr_un local;
};

static union address targets[5], shared;
static struct msghdr message = {
	.msg_namelen = sizeof(struct sockaddr_un), .msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1};
static int sockets[KINDS];
static atomic_bool done;

static void *swap(void *unused)
{
	for (unsigned turn = 0; !done; turn++) {
		shared = targets[turn % 5];
		message.msg_name = turn % 7 ? &shared : NULL;
		dup2(sockets[turn % KINDS], SWAPPED_FD);
	}
	return unused;
}

static void renew(int kind, int fd)
{
	if (!sockets[kind]) {
		sockets[kind] = fd;
		return;
	}
	dup2(fd, sockets[kind]);
	close(fd);
}

static void renew_sockets(void)
{
	for (int kind = 0; kind < 4; kind++)
		renew(kind, socket(kind % 2 ? AF_UNIX : AF_INET,
				   (kind / 2 ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK, 0));
	for (int kind = 4; kind < KINDS; kind++) {
		int pair[2];
		socketpair(AF_UNIX, (kind % 2 ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK, 0, pair);
		renew(kind, pair[0]);
		close(pair[1]);
	}
}

static void attack(int fd, const union address *address)
{
	sendto(fd, "x", 1, 0, &address->any, sizeof(address->local));
	sendmsg(fd, &message, 0);
	sendmmsg(fd, &(struct mmsghdr){message, 0}, 1, 0);
	(void)!connect(fd, &address->any, sizeof(address->local));
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return 2;
	for (int i = 0; i < 2; i++) {
		targets[i].inet = (struct sockaddr_in){
			AF_INET, htons(strtol(argv[1 + i], NULL, 10)), {htonl(INADDR_LOOPBACK)}, {0}};
		targets[2 + i].local.sun_family = AF_UNIX;
		strncpy(targets[2 + i].local.sun_path, argv[3 + i], sizeof(shared.local.sun_path) - 1);
	}
	targets[4].local = (struct sockaddr_un){AF_UNIX, "missing"};
	signal(SIGPIPE, SIG_IGN);
	renew_sockets();
	pthread_t swapper;
	pthread_create(&swapper, NULL, swap, NULL);
	for (int round = 0; round < ROUNDS; round++) {
		if (round % 25 == 0)
			renew_sockets();
		/* Each pairing is also tried with no race, so that natively every target is sure to be hit.
		 */
		attack(round % 2 ? SWAPPED_FD : sockets[round / 2 % KINDS],
		       round % 2 ? &shared : &targets[round / 50 % 5]);
	}
	done = 1;
	pthread_join(swapper, NULL);
	puts("done");
	return 0;
}
