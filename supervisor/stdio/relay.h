/* One stream of `run` that the guest may not hold: the pipe that it gets, and the copying. */
#pragma once

#include "emulation/core/sandbox.h"
#include "supervisor/stdio/pump.h"
#include "supervisor/stdio/relay_pipe.h"
#include "supervisor/stdio/user_file.h"

struct relay {
	struct sandbox *sandbox;
	int number;
	bool is_output;
	struct stream_traits traits;
	struct relay_pipe pipe;
	struct pump pump;
	struct user_file file;
	struct stream_file stream_file;
};

/* With the first three fields set. Whatever the result, close it. The guest's end is `pipe.theirs`. */
int relay_open(struct relay *relay);
/* Has this supervisor's guests see a file as a file. A trapbox inside asks the one around it instead. */
void relay_add_stream_file(struct relay *relay);
struct file_answer relay_serve(struct relay *relay, const struct file_request *request, const void *data);
/* Leaves unread input to the next reader. Gives why data was lost, or 0. */
int relay_close(struct relay *relay);
