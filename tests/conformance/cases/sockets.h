/* Helpers for the socket cases. Natively these use the host's loopback, so ports are always the kernel's
 * choice. */
#pragma once

#include "case.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>

struct address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct sockaddr_un local;
		struct sockaddr_storage storage;
	};
	socklen_t length;
};

struct connection {
	int client, server;
};

struct address ip_address(const char *text, int port);
/* A leading '@' makes it abstract. */
struct address unix_address(const char *name);
struct address name_of(int fd);
struct address peer_of(int fd);
int port_of(struct address address);
/* Leaves out the port. NULL for an address of length 0. */
const char *address_text(struct address address);
bool same_address(struct address a, struct address b);

int bind_to(int fd, struct address address);
int connect_to(int fd, struct address address);
int send_to(int fd, const char *text, struct address address);
char *receive_from(int fd, int flags, struct address *source);
int bound_socket(int type, struct address address);
int new_listener(struct address address);
/* A new socket of the listener's family, connected to it. */
int new_client(int listener);
struct connection new_connection(struct address address);

int get_option(int fd, int level, int name);
int set_option(int fd, int level, int name, int value);
int send_descriptor(int socket, int fd, const struct address *to);
int receive_descriptor(int socket, int flags);
/* Waits for one of `events`, and returns all that hold. */
int await_events(int fd, int events);
