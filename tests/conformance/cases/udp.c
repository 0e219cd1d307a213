/* UDP over loopback. */
#include "sockets.h"

#define LOOPBACK ip_address("127.0.0.1", 0)

static int udp_socket(void)
{
	return MUST(socket(AF_INET, SOCK_DGRAM, 0));
}

static void exchange(const char *bound, const char *dialled)
{
	heading(format("%s from %s", bound, dialled));
	int server = bound_socket(SOCK_DGRAM, ip_address(bound, 0));
	struct address target = ip_address(dialled, port_of(name_of(server))), source;
	int client = MUST(socket(target.any.sa_family, SOCK_DGRAM, 0));
	SHOW(send_to(client, "ping", target));
	SHOW_TEXT(address_text(name_of(client)));
	SHOW_TEXT(receive_from(server, 0, &source));
	SHOW_TEXT(address_text(source));
	CHECK(port_of(source) == port_of(name_of(client)));
	SHOW(send_to(server, "pong", source));
	SHOW_TEXT(receive_from(client, 0, &source));
	CHECK(same_address(source, target));
}

CASE(udp_exchange)
{
	exchange("127.0.0.1", "127.0.0.1");
	exchange("::1", "::1");
	exchange("::", "127.0.0.1");
	exchange("0.0.0.0", "::ffff:127.0.0.1");
}

CASE(udp_sources_stay_right_among_plain_reads)
{
	static const char *const texts[] = {"a", "bb", "", "ccc", "", "d", "ee", ""};
	int server = bound_socket(SOCK_DGRAM, LOOPBACK), senders[COUNT_OF(texts)];
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		MUST(send_to(senders[i] = bound_socket(SOCK_DGRAM, LOOPBACK), texts[i], name_of(server)));
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		struct address source;
		if (i % 2 == 0) {
			SHOW_TEXT(read_text(server));
			continue;
		}
		SHOW_TEXT(receive_from(server, MSG_PEEK, &source));
		CHECK(same_address(source, name_of(senders[i])));
		SHOW_TEXT(receive_from(server, 0, &source));
		CHECK(same_address(source, name_of(senders[i])));
	}
	SHOW_HEX(ready_events(server, 0));
}

CASE(udp_connected)
{
	int server = bound_socket(SOCK_DGRAM, LOOPBACK), client = udp_socket();
	struct address source;
	SHOW(connect_to(client, name_of(server)));
	SHOW_TEXT(address_text(name_of(client)));
	CHECK(same_address(peer_of(client), name_of(server)));
	SHOW(write(client, "one", 3));
	SHOW(send_to(client, "two", name_of(server)));
	SHOW_TEXT(receive_from(server, 0, &source));
	SHOW_TEXT(receive_from(server, 0, &source));
	SHOW(send_to(udp_socket(), "from a stranger", source));
	SHOW(send_to(server, "from the peer", source));
	SHOW_TEXT(read_text(client));
	SHOW(connect(client, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)));
	SHOW_TEXT(address_text(peer_of(client)));
	SHOW_TEXT(address_text(name_of(client)));
}

CASE(udp_datagram_outlives_its_sender)
{
	int server = bound_socket(SOCK_DGRAM, LOOPBACK), client = udp_socket();
	MUST(connect_to(client, name_of(server)));
	MUST(write(client, "last words", 10));
	MUST(close(client));
	SHOW_TEXT(read_text(server));
}

CASE(udp_closed_port)
{
	int server = bound_socket(SOCK_DGRAM, LOOPBACK), client = udp_socket();
	struct address address = name_of(server), source;
	SHOW(bind_to(udp_socket(), address));
	MUST(close(server));
	SHOW(send_to(client, "nobody minds", address));
	MUST(connect_to(client, address));
	SHOW(write(client, "x", 1));
	SHOW_TEXT(receive_from(client, 0, &source));
	SHOW(get_option(client, SOL_SOCKET, SO_ERROR));
	SHOW(bind_to(udp_socket(), address));
}

CASE(udp_errors_and_sizes)
{
	static char big[70000];
	int fd = bound_socket(SOCK_DGRAM, LOOPBACK);
	struct address self = name_of(fd), source = {.length = sizeof(source.storage)};
	SHOW(listen(fd, 1));
	SHOW(accept(fd, NULL, NULL));
	SHOW(sendmsg(fd, &(struct msghdr){0}, 0));
	SHOW(send_to(fd, "x", LOOPBACK));
	SHOW(send_to(fd, "x", ip_address("127.255.255.255", port_of(self))));
	SHOW(sendto(fd, bad_pointer, 1, 0, &self.any, self.length));
	SHOW(sendto(fd, big, 1, MSG_OOB, &self.any, self.length));
	SHOW(sendto(fd, big, 65508, 0, &self.any, self.length));
	SHOW(sendto(fd, big, 65507, 0, &self.any, self.length));
	SHOW(recvfrom(fd, big, 5, MSG_PEEK, &source.any, &source.length));
	SHOW(recvfrom(fd, big, 5, MSG_TRUNC, &source.any, &source.length));
	SHOW_TEXT(receive_from(fd, MSG_DONTWAIT, &source));
	SHOW_TEXT(receive_from(fd, MSG_ERRQUEUE, &source));
	SHOW(set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1));
	MUST(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 20000}, sizeof(struct timeval)));
	SHOW_TEXT(receive_from(fd, 0, &source));
}

CASE(udp_full_receiver_drops)
{
	int server = bound_socket(SOCK_DGRAM | SOCK_NONBLOCK, LOOPBACK), client = udp_socket(), received = 0;
	MUST(set_option(server, SOL_SOCKET, SO_RCVBUF, 65536));
	for (int i = 0; i < 200; i++)
		MUST(send_to(client, repeated("x", 8000), name_of(server)));
	while (read_text(server))
		received++;
	CHECK(received > 1 && received < 200);
}

