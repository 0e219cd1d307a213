/* How long, and for how much, a call waits on one of the guest's descriptors. */
#pragma once

#include "emulation/core/task.h"

enum direction {
	NEITHER,
	RECEIVES,
	SENDS
};
/* Of a call that moves data between memory and the descriptor in its first argument. */
enum direction direction_of_call(int number);

struct blocking_file {
	mode_t type;
	bool is_connection; /* a socket whose calls the kernel serves */
	bool is_stream, is_tcp, carries_descriptors;
	size_t least_read; /* what a read waits for, once it has begun to get any */
	uint64_t receive_timeout_ns, send_timeout_ns; /* 0 for none */
};

/* False if that descriptor is closed or non-blocking. */
bool blocking_file_find(struct task *task, int fd, struct blocking_file *file);
