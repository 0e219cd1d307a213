/* What belongs to the one request that a thread is serving: a guest's call, or a client's. */
#pragma once

#include "base/base.h"

struct request_context {
	pid_t caller;                /* the task; 0 for a client. It stays until the next request */
	struct copy_wait *copy_wait; /* during a guest's call that can be made again; see copier.h */
	bool met_hidden;             /* it has asked for a hidden name since vfs_tidy() */
};

extern _Thread_local struct request_context current_request;
