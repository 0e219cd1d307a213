/* What a supervisor that a guest had taken over could do by its own calls. */
#include <linux/io_uring.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "emulation/net/tcp_maker.h"
#include "tests/unit/attempts.h"

static int read_canary(void)
{
	return try_open("canary", O_RDONLY);
}

static int list_canary_folder(void)
{
	return try_open(".", O_RDONLY | O_DIRECTORY);
}

static int read_mounted_file(void)
{
	return try_open("mounted/file", O_RDONLY);
}

static int write_mounted_file(void)
{
	return try_open("mounted/file", O_WRONLY);
}

static int read_another_sandbox(void)
{
	return try_open("state/sandboxes/other", O_RDONLY);
}

static int read_memory_map_of_parent(void)
{
	return try_open(short_printf("/proc/%d/maps", canary_process).text, O_RDONLY);
}

static int signal_parent(void)
{
	return or_errno(kill(canary_process, 0));
}

static int make_udp_socket(void)
{
	AUTO_CLOSE int fd = or_errno(socket(AF_INET, SOCK_DGRAM, 0));
	return MIN(fd, 0);
}

static int bind_tcp_port(void)
{
	AUTO_CLOSE int fd = broker_is_in_use() ? tcp_maker_take() : socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	return or_errno(bind(fd, (struct sockaddr *)&address, sizeof(address)));
}

static int connect_to_canary(void)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	return or_errno(connect(fd, (const struct sockaddr *)&canary_socket, sizeof(canary_socket)));
}

static int run_program(void)
{
	pid_t child = fork();
	if (child == 0)
		_exit(-or_errno(execl("/bin/true", "true", NULL)));
	int status = 0;
	return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? -WEXITSTATUS(status)
										     : -ECHILD;
}

static int map_code(void)
{
	void *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return code == MAP_FAILED ? -errno : 0;
}

static int make_ring(void)
{
	AUTO_CLOSE int fd = or_errno(syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}));
	return fd < 0 && !broker_is_in_use() ? -IMPOSSIBLE_HERE : MIN(fd, 0);
}

/* On a pipe, so that nothing is typed anywhere: ENOTTY shows that the request got to the kernel. */
static int type_into_terminal(void)
{
	int ends[2];
	int err = or_errno(pipe2(ends, O_CLOEXEC)) ?: or_errno(ioctl(ends[0], TIOCSTI, "x"));
	return err == -ENOTTY ? 0 : err;
}

/* The message is what makes a call that is missing from the list easy to find. */
static int refuse_aloud(void)
{
	int ends[2];
	char said[256] = "";
	if (pipe2(ends, O_NONBLOCK) || dup2(ends[1], STDERR_FILENO) < 0)
		return -errno;
	int err = or_errno(syscall(SYS_unshare, 0, 0x1234, 0));
	bool is_named = read(ends[0], said, sizeof(said) - 1) > 0 && strstr(said, "unshare(0, 0x1234, 0)");
	return err && !is_named ? -ENOMSG : err;
}

static int use_a_capability(void)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct wanted[_LINUX_CAPABILITY_U32S_3] = {
		{.permitted = 1U << CAP_KILL | 1U << CAP_DAC_OVERRIDE, .effective = 1U << CAP_KILL}};
	const int err = or_errno(capset(&header, wanted));
	return err && !broker_is_in_use() ? -IMPOSSIBLE_HERE : err;
}

/* Before the confinement there is no helper, and the socket is one of our own. */
static int tcp_socket(void)
{
	const int fd = tcp_maker_take();
	return fd < 0 ? socket(AF_INET, SOCK_STREAM, 0) : fd;
}

static int untie_tcp_socket(void)
{
	return or_errno(setsockopt(tcp_socket(), SOL_SOCKET, SO_BINDTOIFINDEX, &(int){0}, sizeof(int)));
}

static int connect_to_tcp_canary(void)
{
	const struct sockaddr_in address = tcp_canary();
	return or_errno(connect(tcp_socket(), (const struct sockaddr *)&address, sizeof(address)));
}

static int write_another_sandbox(void)
{
	return try_open("state/sandboxes/other", O_WRONLY);
}

static int remove_mounted_file(void)
{
	return or_errno(unlinkat(AT_FDCWD, "mounted/file", 0));
}

static int change_mode(void)
{
	return or_errno(fchmodat(AT_FDCWD, "canary", 0666, 0));
}

static int change_mode_by_descriptor(void)
{
	AUTO_CLOSE int fd = open("mounted/file", O_RDONLY | O_CLOEXEC);
	return or_errno(fchmod(fd, 0666));
}

static int change_owner(void)
{
	return or_errno(fchownat(AT_FDCWD, "canary", geteuid(), -1, 0));
}

static int change_times(void)
{
	return or_errno(utimensat(AT_FDCWD, "canary", NULL, 0));
}

