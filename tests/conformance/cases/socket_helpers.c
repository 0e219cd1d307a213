#include "sockets.h"

union one_descriptor {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

struct address ip_address(const char *text, int port)
{
	struct address address = {.v4 = {.sin_family = AF_INET, .sin_port = htons(port)},
				  .length = sizeof(address.v4)};
	if (inet_pton(AF_INET, text, &address.v4.sin_addr) == 1)
		return address;
	address = (struct address){.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)},
				   .length = sizeof(address.v6)};
	MUST(inet_pton(AF_INET6, text, &address.v6.sin6_addr) - 1);
	return address;
}

struct address unix_address(const char *name)
{
	struct address address = {.local.sun_family = AF_UNIX};
	address.length = offsetof(struct sockaddr_un, sun_path) + strlen(name);
	memcpy(address.local.sun_path, name, strlen(name));
	if (name[0] == '@')
		address.local.sun_path[0] = '\0';
	return address;
}

struct address name_of(int fd)
{
	struct address address = {.storage = {0}, .length = sizeof(address.storage)};
	MUST(getsockname(fd, &address.any, &address.length));
	return address;
}

struct address peer_of(int fd)
{
	struct address address = {.storage = {0}, .length = sizeof(address.storage)};
	if (getpeername(fd, &address.any, &address.length))
		address.length = 0;
	return address;
}

int port_of(struct address address)
{
	return ntohs(address.v4.sin_port);
}

const char *address_text(struct address address)
{
	char text[INET6_ADDRSTRLEN];
	if (!address.length)
		return NULL;
	if (address.any.sa_family == AF_UNIX)
		return format("unix '%.108s' of length %u", address.local.sun_path, address.length);
	void *ip = address.any.sa_family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr;
	return format("%s of length %u", inet_ntop(address.any.sa_family, ip, text, sizeof(text)),
		      address.length);
}

bool same_address(struct address a, struct address b)
{
	return a.length == b.length && memcmp(&a.any, &b.any, a.length) == 0;
}

int bind_to(int fd, struct address address)
{
	return bind(fd, &address.any, address.length);
}

int connect_to(int fd, struct address address)
{
	return connect(fd, &address.any, address.length);
}

int send_to(int fd, const char *text, struct address address)
{
	return sendto(fd, text, strlen(text), MSG_NOSIGNAL, &address.any, address.length);
}

char *receive_from(int fd, int flags, struct address *source)
{
	char text[256];
	*source = (struct address){.storage = {0}, .length = sizeof(source->storage)};
	int size = recvfrom(fd, text, sizeof(text), flags, &source->any, &source->length);
	return size < 0 ? NULL : format("%.*s", size, text);
}

int bound_socket(int type, struct address address)
{
	int fd = MUST(socket(address.any.sa_family, type, 0));
	MUST(bind_to(fd, address));
	return fd;
}

int new_listener(struct address address)
{
	int fd = bound_socket(SOCK_STREAM, address);
	MUST(listen(fd, 16));
	return fd;
}

int new_client(int listener)
{
	struct address address = name_of(listener);
	int fd = MUST(socket(address.any.sa_family, get_option(listener, SOL_SOCKET, SO_TYPE), 0));
	MUST(connect_to(fd, address));
	return fd;
}

struct connection new_connection(struct address address)
{
	int listener = new_listener(address), client = new_client(listener);
	struct connection connection = {client, MUST(accept(listener, NULL, NULL))};
	MUST(close(listener));
	return connection;
}

int get_option(int fd, int level, int name)
{
	int value;
	return getsockopt(fd, level, name, &value, &(socklen_t){sizeof(value)}) < 0 ? -1 : value;
}

int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static struct msghdr message_of(struct iovec *data, union one_descriptor *control)
{
	return (struct msghdr){
		.msg_iov = data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof(*control)};
}

int send_descriptor(int socket, int fd, const struct address *to)
{
	union one_descriptor control = {.header = {.cmsg_len = CMSG_LEN(sizeof(fd)),
						   .cmsg_level = SOL_SOCKET,
						   .cmsg_type = SCM_RIGHTS}};
	struct iovec data = {"x", 1};
	struct msghdr message = message_of(&data, &control);
	message.msg_name = to ? (void *)&to->any : NULL;
	message.msg_namelen = to ? to->length : 0;
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	return sendmsg(socket, &message, 0);
}

int receive_descriptor(int socket, int flags)
{
	union one_descriptor control;
	char byte;
	int fd;
	struct iovec data = {&byte, 1};
	struct msghdr message = message_of(&data, &control);
	MUST(recvmsg(socket, &message, flags));
	MUST(CMSG_FIRSTHDR(&message) ? 0 : -1);
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

int await_events(int fd, int events)
{
	MUST(poll(&(struct pollfd){.fd = fd, .events = events}, 1, PATIENCE_MS) - 1);
	struct pollfd all = {.fd = fd, .events = POLLIN | POLLOUT | POLLRDHUP};
	MUST(poll(&all, 1, 0));
	return all.revents;
}
