#include "supervisor/trap/resume/blocking_file.h"

#include <linux/major.h>
#include <sys/sysmacros.h>
#include <termios.h>

#include "base/clock.h"
#include "emulation/core/fd/descriptors.h"
#include "emulation/net/socket.h"

#define NS_PER_DECISECOND (NS_PER_SECOND / 10)

enum direction direction_of_call(int number)
{
	switch (number) {
	case SYS_read:
	case SYS_readv:
	case SYS_pread64:
	case SYS_preadv:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
		return RECEIVES;
	case SYS_write:
	case SYS_writev:
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
		return SENDS;
	default:
		return NEITHER;
	}
}

static void describe_socket(const struct socket *socket, struct blocking_file *file)
{
	file->is_connection = !socket->queue;
	file->is_stream = socket->type == SOCK_STREAM;
	file->is_tcp = file->is_stream && socket_is_inet(socket);
	file->carries_descriptors = socket->family == AF_UNIX;
	file->least_read = file->is_stream ? MAX(socket->wait_options.low_water_mark, 0) : 0;
	file->receive_timeout_ns = socket->wait_options.receive_timeout_ns;
	file->send_timeout_ns = socket->wait_options.send_timeout_ns;
}

static void describe_terminal(struct task *task, int fd, const struct stat *host, struct blocking_file *file)
{
	AUTO_CLOSE int terminal =
		descriptor_reopen(task, fd, file_id_of(host), O_RDONLY | O_NOCTTY | O_NONBLOCK);
	struct termios modes;
	if (terminal < 0 || tcgetattr(terminal, &modes) || (modes.c_lflag & ICANON))
		return;
	file->least_read = modes.c_cc[VMIN];
	file->receive_timeout_ns = (uint64_t)modes.c_cc[VTIME] * NS_PER_DECISECOND;
}

bool blocking_file_find(struct task *task, int fd, struct blocking_file *file)
{
	struct descriptor descriptor;
	if (descriptor_find(task, fd, &descriptor))
		return false;
	*file = (struct blocking_file){.type = descriptor.host.st_mode & S_IFMT};
	const unsigned driver = S_ISCHR(file->type) ? major(descriptor.host.st_rdev) : 0;
	/* /dev/zero and /dev/urandom never wait, but look for signals between pages. */
	if (driver == MEM_MAJOR)
		file->least_read = SIZE_MAX;
	if (driver == MEM_MAJOR || S_ISREG(file->type))
		return true;
	if (descriptor_flags(task, fd) & O_NONBLOCK)
		return false;
	const struct socket *socket = socket_of_file(descriptor.file);
	if (socket)
		describe_socket(socket, file);
	else if (driver - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT)
		describe_terminal(task, fd, &descriptor.host, file);
	return true;
}
