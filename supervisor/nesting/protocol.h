/*
 * How a trapbox inside a sandbox asks for a child, beside the messages in proto/nesting.proto.
 *
 * REQUEST_CHILD builds the child and gives two descriptors. A process in a session of its own then runs the
 * loader by execveat(), with init's arguments, and so enters the child. News comes through the pipe until the
 * outcome, and REQUEST_CHILD_ORDER is all that goes the other way. A long-lived child also has a control
 * server in the supervisor, to which the trapbox inside passes on most of what its own clients ask.
 */
#pragma once

#include "base/files.h"
#include "emulation/files/stream_files.h"
#include "guest/protocol.h"
#include "proto/nesting.pb-c.h"

#define NESTING_VERSION 7

/* The supervisor works through these for each name that the child looks up, so they bound how long that
 * takes. */
#define MAX_REQUEST_BYTES (256 << 10)
#define MAX_CHILD_ENTRIES 256
#define MAX_CHILD_LIST_ITEMS 256
#define MAX_CHILD_VARIABLES 4096
#define MAX_CHILD_PATTERNS 64
#define MAX_PATTERNS_TIMES_MOUNTS 512

/* A request of no bytes gives NESTING_VERSION, and this if there is a place for it. */
struct surroundings {
	uint8_t depth; /* of the asker's sandbox; the outermost's is 1 */
	uint8_t traps_by_ptrace, is_proxied;
	char obstacle[253]; /* why it can have no child just now; or empty */
};

struct child_grant {
	uint32_t number;
	int32_t loader, news;
	uint8_t is_strict, is_proxied;
	uint8_t lacks_traps; /* the parent's filter lets more pass than the child's table */
	uint8_t forbids_huge_pages;
	char refusal[2048]; /* if the request fails with EINVAL: lines that say why */
};

enum child_order {
	ORDER_END = 1, /* with an index into child_end_reasons */
	ORDER_SIGNAL,  /* for the command; EAGAIN until it exists */
	ORDER_GRANT,
	ORDER_DENY,
	/* These are for a long-lived child. */
	ORDER_CONNECT,      /* fills in a struct child_pipes, which lead to its control server */
	ORDER_WRITE_BACK,   /* what has been written to mappings of proxied files */
	ORDER_BEGIN_APPLY,  /* these three are as in struct apply_owner */
	ORDER_COPY_FOLDERS, /* all that have been moved */
	ORDER_SETTLE,       /* with a struct child_receipts */
	/* These are for a child with one command. */
	ORDER_SIGNAL_GROUP, /* as ORDER_SIGNAL */
	ORDER_ADD_FILE,     /* with a struct child_file */
	ORDER_ANSWER_FILE,  /* the same */
	ORDER_UPDATE,       /* for a long-lived child, with a struct child_update */
};

/* One of the child's streams stands for a file, which the trapbox inside holds. */
struct child_file {
	uint32_t stream;
	int32_t pipe; /* to add it: the descriptor that the child is going to get */
	uint32_t is_input;
	struct file_answer answer;
};

struct child_pipes {
	int32_t requests, responses;
};

#define MAX_RECEIPT_BYTES (256 << 20)

struct child_receipts {
	uint64_t address, size;
};

struct child_update {
	uint64_t address, size; /* of a packed PolicyChange */
	uint8_t only_checks;
	char refusal[511]; /* if the order fails with EINVAL */
};

/* As the report has them. */
static const char *const child_end_reasons[] = {"error", "stopped", "timeout", "cpu-time", "memory",
						"disk",  "output",  "kill-on", "idle"};

static inline unsigned end_reason_index(const char *reason)
{
	unsigned index = reason ? ARRAY_SIZE(child_end_reasons) - 1 : 0;
	while (index && !streq(reason, child_end_reasons[index]))
		index--;
	return index;
}

/* Levels of sandboxes, the outermost included. */
#define MAX_SANDBOX_DEPTH 8
/* In the whole tree, at one time. */
#define MAX_CHILD_SANDBOXES 64
