#include "supervisor/stdio/relay_pipe.h"

#include <sys/ioctl.h>

#define USUAL_PIPE_BYTES (16 * page_bytes())
/* Linux's default bound for an ordinary user. */
#define MAX_PIPE_BYTES (1 << 20)

int relay_pipe_open(struct relay_pipe *pipe, bool is_output, struct stream_traits traits)
{
	int ends[2];
	*pipe = RELAY_PIPE_INIT;
	if (pipe2(ends, O_CLOEXEC))
		return or_errno(-1);
	pipe->ours = ends[!is_output];
	pipe->theirs = ends[is_output];
	/* A program that never waits, such as Node as it exits, loses what does not fit. */
	if (traits.capacity > USUAL_PIPE_BYTES || traits.is_peeked)
		fcntl(pipe->ours, F_SETPIPE_SZ,
		      traits.is_peeked ? page_bytes() : MIN(traits.capacity, MAX_PIPE_BYTES));
	struct stat st;
	int err = set_nonblocking(pipe->ours, true) ?: or_errno(fstat(pipe->ours, &st));
	if (err)
		return err;
	pipe->id = file_id_of(&st);
	if (is_output)
		return traits.appends ? or_errno(fcntl(pipe->theirs, F_SETFL, O_APPEND)) : 0;
	if (!traits.is_file && !traits.is_peeked)
		return 0;
	pipe->reader = reopen_fd(pipe->theirs, O_RDONLY | O_NONBLOCK);
	return MIN(pipe->reader, 0);
}

void relay_pipe_close(struct relay_pipe *pipe)
{
	close_fd(&pipe->ours);
	close_fd(&pipe->theirs);
	close_fd(&pipe->reader);
}

size_t unread_bytes(int fd)
{
	int size = 0;
	return fd < 0 || ioctl(fd, FIONREAD, &size) ? 0 : size;
}

size_t relay_pipe_take_back(const struct relay_pipe *pipe)
{
	const struct user_stream reader = {.fd = pipe->reader};
	return user_stream_skip(&reader, unread_bytes(pipe->reader));
}

int relay_pipe_reopen(const struct relay_pipe *pipe)
{
	return reopen_fd(pipe->reader, O_WRONLY | O_NONBLOCK);
}
