#include "supervisor/launch/launch.h"

#include <linux/close_range.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/message.h"
#include "emulation/core/table.h"
#include "emulation/fast/fast_path.h"
#include "emulation/limits/limits.h"
#include "supervisor/launch/doctor.h"
#include "supervisor/launch/extra_stops.h"
#include "supervisor/launch/filter.h"
#include "supervisor/launch/landlock.h"
#include "supervisor/launch/programs.h"
#include "supervisor/trap/ptrace/delivery_socket.h"
#include "supervisor/trap/tracee.h"
#include "supervisor/trap/tracer.h"
#include "vfs/store/store.h"

#define LISTENER_ARGUMENT 5
#define SPARE_DESCRIPTORS 8

extern const char embedded_loader[], embedded_loader_end[];

struct launch {
	const struct guest_stdio *stdio;
	pid_t supervisor;
	int loader;
	int traced[2]; /* a pipe: the byte in it says that the child is being traced */
	char **arguments, **environment;
	struct sock_fprog filter;
	struct landlock_rules domain;
	bool forbids_huge_pages;
	struct delivery_socket *delivery; /* only with --trap ptrace */
	int delivery_socket_number;
};

int launch_make_loader(struct sandbox *sandbox)
{
	AUTO_CLOSE int fd = launch_make_program("trapbox", embedded_loader, embedded_loader_end);
	struct stat st;
	int err = MIN(fd, 0);
	/* From then on only our mapping of the cache can change it. */
	const int seals = F_SEAL_FUTURE_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;
	err = err ?: fast_path_start(sandbox, fd) ?: or_errno(fcntl(fd, F_ADD_SEALS, seals));
	err = err ?: or_errno(fstat(fd, &st));
	if (err)
		return report_errno(err, "memfd_create");
	sandbox->loader.bytes = (uintptr_t)embedded_loader_end - (uintptr_t)embedded_loader;
	sandbox->loader.id = file_id_of(&st);
	return take_fd(&fd);
}

static _Noreturn void give_up(int status)
{
	for (;;)
		syscall(SYS_exit_group, status, EXIT_BEFORE_LISTENING);
}

static void require(long result, const char *step)
{
	if (result >= 0)
		return;
	report_errno(result == -1 ? errno : (int)result, "cannot confine the command: %s", step);
	_exit(EXIT_TRAPBOX_ERROR);
}

static int drop_all_capabilities(void)
{
	/* Only root can empty the bounding set. With no_new_privs, nobody needs to. */
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
		capability++;
	cap_t none = cap_init();
	int err = or_errno(cap_set_proc(none));
	cap_free(none);
	return err;
}

static void forbid_core_dumps(void)
{
	/* At 1, and only at 1, Linux does not pipe a core to the host's crash handler either. */
	if (setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}))
		require(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), "setrlimit");
}

static int install_filter(const struct launch *launch)
{
	unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, launch->delivery ? 0 : flags,
			    &launch->filter);
}

/* Under the filter a write may trap, with nobody to answer it yet. So the errno is the exit status. */
static void require_quietly(long result)
{
	if (result < 0)
		give_up(MIN(errno, EXIT_TRAPBOX_ERROR - 1));
}

static void place_delivery_socket(const struct delivery_socket *delivery, int number)
{
	struct rlimit limit;
	require_quietly(getrlimit(RLIMIT_NOFILE, &limit));
	require_quietly(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}));
	require_quietly(dup2(delivery->receiver, number));
	require_quietly(fcntl(number, F_SETFD, 0));
	require_quietly(setrlimit(RLIMIT_NOFILE, &limit));
}

