/*
 * The holder's side of a stream file (emulation/files/stream_files.h). A guest may move about in, read,
 * rewrite and cut off only what it has written itself. Whatever lies before that, or is there when another
 * writer is noticed, gives EPERM.
 */
#pragma once

#include "emulation/files/stream_files.h"

struct user_file {
	int fd; /* borrowed. Not a copy: inside a sandbox it may itself be a file only at this number */
	bool is_input, appends;
	int reader;           /* of output, until trapbox ends; or negative */
	off_t start;          /* the guest may go no further back */
	off_t least_size;     /* nor cut it shorter, nor read before this */
	off_t position, size; /* as the guest has left them */
	off_t counted;        /* up to here, holes count as output already */
};

void user_file_open(struct user_file *file, int fd, bool is_input);
void user_file_note_written(struct user_file *file, size_t size);
/* Call when the pipe has been dealt with. The file grows by `room` at most. */
struct file_answer user_file_serve(struct user_file *file, const struct file_request *request,
				   const void *data, uint64_t room);
