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

static int socket_option(int fd, int name)
{
	int value = 0;
	getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
	return value;
}

int user_stream_open_for_guest(struct user_stream *stream, int fd, bool is_output,
			       struct stream_traits *traits)
{
	struct stat st = {0};
	*traits = (struct stream_traits){0};
	int err = user_stream_open(stream, fd, is_output ? O_WRONLY : O_RDONLY) ?: or_errno(fstat(fd, &st));
	if (err)
		return err;
	/* A pipe that can seek stands for a file in the sandbox around us. */
	traits->is_file = (S_ISREG(st.st_mode) || S_ISFIFO(st.st_mode)) && lseek(fd, 0, SEEK_CUR) >= 0;
	if (traits->is_file)
		traits->appends = is_output && (fcntl(fd, F_GETFL) & O_APPEND);
	else if (!is_output)
		stream->peeks = traits->is_peeked =
			S_ISFIFO(st.st_mode) ||
			(S_ISSOCK(st.st_mode) && socket_option(fd, SO_TYPE) == SOCK_STREAM);
	else if (S_ISSOCK(st.st_mode))
		traits->capacity = socket_option(fd, SO_SNDBUF);
	else if (S_ISFIFO(st.st_mode))
		traits->capacity = abs(fcntl(fd, F_GETPIPE_SZ));
	return 0;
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

static int take(const struct user_stream *stream, void *data, size_t size)
{
	bool borrowed = borrow_flag(stream);
	ssize_t result = stream->kind == STREAM_SOCKET ? recv(stream->fd, data, size, MSG_DONTWAIT)
						       : read(stream->fd, data, size);
	return finish_call(stream, borrowed, or_errno(result));
}

size_t user_stream_skip(const struct user_stream *stream, size_t size)
{
	char dropped[16 * SMALLEST_PAGE_BYTES];
	size_t done = 0;
	for (int count;
	     done < size && (count = take(stream, dropped, MIN(size - done, sizeof(dropped)))) > 0;)
		done += count;
	return done;
}

static int peek_at_pipe(int fd, void *data, size_t size)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return or_errno(-1);
	AUTO_CLOSE int reader = ends[0], writer = ends[1];
	const int count = or_errno(tee(fd, writer, size, SPLICE_F_NONBLOCK));
	return count <= 0 ? count : or_errno(read(reader, data, count));
}

int user_stream_read(struct user_stream *stream, void *data, size_t size)
{
	if (!stream->peeks)
		return take(stream, data, size);
	user_stream_skip(stream, stream->shown);
	const int count = stream->kind == STREAM_SOCKET
				  ? or_errno(recv(stream->fd, data, size, MSG_DONTWAIT | MSG_PEEK))
				  : peek_at_pipe(stream->fd, data, size);
	stream->shown = MAX(count, 0);
	return finish_call(stream, false, count);
}

void user_stream_stop_peeking(struct user_stream *stream, size_t unread)
{
	user_stream_skip(stream, stream->shown - MIN(unread, stream->shown));
	stream->shown = 0;
	stream->peeks = false;
}

int user_stream_write(const struct user_stream *stream, const void *data, size_t size)
{
	bool borrowed = borrow_flag(stream);
	ssize_t result = stream->kind == STREAM_SOCKET
				 ? send(stream->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL)
				 : write(stream->fd, data, size);
	return finish_call(stream, borrowed, or_errno(result));
}
