/* Landlock, the second wall. Everything has to hold without it. */
#pragma once

#include "base/base.h"

#define LANDLOCK_ALL_TCP (LANDLOCK_ACCESS_NET_BIND_TCP | LANDLOCK_ACCESS_NET_CONNECT_TCP)
#define LANDLOCK_ALL_SCOPES (LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | LANDLOCK_SCOPE_SIGNAL)

/* A domain that is being drawn up. The caller closes `fd`. */
struct landlock_rules {
	int fd;
	uint64_t file_rights, tcp_rights; /* those that are denied, as far as this kernel knows them */
};

/* 0 if the kernel has none, or it is turned off.  Nothing else may be called then. */
int landlock_version(void);
/* Starts by denying every file, and as much of `denied_tcp` and `scopes` as the kernel knows. */
int landlock_begin(struct landlock_rules *rules, uint64_t denied_tcp, uint64_t scopes);
/* Grants those of `rights` that apply to the file behind `fd`, or to all below that folder. */
int landlock_grant(const struct landlock_rules *rules, int fd, uint64_t rights);
/* Grants binding and connecting to one TCP port. */
int landlock_grant_port(const struct landlock_rules *rules, uint16_t port);
/* Needs no_new_privs. */
int landlock_enter(const struct landlock_rules *rules);