/* It shares our descriptors until it has made the listener, which is how that reaches us. */
static _Noreturn void become_init(const struct launch *launch)
{
	sigset_t all;
	sigfillset(&all);
	require(sigprocmask(SIG_SETMASK, &all, NULL), "sigprocmask");
	require(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
	require(getppid() == launch->supervisor ? 0 : -ESRCH, "the supervisor");
	require(setsid(), "setsid");
	if (launch->stdio->terminal >= 0)
		require(ioctl(launch->stdio->fds[launch->stdio->terminal], TIOCSCTTY, 0), "TIOCSCTTY");
	/* The real working folder is never used, and should keep nothing busy. */
	require(chdir("/"), "chdir");
	/* Else a guest that we answer takes our core at once, and the other guests wait behind it. */
	if (sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
	forbid_core_dumps();
	/* gVisor has no such switch. */
	if (launch->forbids_huge_pages && prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) && errno != EINVAL)
		require(-1, "turning off huge pages");
	require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
	require(drop_all_capabilities(), "capset");
	require(launch->domain.fd < 0 ? 0 : landlock_enter(&launch->domain), "Landlock");
	char byte;
	require(read(launch->traced[0], &byte, 1), "read");
	int listener = install_filter(launch);
	require(listener, "seccomp");

	/* From here on only calls that pass the filter can be made: nobody is listening yet. extra_traps.c
	 * has their list. */
	require_quietly(syscall(SYS_close_range, STDERR_FILENO + 1, INT_MAX,
				CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC));
	for (int fd = 0; fd < 3; fd++) {
		if (launch->stdio->fds[fd] >= 0)
			require_quietly(dup2(launch->stdio->fds[fd], fd));
		else
			syscall(SYS_close_range, fd, fd, 0); /* with proxied I/O, close would trap */
	}
	if (launch->delivery)
		place_delivery_socket(launch->delivery, launch->delivery_socket_number);
	require_quietly(syscall(SYS_execveat, launch->loader, "", launch->arguments, launch->environment,
				AT_EMPTY_PATH, (long)listener));
	give_up(EXIT_TRAPBOX_ERROR);
}

/* Lets the child run to that event. False if it has died instead. */
static bool run_to_event(pid_t pid, enum tracee_state event)
{
	int status = 0;
	while (waitpid(pid, &status, __WALL) == pid && WIFSTOPPED(status)) {
		if (state_at_stop(status >> 8) == event)
			return true;
		if (state_at_stop(status >> 8) == TRACEE_AT_CALL)
			note_that_entry_stop_follows_seccomp();
		untracked_run(pid, UNTIL_EVENT);
	}
	if (WIFSIGNALED(status))
		report_error("the command was ended by signal %d before it started", WTERMSIG(status));
	else if (WEXITSTATUS(status) != EXIT_TRAPBOX_ERROR)
		report_errno(WEXITSTATUS(status), "cannot confine the command: starting the loader");
	return false;
}

/* With --stats or --trap ptrace it stops at the calls before that one too. */
static bool run_to_execveat(pid_t pid, registers *values)
{
	while (run_to_event(pid, TRACEE_AT_FILTER)) {
		if (!untracked_registers_get(pid, values))
			kill(pid, SIGKILL);
		else if (call_number_in(values) == SYS_execveat)
			return true;
		untracked_run(pid, UNTIL_EVENT);
	}
	return false;
}

static int follow_child(const struct launch *launch, pid_t pid)
{
	int err = tracee_seize(pid) ?: write_all(launch->traced[1], "", 1);
	if (err) {
		kill(pid, SIGKILL);
		waitpid(pid, NULL, __WALL);
		return report_errno(err, "cannot confine the command: ptrace");
	}
	registers values;
	if (!run_to_execveat(pid, &values))
		return -ECHILD;
	uint64_t args[6];
	call_arguments_in(&values, args);
	/* Without a listener the loop waits on a stand-in, where nothing ever comes. */
	AUTO_CLOSE int listener =
		launch->delivery ? or_errno(eventfd(0, EFD_CLOEXEC)) : (int)args[LISTENER_ARGUMENT];
	untracked_run(pid, UNTIL_CALL);
	if (!run_to_event(pid, TRACEE_AT_EXEC))
		return -ECHILD;
	/* A host that refuses this would otherwise show only as a guest that fails in odd ways. */
	long word;
	struct iovec stack = {NULL, sizeof(word)};
	if (untracked_registers_get(pid, &values))
		stack.iov_base = (void *)stack_pointer_in(&values);
	if (process_vm_readv(pid, &(struct iovec){&word, sizeof(word)}, 1, &stack, 1, 0) < 0 ||
	    process_vm_writev(pid, &(struct iovec){&word, sizeof(word)}, 1, &stack, 1, 0) < 0) {
		err = report_errno(errno, "cannot reach the command's memory");
		kill(pid, SIGKILL);
		waitpid(pid, NULL, __WALL);
		return err;
	}
	return take_fd(&listener);
}

/* Growing a table of descriptors while it is shared waits for an RCU grace period, many milliseconds. */
static void make_room_for_descriptors(int fd)
{
	AUTO_CLOSE int high = fcntl(fd, F_DUPFD_CLOEXEC, fd + SPARE_DESCRIPTORS);
}

static int start_init(struct launch *launch, pid_t *pid)
{
	if (pipe2(launch->traced, O_CLOEXEC))
		return report_errno(errno, "pipe");
	AUTO_CLOSE int read_end = launch->traced[0], write_end = launch->traced[1];
	make_room_for_descriptors(write_end);
	*pid = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
	if (*pid == 0)
		become_init(launch);
	return *pid < 0 ? report_errno(errno, "clone") : follow_child(launch, *pid);
}

/* No TCP, signals or abstract sockets outside it, and no files but those that an open could be approved of.
 */
static int prepare_domain(const struct sandbox *sandbox, struct landlock_rules *domain)
{
	int err = landlock_version() ? landlock_begin(domain, LANDLOCK_ALL_TCP, LANDLOCK_ALL_SCOPES) : 0;
	if (domain->fd < 0 || !fast_path_of(sandbox) || obstacle_to_approvals(sandbox))
		return err ? report_errno(err, "cannot confine the command: Landlock") : 0;
	err = landlock_grant(domain, sandbox->vfs.run_fd, LANDLOCK_ACCESS_FS_READ_DIR);
	const struct vfs_mount *mount;
	DL_FOREACH(sandbox->vfs.mounts, mount) {
		err = err
			      ?: mount->host
				 ? landlock_grant(domain, mount->root->fd, LANDLOCK_ACCESS_FS_READ_FILE)
				 : 0;
		if (!err && mount->store && mount->store->bodies.fd >= 0 &&
		    (!mount->read_only || !mount->host))
			err = landlock_grant(domain, mount->store->bodies.fd, LANDLOCK_ACCESS_FS_READ_FILE);
	}
	return err ? report_errno(err, "cannot confine the command: Landlock") : 0;
}

static int prepare_trap(const struct sandbox *sandbox, struct launch *launch)
{
	if (!sandbox->traps_by_ptrace)
		return 0;
	launch->delivery_socket_number = delivery_socket_choose_number();
	int err = delivery_socket_open(&launch->delivery);
	if (err)
		return report_errno(err, "socketpair");
	filter_trap_by_ptrace(&launch->filter, launch->delivery_socket_number);
	return 0;
}

char **launch_init_arguments(const struct command *command)
{
	size_t count = 0;
	while (command->arguments[count])
		count++;
	char **arguments = xresize(NULL, count + 2, sizeof(char *));
	arguments[0] = "init";
	memcpy(arguments + 1, command->arguments, (count + 1) * sizeof(char *));
	return arguments;
}

int launch(struct sandbox *sandbox, const struct command *command, const struct guest_stdio *stdio)
{
	AUTO_FREE char **arguments = launch_init_arguments(command);
	AUTO_CLOSE int loader = launch_make_loader(sandbox);
	struct launch launch = {
		.stdio = stdio,
		.supervisor = getpid(),
		.loader = loader,
		.traced = {-1, -1},
		.arguments = arguments,
		.environment = command->environment,
		.filter = filter_make(sandbox),
		.forbids_huge_pages = limits_forbid_huge_pages(sandbox),
		.delivery_socket_number = -1,
		.domain.fd = -1,
	};
	filter_add_extra_stops(&launch.filter, sandbox);
	pid_t pid = 0;
	int listener = loader < 0 ? loader : prepare_domain(sandbox, &launch.domain) ?: prepare_trap(sandbox, &launch) ?: start_init(&launch, &pid);
	free(launch.filter.filter);
	close_fd(&launch.domain.fd);
	if (listener < 0) {
		delivery_socket_drop(launch.delivery);
		explain_unfit_host();
		return listener;
	}
	sandbox->init_pid = pid;
	sandbox->command_name = command->arguments[0];
	struct task *init = task_new_first(sandbox, pid, command->cwd, command->umask);
	process_delivery(init->process)->delivery = launch.delivery;
	process_delivery(init->process)->number = launch.delivery_socket_number;
	int err = limits_confine(sandbox, pid);
	if (err) {
		close(listener);
		return report_errno(err, "cannot set the command's limits");
	}
	tracee_of(init)->state = TRACEE_AT_EXEC;
	task_resume(init, 0);
	return listener;
}
