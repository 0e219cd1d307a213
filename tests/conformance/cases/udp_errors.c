/* How a UDP socket hears that nobody listens. */
#include "sockets.h"

#include <linux/errqueue.h>
#include <sys/select.h>

/* The port stays taken, by a socket that hears only itself. */
static struct address deaf_address(const char *ip)
{
	const int fd = bound_socket(SOCK_DGRAM, ip_address(ip, 0));
	MUST(connect_to(fd, name_of(fd)));
	return name_of(fd);
}

static int refused_socket(void)
{
	const int fd = MUST(socket(AF_INET, SOCK_DGRAM, 0));
	MUST(connect_to(fd, deaf_address("127.0.0.1")));
	MUST(write(fd, "x", 1));
	return fd;
}

CASE(udp_refusal_reaches_plain_calls)
{
	char byte;
	int fd = refused_socket();
	SHOW(read(fd, &byte, 1));
	SHOW(recv(fd, &byte, 1, MSG_DONTWAIT));
	for (int i = 0; i < 2; i++) {
		SHOW(send(fd, "x", 1, 0));
		SHOW(await_events(fd, POLLIN));
		SHOW(i ? send(fd, "x", 1, 0) : recv(fd, &byte, 1, MSG_DONTWAIT));
		SHOW(ready_events(fd, 0));
	}
	SHOW(send(fd, repeated("x", 65508), 65508, 0));

	fd_set readable;
	fd = refused_socket();
	FD_ZERO(&readable);
	FD_SET(fd, &readable);
	FD_SET(new_gate().fds[0], &readable);
	SHOW(select(fd + 3, &readable, NULL, NULL, &(struct timeval){.tv_sec = PATIENCE_MS / 1000}));
	SHOW(FD_ISSET(fd, &readable) + FD_ISSET(fd + 2, &readable));
	SHOW(get_option(fd, SOL_SOCKET, SO_ERROR));

	for (int is_edge = 0; is_edge < 2; is_edge++) {
		const int set = MUST(epoll_create1(0));
		struct epoll_event event = {EPOLLIN | (is_edge ? EPOLLET : 0), {.u64 = 77}};
		MUST(epoll_ctl(set, EPOLL_CTL_ADD, refused_socket(), &event));
		event = (struct epoll_event){0};
		SHOW(epoll_wait(set, &event, 1, PATIENCE_MS));
		SHOW(event.events * 100 + event.data.u64);
		SHOW(epoll_wait(set, &event, 1, 0));
	}
}

static void *read_byte(void *fd)
{
	SHOW(read(*(int *)fd, &(char){0}, 1));
	return NULL;
}

static void *poll_for_input(void *fd)
{
	SHOW(await_events(*(int *)fd, POLLIN));
	return NULL;
}

CASE(udp_refusal_wakes_a_waiting_thread)
{
	for (int polls = 0; polls < 2; polls++) {
		const int server = bound_socket(SOCK_DGRAM, ip_address("127.0.0.1", 0));
		int fd = new_client(server);
		/* Long after the socket was made. */
		for (int i = 0; i < 100; i++)
			getppid();
		const pthread_t thread = start_thread(polls ? poll_for_input : read_byte, &fd);
		sleep_ms(10);
		MUST(connect_to(server, name_of(server)));
		MUST(write(fd, "x", 1));
		pthread_join(thread, NULL);
	}
}

static void show_queued_error(int fd, struct address destination)
{
	char text[16] = "";
	_Alignas(struct cmsghdr) char control[256];
	struct address name = {.length = 0};
	struct msghdr message = {
		&name, sizeof(name.storage), &(struct iovec){text, 4}, 1, control, sizeof(control), 0};
	if (SHOW(recvmsg(fd, &message, MSG_ERRQUEUE)) < 0)
		return;
	name.length = message.msg_namelen;
	const struct cmsghdr *part = CMSG_FIRSTHDR(&message);
	const struct sock_extended_err *error = (const void *)CMSG_DATA(part);
	struct address offender = {.length = part->cmsg_len - CMSG_LEN(sizeof(*error))};
	memcpy(&offender, SO_EE_OFFENDER(error), offender.length);
	printf("'%s', flags %#x, part %d %d: errno %u from %u, type %u, code %u, by %s port %d\n", text,
	       message.msg_flags, part->cmsg_level, part->cmsg_type, error->ee_errno, error->ee_origin,
	       error->ee_type, error->ee_code, address_text(offender), port_of(offender));
	SHOW(same_address(name, destination));
}

static void queue_errors(const char *ip, int level, int option)
{
	const struct address deaf = deaf_address(ip);
	const int fd = MUST(socket(deaf.any.sa_family, SOCK_DGRAM, 0));
	SHOW(send_to(fd, "unheard", deaf));
	SHOW(get_option(fd, SOL_SOCKET, SO_ERROR));
	MUST(set_option(fd, level, option, 1));
	SHOW(send_to(fd, "first", deaf));
	SHOW(await_events(fd, POLLIN));
	SHOW(send_to(fd, "lost", deaf));
	SHOW(ready_events(fd, 0));
	SHOW(send_to(fd, "two", deaf));
	for (int i = 0; i < 3; i++) {
		show_queued_error(fd, deaf);
		SHOW(ready_events(fd, 0));
	}
	SHOW(send_to(fd, "plain", deaf));
	SHOW(await_events(fd, POLLIN));
	SHOW(recv(fd, (char[8]){0}, 8, MSG_ERRQUEUE));
	SHOW(send_to(fd, "purged", deaf));
	SHOW(await_events(fd, POLLIN));
	MUST(set_option(fd, level, option, 0));
	show_queued_error(fd, deaf);
	SHOW(get_option(fd, SOL_SOCKET, SO_ERROR));
}

CASE(udp_error_queue)
{
	queue_errors("127.0.0.1", IPPROTO_IP, IP_RECVERR);
	queue_errors("::1", IPPROTO_IPV6, IPV6_RECVERR);
}
