/* What the code inside the guest and the supervisor say to each other. The supervisor trusts none of it. */
#pragma once

#include <elf.h>
#include <stdint.h>

/* Every exec really runs this, which is the loader again. /proc/self has none once the first thread has
 * exited. */
#define LOADER_PATH "/proc/thread-self/exe"

/* Requests ride on prctl, since a made-up call number would not get past Docker's filter. */
#define PRCTL_TRAPBOX 0x54524150

enum guest_request {
	/*
	 * (room, address of LOADER_PATH, descriptor channel's mark, size): fills in the plan of the exec that
	 * has just happened, or gives the size that it needs.
	 */
	REQUEST_PLAN = 1,
	/* (errno): the sandbox's command could not be started. */
	REQUEST_REPORT_FAILURE,
	/* (request, size, struct child_grant): makes a child sandbox. See supervisor/nesting/protocol.h. */
	REQUEST_CHILD,
	/* (number of the child, enum child_order, value): only from the process that asked for it. */
	REQUEST_CHILD_ORDER,
	/* (): from the init of a long-lived sandbox. Returns when it is to fork for a command. */
	REQUEST_AWAIT_ORDER,
	/* (room, size): from that child. Fills in the order and gives 0, or gives the size that it needs. */
	REQUEST_FETCH_ORDER,
	/* (signal): from a trapbox inside. Whether one that it has received was for its whole process group.
	 */
	REQUEST_WAS_FOR_GROUP,
	/* (approval): from the fast path, for the listing of that folder to be put in the cache. */
	REQUEST_LISTING,
};

/* The addresses lead into the same room. */
struct command_order {
	uint64_t arguments, environment, folder;
	uint64_t device;        /* a path, to be opened for the streams that were not given */
	uint32_t streams_given; /* a bit for each of descriptors 0 to 2 */
	uint16_t is_terminal;
	uint16_t traps_seeks_on_stdin; /* it stands for a file; see emulation/files/stream_files.h */
};

/* The flags of the execveat that runs a child's loader. If the child has gone, it must not pass for an exec.
 */
#define AT_ENTER_CHILD 0x54520000

/* The fourth argument of the seccomp() that adds traps of our own, which the fast path can live with. */
#define FILTER_FOR_CHILD 0x5452415046494c54

/* In the auxiliary vector, under --seed: the end of a new stack, on which the program is to start. */
#define AT_STACK_END 0x5453

/* In the first register of a gettid. The next two are where the program is about to start, and its stack. */
#define GETTID_TELLS_OF_START 0x7472617073746172

#define PLAN_MAX_SEGMENTS 64

struct planned_image {
	int32_t fd;
	uint16_t type; /* ET_EXEC, ET_DYN, or ET_NONE if there is no such image */
	uint16_t segment_count;
	uint64_t entry;
	int32_t code_protection; /* beyond PROT_EXEC */
	uint32_t padding;
};

/* Followed by the PT_LOAD headers of the program, those of the interpreter, and the strings. */
struct plan_header {
	struct planned_image program, interpreter;
	int32_t shared_fd; /* memory that all guests map, or -1 */
	uint64_t headers_address;
	uint32_t header_count;
	uint32_t uid, effective_uid, gid, effective_gid;
	uint8_t executable_stack;
	uint8_t tells_of_start; /* see GETTID_TELLS_OF_START */
	/* The strings are the file's name, then this many arguments that take the place of the first. */
	uint8_t new_argument_count;
	uint32_t string_bytes;
	char task_name[16];
	/* The loader's last act is to note here where it keeps a copy of the program's auxiliary vector. */
	uint64_t auxiliary;
};

/* The numbers that an output file gets when it is opened again by name; see emulation/files/stream_files.h.
 */
#define FIRST_REOPENED_FD 1000
#define REOPENED_FD_COUNT 8
#define IS_REOPENED_FD(fd) (((fd) & -REOPENED_FD_COUNT) == FIRST_REOPENED_FD)
#define MAY_BE_OUTPUT_FILE(fd) ((fd) == 1 || (fd) == 2 || IS_REOPENED_FD(fd))
