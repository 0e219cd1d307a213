/*
 * How a trapbox inside a sandbox asks for a child, beside the messages in proto/nesting.proto.
 *
 * REQUEST_CHILD builds the child and gives two descriptors. A process in a session of its own then runs the
 * loader by execveat(), with init's arguments, and so enters the child. News comes through the pipe until the
 * outcome, and REQUEST_CHILD_ORDER is all that goes the other way.
 */
#pragma once

#include "guest/protocol.h"
#include "proto/nesting.pb-c.h"

#define NESTING_VERSION 1

/* The supervisor works through these for each name that the child looks up, so they bound how long that
 * takes. */
#define MAX_REQUEST_BYTES (256 << 10)
#define MAX_CHILD_ENTRIES 256
#define MAX_CHILD_LIST_ITEMS 256
#define MAX_CHILD_PATTERNS 64
#define MAX_PATTERNS_TIMES_MOUNTS 512

struct child_grant {
	uint32_t number;
	int32_t loader, news;
	uint8_t is_proxied;
	uint8_t lacks_traps; /* for proxied I/O, which the parent's filter does not have */
	uint8_t forbids_huge_pages;
	char refusal[2048]; /* if the request fails with EINVAL: lines that say why */
};

enum child_order {
	ORDER_END = 1,
	ORDER_SIGNAL, /* for the command; EAGAIN until it exists */
	ORDER_GRANT,
	ORDER_DENY,
};
