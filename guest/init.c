/* The sandbox's first process. It starts the commands, and reaps whatever is orphaned. */
#include <asm/ioctls.h>
#include <asm/signal.h>
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/filter.h>
#include <linux/limits.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <linux/wait.h>

#include "guest/guest.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"
#define USUAL_ORDER_BYTES 16384

static bool is_elf(const char *path)
{
	char magic[SELFMAG + 1] = {0};
	const long fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	SYSCALL(read, fd, magic, SELFMAG);
	SYSCALL(close, fd);
	return text_after(magic, ELFMAG);
}

/* As in a shell, a file that is neither ELF nor #! is taken for a script. arguments[-1] is free to use. */
static long execute(char *path, char **arguments, char **environment)
{
	long err = SYSCALL(execve, path, arguments, environment);
	if (err != -ENOEXEC || is_elf(path))
		return err;
	arguments[-1] = "/bin/sh";
	arguments[0] = path;
	SYSCALL(execve, arguments[-1], arguments - 1, environment);
	return err;
}

static const char *search_path_in(char **environment)
{
	for (; *environment; environment++)
		if (text_after(*environment, "PATH="))
			return text_after(*environment, "PATH=");
	return DEFAULT_PATH;
}

static size_t length_up_to(const char *text, char end)
{
	size_t length = 0;
	while (text[length] && text[length] != end)
		length++;
	return length;
}

static long search_and_execute(char **arguments, char **environment)
{
	char *name = arguments[0], path[PATH_MAX];
	size_t name_size = text_length(name) + 1;
	if (!*name || name[length_up_to(name, '/')])
		return execute(name, arguments, environment);
	long result = -ENOENT;
	for (const char *folder = search_path_in(environment);; folder++) {
		size_t length = length_up_to(folder, ':');
		if (length + 1 + name_size <= sizeof(path)) {
			memcpy(path, folder, length);
			path[length] = '/';
			memcpy(path + length + (length > 0), name, name_size);
			/* A look is much cheaper than a failed exec. */
			long err = SYSCALL(faccessat, AT_FDCWD, path, 0)
					   ? -ENOENT
					   : execute(path, arguments, environment);
			if (err != -ENOENT && err != -EACCES)
				return err;
			result = err == -EACCES ? err : result;
		}
		folder += length;
		if (!*folder)
			return result;
	}
}

static _Noreturn void exit_with(int status)
{
	for (;;)
		SYSCALL(exit_group, status);
}

static _Noreturn void fail(long err)
{
	SYSCALL(prctl, PRCTL_TRAPBOX, REQUEST_REPORT_FAILURE, -err);
	exit_with(err == -ENOENT ? 127 : 126);
}

static __attribute__((noinline)) _Noreturn void start_command(char **arguments, char **environment)
{
	unsigned long no_signals = 0;
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &no_signals, 0, sizeof(no_signals));
	fail(search_and_execute(arguments, environment));
}

static long or_fail(long result)
{
	if (result < 0)
		fail(result);
	return result;
}

/* Init holds no descriptor, so an open gets the lowest number that was not given. */
static void open_missing_streams(const struct command_order *order)
{
	long device = -1;
	for (int fd = 0; fd < 3; fd++)
		if (!(order->streams_given >> fd & 1))
			device = or_fail(device < 0
						 ? SYSCALL(openat, AT_FDCWD, order->device, O_RDWR | O_NOCTTY)
						 : SYSCALL(dup3, device, fd, 0));
	if (order->is_terminal)
		or_fail(SYSCALL(ioctl, device, TIOCSCTTY, 0));
}

/* Not in the filter of every guest, since a shell seeks in stdin for each line that it reads. */
static void trap_seeks_on_stdin(void)
{
	static const struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, __builtin_offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_lseek, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, __builtin_offsetof(struct seccomp_data, args[0])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	volatile struct sock_fprog program;
	program.len = sizeof(rules) / sizeof(*rules);
	program.filter = (struct sock_filter *)rules;
	or_fail(SYSCALL(seccomp, SECCOMP_SET_MODE_FILTER, 0, &program, FILTER_FOR_CHILD));
}

static __attribute__((noinline)) _Noreturn void carry_out_order(void)
{
	_Alignas(struct command_order) char room[USUAL_ORDER_BYTES];
	struct command_order *order = memset(room, 0, sizeof(*order));
	or_fail(SYSCALL(setsid, 0));
	long size = or_fail(SYSCALL(prctl, PRCTL_TRAPBOX, REQUEST_FETCH_ORDER, order, sizeof(room)));
	if (size) {
		order = (void *)or_fail(
			SYSCALL(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
		or_fail(SYSCALL(prctl, PRCTL_TRAPBOX, REQUEST_FETCH_ORDER, order, size));
	}
	open_missing_streams(order);
	if (order->traps_seeks_on_stdin)
		trap_seeks_on_stdin();
	or_fail(SYSCALL(chdir, order->folder));
	start_command((char **)order->arguments, (char **)order->environment);
}

/* By fork: after a vfork, a guest could hold up every later command by stopping the child. */
static _Noreturn void take_orders(void)
{
	/* The kernel then does the reaping. Unlike SIG_IGN, the flag does not outlast exec. */
	const struct sigaction leave_no_zombies = {.sa_flags = SA_NOCLDWAIT};
	SYSCALL(rt_sigaction, SIGCHLD, &leave_no_zombies, 0, sizeof(sigset_t));
	SYSCALL(close_range, 0, __INT_MAX__, 0);
	for (;;) {
		long err = SYSCALL(prctl, PRCTL_TRAPBOX, REQUEST_AWAIT_ORDER);
		if (err == -EINTR)
			continue;
		or_fail(err);
		long child = SYSCALL(clone, SIGCHLD, 0);
		if (child == 0)
			carry_out_order();
		if (child < 0)
			SYSCALL(prctl, PRCTL_TRAPBOX, REQUEST_REPORT_FAILURE, -child);
	}
}

/* It comes here with every signal blocked, and keeps them so. */
void init_main(char **arguments, char **environment)
{
	SYSCALL(prctl, PR_SET_NAME, "init");
	SYSCALL(prctl, PR_SET_CHILD_SUBREAPER, 1);
	if (!arguments[1])
		take_orders();
	/* Not vfork, which at strict would cost two more stops. */
	long command = SYSCALL(clone, CLONE_VM | CLONE_VFORK | SIGCHLD, 0);
	if (command == 0)
		start_command(arguments + 1, environment);
	if (command < 0)
		SYSCALL(prctl, PRCTL_TRAPBOX, REQUEST_REPORT_FAILURE, -command);
	SYSCALL(close_range, 0, __INT_MAX__, 0);
	while (SYSCALL(wait4, -1, 0, __WALL, 0) != -ECHILD)
		;
	exit_with(0);
}
