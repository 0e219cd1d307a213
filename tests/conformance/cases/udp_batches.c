/* Several sends that make one datagram, and one call that receives several. */
#include "sockets.h"

#include <netinet/udp.h>

static int new_receiver(void)
{
	return bound_socket(SOCK_DGRAM, ip_address("127.0.0.1", 0));
}

CASE(udp_is_corked)
{
	const int receiver = new_receiver(), other = new_receiver(), sender = new_client(receiver);
	const struct address address = name_of(receiver);
	SHOW(send(sender, "one ", 4, MSG_MORE));
	SHOW(send(sender, "two ", 4, MSG_MORE));
	SHOW(ready_events(receiver, 0));
	SHOW(write(sender, "three", 5));
	SHOW_TEXT(read_text(receiver));

	SHOW(set_option(sender, IPPROTO_UDP, UDP_CORK, 1));
	SHOW(write(sender, "a", 1));
	SHOW(send_to(sender, "b", name_of(other)));
	SHOW(write(sender, "c", 1));
	SHOW(ready_events(receiver, 0));
	SHOW(set_option(sender, IPPROTO_UDP, UDP_CORK, 0));
	SHOW_TEXT(read_text(receiver));

	const int unconnected = MUST(socket(AF_INET, SOCK_DGRAM, 0));
	SHOW(sendto(unconnected, "first ", 6, MSG_MORE, &address.any, address.length));
	SHOW(send(unconnected, "last", 4, 0));
	SHOW_TEXT(read_text(receiver));

	const char *half = repeated("x", 40000);
	SHOW(send(sender, half, 40000, MSG_MORE));
	SHOW(send(sender, half, 40000, MSG_MORE));
	SHOW(send(sender, "alone", 5, 0));
	SHOW_TEXT(read_text(receiver));
	SHOW(ready_events(other, 0));
}

static int receive_three(int fd, int flags, struct timespec *timeout)
{
	char bytes[3];
	struct iovec parts[3];
	struct mmsghdr batch[3];
	for (int i = 0; i < 3; i++) {
		parts[i] = (struct iovec){&bytes[i], 1};
		batch[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
	}
	const int count = recvmmsg(fd, batch, 3, flags, timeout), error = errno;
	printf("got '%.*s'\n", count > 0 ? count : 0, bytes);
	errno = error;
	return count;
}

static void send_each(int fd, const char *bytes, struct address address)
{
	for (; *bytes; bytes++)
		MUST(sendto(fd, bytes, 1, 0, &address.any, address.length));
}

static pid_t send_later(int fd, const char *bytes)
{
	const pid_t child = start_child();
	if (child)
		return child;
	sleep_ms(20);
	send_each(fd, bytes, name_of(fd));
	_exit(0);
}

CASE(recvmmsg_waits_for_all_or_its_timeout)
{
	const int fd = new_receiver();
	const struct address self = name_of(fd);
	SHOW(receive_three(fd, 0, bad_pointer));
	SHOW(receive_three(fd, 0, &(struct timespec){0, 1000000000}));
	SHOW(receive_three(fd, 0, &(struct timespec){-1, 0}));
	SHOW(receive_three(fd, MSG_DONTWAIT, &(struct timespec){5, 0}));
	send_each(fd, "ab", self);
	SHOW(receive_three(fd, 0, &(struct timespec){0}));
	SHOW(receive_three(fd, MSG_WAITFORONE, NULL));

	struct timespec timeout = {.tv_sec = 1000};
	send_each(fd, "c", self);
	pid_t child = send_later(fd, "de");
	SHOW(receive_three(fd, 0, &timeout));
	CHECK(timeout.tv_sec < 1000 && timeout.tv_sec > 900);
	SHOW_TEXT(wait_for(child));

	/* It is looked at only after each datagram. */
	timeout = (struct timespec){.tv_nsec = 1};
	child = send_later(fd, "fg");
	SHOW(receive_three(fd, 0, &timeout));
	SHOW(timeout.tv_sec + timeout.tv_nsec);
	SHOW_TEXT(wait_for(child));

	MUST(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 10000},
			sizeof(struct timeval)));
	SHOW(receive_three(fd, 0, NULL));
}

CASE(recvmmsg_keeps_what_came_before_a_signal)
{
	const int fd = new_receiver();
	send_each(fd, "ab", name_of(fd));
	handle_signal(SIGALRM, count_signal, SA_RESTART);
	repeat_alarm(20000);
	SHOW(receive_three(fd, 0, NULL));
}
