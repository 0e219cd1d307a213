/*
 * What the confined supervisor cannot do itself, it asks of the broker (helpers/broker/server.h), which
 * checks each request against the policy again. A process that has no broker carries the same requests out by
 * itself.
 *
 * Each function waits for the answer, and gives EIO once the broker has gone.
 */
#pragma once

#include <netinet/in.h>
#include <sched.h>
#include <sys/resource.h>

#include "base/helper.h"

/* Of a link's text, an attribute's value or a datagram. */
#define BROKER_MAX_BYTES (256 << 10)

/* While requests come this close together, both sides spin for the next message. */
#define BROKER_BURST_NS 300000
#define BROKER_SPIN_NS 60000

/* Each says what it takes. The *target* is `name` in the folder of the first descriptor, or else that
 * descriptor. */
enum broker_order {
	BROKER_CREATE,    /* folder, name or none, mode, open flags, a link's text. Gives a regular file's
			     descriptor */
	BROKER_OPEN,      /* target, open flags. Gives a descriptor */
	BROKER_LINK,      /* target, a second folder, new_name */
	BROKER_REMOVE,    /* folder, name, unlinkat's flags */
	BROKER_RENAME,    /* folder, name, a second folder, new_name, renameat2's flags */
	BROKER_CHANGE,    /* target, enum broker_change */
	BROKER_SET_XATTR, /* target, new_name, setxattr's flags or BROKER_NO_VALUE, the value */
	BROKER_JUDGE, /* target: a secret that shows now, and goes on showing whatever becomes of git's index
		       */
	BROKER_CONNECT, /* socket, and a socket file's handle or else `address` */
	BROKER_SEND,    /* a socket file's handle, and a datagram unless the flags are BROKER_NO_VALUE */
	BROKER_MAKE_TERMINAL, /* open flags. Gives the master */
	BROKER_TUNE,          /* task, enum broker_setting in `mode`, its value */
	BROKER_SIGNAL_JOB,    /* the signal in `flags`, for the supervisor's process group */
	BROKER_KEEP_RUN,      /* gives the length of the run's name that it is kept under */
	BROKER_START_HELPER,  /* enum broker_helper in `mode`. Gives its pid and socket */
	BROKER_ORDER_COUNT
};

#define BROKER_NO_VALUE (-1)

enum broker_change {
	BROKER_SET_MODE = 1,
	BROKER_SET_TIMES = 2,
	BROKER_SET_SIZE = 4,
};

/* The value is in `flags`. */
enum broker_setting {
	BROKER_RLIMIT,   /* the resource, with `limit` */
	BROKER_AFFINITY, /* none, but `cpus` */
	BROKER_NICE,
	BROKER_SCHEDULER, /* the policy, with `priority` */
	BROKER_SCHEDULER_PRIORITY,
	BROKER_IO_PRIORITY,
};

enum broker_helper {
	BROKER_IPC_HELPER,
	BROKER_TCP_MAKER,
	BROKER_DIALER,
	BROKER_HELPER_COUNT
};

struct broker_request {
	uint32_t order;
	int32_t flags;
	uint32_t mode;
	int32_t task;
	struct file_id expected; /* unless it is 0, any other target gives ESTALE */
	union {
		cpu_set_t cpus;
		struct {
			struct timespec times[2];
			int64_t size;
		};
		struct rlimit limit;
		int32_t priority;
		struct sockaddr_in address;
	};
	char name[NAME_MAX + 1], new_name[NAME_MAX + 1];
};

/* A request with all that goes with it. The descriptors are borrowed. */
struct broker_job {
	struct broker_request request;
	int fds[2];
	int fd_count;
	struct iovec bytes;

	int target; /* set by broker_find_target() */
	struct stat st;
};

/* Takes over a helper that serves these requests. */
void broker_use(struct helper helper);
bool broker_is_in_use(void);
/* Waits for it and for the helpers that it has started. */
void broker_stop(void);

/* Gives the descriptor, for an order that has one. */
int broker_ask(struct broker_job *job);
/* Each name may be NULL. */
struct broker_job broker_job_at(enum broker_order order, int fd, const char *name);
void broker_job_add(struct broker_job *job, int second_fd, const char *new_name);

/* With no `times`, the present. */
int broker_set_times(int fd, const char *name, const struct timespec times[2]);
/* As reopen_fd(), also where that takes the broker: for writing a mount's file, or for a terminal. */
int broker_reopen(int fd, int flags);
int broker_tune(pid_t task, enum broker_setting setting, int value);
int broker_set_rlimit(pid_t task, int resource, const struct rlimit *limit);
int broker_set_affinity(pid_t task, const cpu_set_t *cpus);
int broker_set_scheduler(pid_t task, enum broker_setting setting, int policy, int priority);
/* As helper_start(), but the helper does not inherit our confinement. */
int broker_start_helper(struct helper *helper, enum broker_helper which);

/* broker_orders.c. The caller closes `target`, which is -1 for an order that has none. */
int broker_find_target(struct broker_job *job);
int broker_carry_out(const struct broker_job *job);
bool broker_gives_descriptor(const struct broker_request *request);
