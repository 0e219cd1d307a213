/*
 * Times sockets.
 *
 *   sockets serve                          prints a loopback port, and serves it until stdin ends
 *   sockets MILLISECONDS JOB [HOST PORT]   prints the job's mean cost in microseconds
 *
 * With no HOST, the job runs against a server of its own.
 */
#include <err.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define REQUEST_SIZE 1024
#define BULK_SIZE (1 << 20)

static char buffer[BULK_SIZE];
static struct sockaddr_in address = {.sin_family = AF_INET};
static int listener, peer;

static long must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static bool take(int fd, size_t size)
{
	for (ssize_t count; size; size -= count)
		if ((count = read(fd, buffer, size)) <= 0)
			return false;
	return true;
}

static bool give(int fd, size_t size)
{
	for (ssize_t count; size; size -= count)
		if ((count = send(fd, buffer, size, MSG_NOSIGNAL)) <= 0)
			return false;
	return true;
}

static int bound_socket(int type)
{
	int fd = must(socket(AF_INET, type, 0), "socket");
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	must(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind");
	must(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}), "getsockname");
	if (type == SOCK_STREAM)
		must(listen(fd, SOMAXCONN), "listen");
	return fd;
}

static int dial(void)
{
	int fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
	must(connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
	return fd;
}

/* A client's first byte is the first letter of its job. */
static void serve_client(void)
{
	int fd = must(accept(listener, NULL, NULL), "accept");
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	int job = take(fd, 1) ? buffer[0] : 0;
	while (job == 'd'   ? give(fd, BULK_SIZE)
	       : job == 'u' ? take(fd, BULK_SIZE)
			    : take(fd, REQUEST_SIZE) && give(fd, REQUEST_SIZE))
		;
	close(fd);
}

static void serve_until_input_ends(void)
{
	listener = bound_socket(SOCK_STREAM);
	printf("%d\n", ntohs(address.sin_port));
	fflush(stdout);
	struct pollfd ready[] = {{STDIN_FILENO, POLLIN, 0}, {listener, POLLIN, 0}};
	while (must(poll(ready, 2, -1), "poll") && !ready[0].revents)
		serve_client();
}

static bool request(void)
{
	return give(peer, REQUEST_SIZE) && take(peer, REQUEST_SIZE);
}

static bool download(void)
{
	return take(peer, BULK_SIZE);
}

static bool upload(void)
{
	return give(peer, BULK_SIZE);
}

static bool connect_and_accept(void)
{
	struct sockaddr_in client;
	int fd = dial(),
	    accepted = accept(listener, (struct sockaddr *)&client, &(socklen_t){sizeof(client)});
	return close(accepted) == 0 && close(fd) == 0;
}

static bool datagram(void)
{
	struct sockaddr_in source;
	return sendto(peer, buffer, REQUEST_SIZE, 0, (struct sockaddr *)&address, sizeof(address)) ==
		       REQUEST_SIZE &&
	       recvfrom(peer, buffer, REQUEST_SIZE, 0, (struct sockaddr *)&source,
			&(socklen_t){sizeof(source)}) == REQUEST_SIZE;
}

static void join_server(const char *job, const char *host, const char *port)
{
	struct addrinfo *found;
	if (!host) {
		listener = bound_socket(SOCK_STREAM);
		if (must(fork(), "fork") == 0) {
			serve_client();
			_exit(0);
		}
	} else if (getaddrinfo(host, port, &(struct addrinfo){.ai_family = AF_INET}, &found) == 0) {
		memcpy(&address, found->ai_addr, sizeof(address));
	} else {
		errx(1, "cannot resolve %s", host);
	}
	peer = dial();
	setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	must(write(peer, job, 1), "write");
}

static double microseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double mean_cost(bool (*step)(void), double duration)
{
	double start = microseconds(), elapsed;
	long count = 0;
	do {
		if (!step())
			err(1, "the job failed");
		count++;
	} while ((elapsed = microseconds() - start) < duration);
	return elapsed / (double)count;
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "serve") == 0) {
		serve_until_input_ends();
		return 0;
	}
	if (argc != 3 && argc != 5)
		errx(2, "usage: sockets serve | sockets MILLISECONDS JOB [HOST PORT]");
	const char *job = argv[2];
	bool (*step)(void);
	if (strcmp(job, "connect+accept") == 0) {
		listener = bound_socket(SOCK_STREAM);
		step = connect_and_accept;
	} else if (strcmp(job, "datagram") == 0) {
		peer = bound_socket(SOCK_DGRAM);
		step = datagram;
	} else {
		join_server(job, argv[3], argv[3] ? argv[4] : NULL);
		step = job[0] == 'd' ? download : job[0] == 'u' ? upload : request;
	}
	double duration = strtod(argv[1], NULL) * 1000;
	mean_cost(step, duration / 4); /* to warm up */
	printf("%f\n", mean_cost(step, duration));
	return 0;
}