CASE(udp_many_messages_at_once)
{
	int server = bound_socket(SOCK_DGRAM, ip_address("0.0.0.0", 0)),
	    client = bound_socket(SOCK_DGRAM, LOOPBACK);
	struct address target = ip_address("127.0.0.5", port_of(name_of(server))), sources[3];
	struct iovec parts[] = {{"ab", 2}, {"cdef", 4}};
	struct mmsghdr messages[3] = {
		{{&target, target.length, parts, 2, NULL, 0, 0}, 0},
		{{&target, target.length, parts, 1, NULL, 0, 0}, 0},
		{{&target, 1, parts, 1, NULL, 0, 0}, 0},
	};
	MUST(set_option(server, IPPROTO_IP, IP_PKTINFO, 1));
	SHOW(sendmmsg(client, messages, 3, 0));
	SHOW(messages[0].msg_len);
	SHOW(sendmmsg(client, &messages[2], 1, 0));

	char texts[3][5] = {""};
	struct iovec buffers[3];
	_Alignas(struct cmsghdr) char controls[3][64];
	for (int i = 0; i < 3; i++) {
		buffers[i] = (struct iovec){texts[i], 4};
		messages[i].msg_hdr = (struct msghdr){
			&sources[i], sizeof(sources[i].storage), &buffers[i], 1, controls[i], i ? 8 : 64, 0};
	}
	SHOW(recvmmsg(server, messages, 3, MSG_WAITFORONE, NULL));
	for (int i = 0; i < 2; i++) {
		SHOW_TEXT(texts[i]);
		SHOW(messages[i].msg_len);
		SHOW_HEX(messages[i].msg_hdr.msg_flags);
		SHOW(messages[i].msg_hdr.msg_controllen);
		sources[i].length = messages[i].msg_hdr.msg_namelen;
		CHECK(same_address(sources[i], name_of(client)));
	}
	struct in_pktinfo info;
	memcpy(&info, CMSG_DATA((struct cmsghdr *)controls[0]), sizeof(info));
	SHOW_TEXT(inet_ntoa(info.ipi_addr));
	SHOW(info.ipi_ifindex);
}

CASE(udp_blocked_receive_is_woken)
{
	int server = bound_socket(SOCK_DGRAM, LOOPBACK);
	struct address source;
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(20000);
	SHOW_TEXT(receive_from(server, 0, &source));
	repeat_alarm(0);
	pid_t child = start_child();
	if (child == 0) {
		sleep_ms(30);
		MUST(send_to(udp_socket(), "late", name_of(server)));
		sleep_ms(30);
		shutdown(server, SHUT_RD);
		finish();
	}
	SHOW_TEXT(receive_from(server, 0, &source));
	SHOW_TEXT(receive_from(server, 0, &source));
	SHOW_TEXT(wait_for(child));
}

CASE(udp_header_fields_and_chosen_source)
{
	int server = bound_socket(SOCK_DGRAM, ip_address("0.0.0.0", 0)), client = udp_socket();
	struct address target = ip_address("127.0.0.5", port_of(name_of(server))), source;
	_Alignas(struct cmsghdr) char control[128];
	struct msghdr message = {&source,
				 sizeof(source.storage),
				 &(struct iovec){(char[1]){0}, 1},
				 1,
				 control,
				 sizeof(control),
				 0};
	MUST(set_option(server, IPPROTO_IP, IP_PKTINFO, 1));
	MUST(set_option(server, IPPROTO_IP, IP_RECVTTL, 1));
	MUST(set_option(server, IPPROTO_IP, IP_RECVTOS, 1));
	MUST(set_option(client, IPPROTO_IP, IP_TTL, 9));
	MUST(set_option(client, IPPROTO_IP, IP_TOS, 16));
	MUST(connect_to(client, target));
	MUST(write(client, "x", 1));
	SHOW(recvmsg(server, &message, 0));
	for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part))
		SHOW_TEXT(format("type %d, length %zu, first byte %d", part->cmsg_type, part->cmsg_len,
				 *CMSG_DATA(part)));
	message.msg_controllen = CMSG_SPACE(sizeof(struct in_pktinfo));
	SHOW(sendmsg(server, &message, 0));
	SHOW_TEXT(read_text(client));
}

static int64_t microseconds_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void show_timestamp(struct address address, int option, int units_in_microsecond)
{
	int fd = bound_socket(SOCK_DGRAM, address);
	_Alignas(struct cmsghdr) char control[128];
	struct msghdr message = {NULL, 0, &(struct iovec){(char[1]){0}, 1}, 1, control, sizeof(control), 0};
	MUST(set_option(fd, SOL_SOCKET, option, 1));
	int64_t before = microseconds_now(), stamp[2];
	MUST(send_to(fd, "x", name_of(fd)));
	SHOW(recvmsg(fd, &message, 0));
	SHOW(message.msg_controllen);
	SHOW(((struct cmsghdr *)control)->cmsg_type);
	memcpy(stamp, CMSG_DATA((struct cmsghdr *)control), sizeof(stamp));
	int64_t arrival = stamp[0] * 1000000 + stamp[1] / units_in_microsecond;
	CHECK(before <= arrival && arrival <= microseconds_now());
}

CASE(datagrams_have_timestamps)
{
	show_timestamp(LOOPBACK, SO_TIMESTAMP, 1);
	show_timestamp(ip_address("::1", 0), SO_TIMESTAMPNS, 1000);
	show_timestamp(unix_address("socket"), SO_TIMESTAMP, 1);
}
