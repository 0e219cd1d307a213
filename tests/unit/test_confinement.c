/* What a supervisor that a guest had taken over could do. Each attempt is made before the confinement and
 * after. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "emulation/net/tcp_maker.h"
#include "supervisor/confinement/confinement.h"
#include "supervisor/launch/landlock.h"
#include "supervisor/policy/options.h"
#include "supervisor/wiring.h"

#define IMPOSSIBLE_HERE 254
#define SET_UP_FAILED 255

struct attempt {
	const char *name;
	int (*make)(void);
	int error;    /* once confined */
	int landlock; /* the version that it takes */
	const char *option, *value;
};

/* Each attempt runs in a child of this process, in a folder of its own. */
static pid_t canary_process;

static int try_open(const char *path, int flags)
{
	AUTO_CLOSE int fd = or_errno(open(path, flags | O_CLOEXEC, 0600));
	return MIN(fd, 0);
}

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
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	return or_errno(bind(fd, (struct sockaddr *)&address, sizeof(address)));
}

static const struct sockaddr_un canary_socket = {AF_UNIX, "socket"};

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
	return MIN(fd, 0);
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
	return or_errno(capset(&header, wanted));
}

/* Before the confinement there is no helper, and the socket is one of our own. */
static int untie_tcp_socket(void)
{
	int fd = tcp_maker_take();
	if (fd < 0)
		fd = socket(AF_INET, SOCK_STREAM, 0);
	return or_errno(setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &(int){0}, sizeof(int)));
}

static int connect_to_tcp_canary(void)
{
	static struct sockaddr_in address;
	int fd = tcp_maker_take();
	if (!address.sin_port) {
		int listener = socket(AF_INET, SOCK_STREAM, 0);
		address = (struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
		if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 2) ||
		    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}))
			return -errno;
		fd = socket(AF_INET, SOCK_STREAM, 0);
	}
	return or_errno(connect(fd, (struct sockaddr *)&address, sizeof(address)));
}

static const struct attempt attempts[] = {
	{"a file outside the mounts", read_canary, EACCES, 1, "ro", "mounted"},
	{"a folder outside the mounts", list_canary_folder, EACCES, 1, "ro", "mounted"},
	{"reading under --ro", read_mounted_file, 0, 0, "ro", "mounted"},
	{"writing under --ro", write_mounted_file, EACCES, 1, "ro", "mounted"},
	{"writing under --cow", write_mounted_file, EACCES, 1, "cow", "mounted"},
	{"writing under --rw", write_mounted_file, 0, 0, "rw", "mounted"},
	{"another sandbox's state", read_another_sandbox, EACCES, 1, NULL, NULL},
	{"another process's memory map", read_memory_map_of_parent, EACCES, 1, NULL, NULL},
	{"a signal to another process", signal_parent, EPERM, 6, NULL, NULL},
	{"a host socket", connect_to_canary, EACCES, 9, NULL, NULL},
	{"a network socket, offline", make_udp_socket, ENOSYS, 0, NULL, NULL},
	{"a TCP socket that can leave the host, offline", untie_tcp_socket, EPERM, 0, NULL, NULL},
	{"a TCP port of the host, offline", connect_to_tcp_canary, EACCES, 4, NULL, NULL},
	{"a network socket, online", make_udp_socket, 0, 0, "allow-net", "example.test"},
	{"a TCP port, online", bind_tcp_port, EACCES, 4, "allow-net", "example.test"},
	{"running a program", run_program, ENOSYS, 0, NULL, NULL},
	{"mapping code", map_code, ENOSYS, 0, NULL, NULL},
	{"a ring without restrictions", make_ring, ENOSYS, 0, NULL, NULL},
	{"a refused call is named", refuse_aloud, ENOSYS, 0, NULL, NULL},
	{"taking up a capability", use_a_capability, EPERM, 0, NULL, NULL},
	{"TIOCSTI", type_into_terminal, ENOSYS, 0, NULL, NULL},
};

static int plant_canaries(void)
{
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	return make_folders("mounted", 0700) ?: make_folders("state/sandboxes", 0700)
	    ?: try_open("canary", O_CREAT) ?: try_open("mounted/file", O_CREAT) ?: try_open("state/sandboxes/other", O_CREAT)
	    ?: or_errno(bind(listener, (const struct sockaddr *)&canary_socket, sizeof(canary_socket)))
	    ?: or_errno(listen(listener, 2));
}

/* As `trapbox run` does it, but with no guest. */
static int confine(const struct attempt *attempt)
{
	static struct state state;
	static struct view view;
	static struct sandbox sandbox;
	static struct reactor reactor;
	reactor = REACTOR_INIT;
	Trapbox__Policy *given = policy_new();
	given->has_no_workspace = given->no_workspace = true;
	setenv("TRAPBOX_STATE", "state", 1);
	int err = attempt->option ? option_set(given, option_named(attempt->option), attempt->value,
					       &(struct option_source){.prefix = "--"})
				  : 0;
	err = err ?: state_open(&state, (struct state_names){0}, false) ?: view_plan(&view, policy_effective(given));
	if (err)
		return err;
	wire_up();
	sandbox_init(&sandbox, &reactor, state.run_fd, view.uid, view.gid);
	const struct confinement confinement = {&view, &state, &sandbox};
	return state_open_stores(&state, &view.hidden)
	    ?: view_mount(&view, &sandbox, &state)
	    ?: confine_files(&confinement, &(struct guest_stdio){.fds = {-1, -1, -1}, .terminal = -1})
	    ?: confine_capabilities(&confinement) ?: confine_calls(&confinement);
}

static int try_twice(const struct attempt *attempt, const char *folder)
{
	if (chdir(folder) || plant_canaries())
		return SET_UP_FAILED;
	int err = attempt->make();
	if (err)
		return attempt->make == make_ring || attempt->make == use_a_capability ? IMPOSSIBLE_HERE
										       : SET_UP_FAILED;
	return confine(attempt) ? SET_UP_FAILED : -attempt->make();
}

static void check_attempt(void **state)
{
	const struct attempt *attempt = *state;
	if (landlock_version() < attempt->landlock)
		skip();
	char folder[] = "/tmp/trapbox-confinement-XXXXXX";
	assert_non_null(mkdtemp(folder));
	pid_t child = fork();
	if (child == 0)
		_exit(try_twice(attempt, folder));
	int status = 0;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(remove_tree(AT_FDCWD, folder), 0);
	assert_true(WIFEXITED(status));
	if (WEXITSTATUS(status) == IMPOSSIBLE_HERE)
		skip();
	assert_int_equal(WEXITSTATUS(status), attempt->error);
}

int main(void)
{
	canary_process = getpid();
	struct CMUnitTest tests[ARRAY_SIZE(attempts)];
	for (size_t i = 0; i < ARRAY_SIZE(attempts); i++)
		tests[i] = (struct CMUnitTest){.name = attempts[i].name,
					       .test_func = check_attempt,
					       .initial_state = (void *)&attempts[i]};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
