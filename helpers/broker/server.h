/*
 * The broker: a process that keeps the rights which the supervisor gives up, and serves base/broker.h. It
 * starts as a copy of the supervisor before any guest has run, so what it knows of the policy is true. It
 * takes the supervisor to be hostile.
 */
#pragma once

#include "base/broker.h"
#include "emulation/net/state.h"
#include "vfs/hiding/host_tree.h"

struct writable_mount {
	struct host_tree *tree;
	int top;                /* O_PATH */
	struct strings covered; /* below the top: what other mounts lie over */
};

/* The broker has its own copy of all this, and of the descriptors. */
struct broker_policy {
	struct writable_mount *mounts;
	size_t mount_count;
	char *run_path, *sandbox_path; /* the second may be NULL */

	uint16_t loopback_port;
	int *host_sockets; /* handles of those that the user allows */
	size_t host_socket_count;
	int control_socket;      /* a handle, or -1 */
	struct network *network; /* NULL unless the policy can let a connection out */
	int grants;              /* brings each rule that --ask grants, or is -1 */
	int rule_mail;           /* see rule_mail.h; -1 unless the sandbox is long-lived */

	int *terminals; /* handles of the slaves that have been made so far */
	size_t terminal_count;
	bool is_on_terminal;

	const void *context;
	/* In the broker, before its first request and while it still has all of the supervisor's descriptors.
	 */
	int (*confine)(const void *context);
	int (*confine_dialer)(void);
	int (*keep_run)(const void *context); /* may be NULL */
};

/* From then on base/broker.h goes to it. */
int broker_start(struct broker_policy *policy);
void broker_policy_free(struct broker_policy *policy);

struct broker {
	struct broker_policy policy;
	pid_t supervisor, job;
	bool has_dialer;
};

/* Answers one request. False once the supervisor has gone. */
bool broker_serve_one(struct broker *broker, int socket);