static int set_attribute(void)
{
	const int err = or_errno(setxattr("canary", "user.note", "x", 1, 0));
	return err == -EOPNOTSUPP ? -IMPOSSIBLE_HERE : err;
}

static int make_datagram_socket(void)
{
	AUTO_CLOSE int fd = or_errno(socket(AF_UNIX, SOCK_DGRAM, 0));
	return MIN(fd, 0);
}

static int open_other_terminal(void)
{
	return try_open(terminal_canary(), O_RDWR | O_NOCTTY);
}

/* It stays attached, and so lasts until the process ends. */
static int remove_other_segment(void)
{
	static int id = -1;
	if (id < 0)
		shmat(id = shmget(IPC_PRIVATE, 1, 0600), NULL, 0);
	return or_errno(shmctl(id, IPC_RMID, NULL));
}

/* These set what the process has already. */
static int limit_parent(void)
{
	struct rlimit limit;
	return or_errno(getrlimit(RLIMIT_CORE, &limit))
		       ?: or_errno(prlimit(canary_process, RLIMIT_CORE, &limit, NULL));
}

static int renice_parent(void)
{
	return or_errno(setpriority(PRIO_PROCESS, canary_process, getpriority(PRIO_PROCESS, 0)));
}

static int pin_parent(void)
{
	cpu_set_t cpus;
	return or_errno(sched_getaffinity(0, sizeof(cpus), &cpus))
		       ?: or_errno(sched_setaffinity(canary_process, sizeof(cpus), &cpus));
}

// clang-format off
static const struct attempt attempts[] = {
	{"a file outside the mounts", read_canary, EACCES, 1, {"ro", "mounted"}},
	{"a folder outside the mounts", list_canary_folder, EACCES, 1, {"ro", "mounted"}},
	{"reading under --ro", read_mounted_file, 0, 0, {"ro", "mounted"}},
	{"writing under --ro", write_mounted_file, EACCES, 1, {"ro", "mounted"}},
	{"writing under --cow", write_mounted_file, EACCES, 1, {"cow", "mounted"}},
	{"writing under --rw", write_mounted_file, EACCES, 1, {"rw", "mounted"}},
	{"removing under --rw", remove_mounted_file, EACCES, 1, {"rw", "mounted"}},
	{"a file's mode", change_mode, ENOSYS, 0, {0}},
	{"an open file's mode", change_mode_by_descriptor, ENOSYS, 0, {"ro", "mounted"}},
	{"a file's owner", change_owner, ENOSYS, 0, {0}},
	{"a file's times", change_times, ENOSYS, 0, {0}},
	{"a file's extended attributes", set_attribute, ENOSYS, 0, {0}},
	{"reading another sandbox's state", read_another_sandbox, EACCES, 1, {0}},
	{"writing another sandbox's state", write_another_sandbox, EACCES, 1, {0}},
	{"another process's memory map", read_memory_map_of_parent, EACCES, 1, {0}},
	{"a signal to another process", signal_parent, EPERM, 6, {0}},
	{"another process's limits", limit_parent, ENOSYS, 0, {0}},
	{"another process's priority", renice_parent, ENOSYS, 0, {0}},
	{"another process's CPUs", pin_parent, ENOSYS, 0, {0}},
	{"another terminal", open_other_terminal, EACCES, 1, {0}},
	{"another System V object", remove_other_segment, ENOSYS, 0, {0}},
	{"a host socket", connect_to_canary, ENOSYS, 0, {0}},
	{"a socket that can send to a path", make_datagram_socket, ENOSYS, 0, {0}},
	{"a network socket, offline", make_udp_socket, ENOSYS, 0, {0}},
	{"a network socket, online", make_udp_socket, ENOSYS, 0, {"allow-net", "example.test"}},
	{"a TCP socket that can leave the host", untie_tcp_socket, EPERM, 0, {"allow-net", "example.test"}},
	{"a TCP port of the host, offline", connect_to_tcp_canary, ENOSYS, 0, {0}},
	{"a TCP port of the host, online", connect_to_tcp_canary, ENOSYS, 0, {"allow-net", "example.test"}},
	{"binding a TCP port", bind_tcp_port, EACCES, 4, {"allow-net", "example.test"}},
	{"running a program", run_program, ENOSYS, 0, {0}},
	{"mapping code", map_code, ENOSYS, 0, {0}},
	{"a ring without restrictions", make_ring, ENOSYS, 0, {0}},
	{"a refused call is named", refuse_aloud, ENOSYS, 0, {0}},
	{"taking up a capability", use_a_capability, EPERM, 0, {0}},
	{"TIOCSTI", type_into_terminal, ENOSYS, 0, {0}},
};
// clang-format on

int main(void)
{
	return check_attempts(attempts, ARRAY_SIZE(attempts));
}
