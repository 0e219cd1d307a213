/*
 * A file of the user's on stdin, stdout or stderr, for which the guest holds a pipe. Reads and writes go
 * through the pipe and do not trap. Whatever else a file can do becomes a request to the file's holder, who
 * first deals with what is in the pipe. The holder is trapbox itself, the client of an Exec, or a trapbox
 * inside, and alone decides what the guest may do to the file.
 *
 * The filter sees only numbers, so this holds at descriptors 0 to 2. At any other the pipe shows as the pipe
 * that it is, and so does stdin to stat, since no pipe can be mapped.
 *
 * An open of /dev/stdout therefore gets a number from FIRST_REOPENED_FD on, which the filter watches too. One
 * that would make or empty the file sees a file that starts at the real one's end, so nothing is cut off. The
 * process keeps that start for each number, or a negative one if the holder only appends.
 */
#pragma once

#include "base/reactor.h"
#include "emulation/core/call.h"
#include "guest/protocol.h"

#define MAX_FILE_REQUEST_BYTES (256 << 10)

enum file_operation {
	FILE_STAT,
	FILE_SEEK,
	FILE_WRITE_AT,
	FILE_TRUNCATE,
	FILE_SYNC,
	FILE_READ,   /* up to `whence` bytes; at the file's offset if `offset` is -1 */
	FILE_REOPEN, /* as FILE_SEEK, but ESPIPE if the holder appends */
};

struct file_request {
	uint32_t operation, whence;
	int64_t offset; /* for FILE_TRUNCATE, the size */
	uint64_t size;  /* of the data of FILE_WRITE_AT */
};

struct file_answer {
	int64_t result;        /* as the call gives it, and for FILE_STAT the size; or a negative errno */
	uint64_t output_bytes; /* what the request counts for, holes included, even if there was no room for
				  it */
	uint64_t device, inode, mode;
	int64_t modified_ns;
	const void *data; /* for FILE_READ */
	uint64_t size;
};

/* Its owner embeds it, and sets the first two fields. */
struct stream_file {
	/* `request` and `data` last until stream_file_answer(), and no other request comes before that. */
	void (*ask)(struct stream_file *file);
	bool is_input;

	struct file_request request;
	char *data;
	bool is_asking;

	struct sandbox *sandbox; /* NULL unless it has been added */
	struct file_id pipe;
	struct file_wait *waits, *asker;
	struct io_op turn;
	struct stream_file *prev, *next;
};

struct stream_files {
	struct stream_file *all;
};

SANDBOX_STATE(stream_files_of, stream_files, stream_files_part)

void stream_file_add(struct stream_file *file, struct sandbox *sandbox, struct file_id pipe);
void stream_file_answer(struct stream_file *file, const struct file_answer *given);
/* From then on it is only a pipe. Does nothing if it was never added. */
void stream_file_remove(struct stream_file *file);

bool is_output_file(struct task *task, int fd);
bool is_pipe_of_output_file(struct sandbox *sandbox, const struct stat *st);
/* Gives the guest a copy of `fd` at one of the numbers from FIRST_REOPENED_FD on, or gives an error. */
int install_where_reads_trap(const struct call *call, int fd, bool close_on_exec);
/* Ends an open of such a pipe. Takes over `fd`. */
struct verdict stream_file_reply_reopened(const struct call *call, const struct stat *st, int fd, int flags);
/* Whether the call is one of stream_calls.def, on a descriptor that it names. */
bool is_stream_call(int number, const uint64_t args[6]);
/* For a stat that has found `st`. False, with nothing done, unless that is such a file. `give` writes the
 * result. */
typedef struct verdict stat_giver(const struct call *call, const struct stat *st,
				  const struct vfs_node *node);
bool stream_file_stat(const struct call *call, int fd, const struct stat *st, stat_giver *give,
		      struct verdict *verdict);
