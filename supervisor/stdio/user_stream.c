#include "supervisor/stdio/user_stream.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/files.h"

int copy_above_stdio(int fd)
{
	return or_errno(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

unsigned terminal_number(int fd)
{
	unsigned number, index;
	if (!isatty(fd) || ioctl(fd, TIOCGDEV, &number) || ioctl(fd, TIOCGPTN, &index) == 0)
		return 0;
	return number;
}

static int reopen_terminal(int fd, int flags)
{
	AUTO_CLOSE int own = reopen_fd(fd, flags);
	/* After su the terminal is someone else's, and only /dev/tty leads to it. */
	if (own < 0)
		own = or_errno(open("/dev/tty", flags | O_CLOEXEC | O_NOCTTY));
	return terminal_number(own) == terminal_number(fd) ? take_fd(&own) : -ENXIO;
}

int user_stream_open(struct user_stream *stream, int fd, int access_mode)
{
	struct stat st;
	*stream = (struct user_stream){.fd = -1, .kind = STREAM_DIRECT};
	if (fstat(fd, &st))
		return or_errno(-1);

	AUTO_CLOSE int own = -1;
	if (S_ISFIFO(st.st_mode))
		own = reopen_fd(fd, access_mode | O_NONBLOCK);
	else if (terminal_number(fd))
		own = reopen_terminal(fd, access_mode | O_NONBLOCK);

	if (S_ISSOCK(st.st_mode))
		stream->kind = STREAM_SOCKET;
	else if (own < 0 && !S_ISREG(st.st_mode))
		stream->kind = STREAM_BORROWED;
	stream->fd = copy_above_stdio(own < 0 ? fd : own);
	return MIN(stream->fd, 0);
}

void user_stream_close(struct user_stream *stream)
{
	close_fd(&stream->fd);
}

/* Returns whether the flag must be put back. */
static bool borrow_flag(const struct user_stream *stream)
{
	return stream->kind == STREAM_BORROWED && !(fcntl(stream->fd, F_GETFL) & O_NONBLOCK) &&
	       set_nonblocking(stream->fd, true) == 0;
}

static int finish_call(const struct user_stream *stream, bool borrowed, int result)
{
	if (borrowed)
		set_nonblocking(stream->fd, false);
	return result == -EINTR ? -EAGAIN : result;
}

int user_stream_read(const struct user_stream *stream, void *data, size_t size)
{
	bool borrowed = borrow_flag(stream);
	ssize_t result = stream->kind == STREAM_SOCKET ? recv(stream->fd, data, size, MSG_DONTWAIT)
						       : read(stream->fd, data, size);
	return finish_call(stream, borrowed, or_errno(result));
}

int user_stream_write(const struct user_stream *stream, const void *data, size_t size)
{
	bool borrowed = borrow_flag(stream);
	ssize_t result = stream->kind == STREAM_SOCKET
				 ? send(stream->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL)
				 : write(stream->fd, data, size);
	return finish_call(stream, borrowed, or_errno(result));
}
