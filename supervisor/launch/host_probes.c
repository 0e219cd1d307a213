#include "supervisor/launch/host_probes.h"

#include <linux/filter.h>
#include <linux/openat2.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/reactor.h"
#include "supervisor/state/directory.h"
#include "supervisor/trap/tracee.h"

#define LISTENER (SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)

static int wait_for(pid_t child)
{
	int status;
	while (waitpid(child, &status, 0) < 0)
		if (errno != EINTR)
			return or_errno(-1);
	/* An outer filter may kill instead of refusing. */
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
}

static int in_child(int (*attempt)(void))
{
	/* A caller that ignores SIGCHLD would leave us no status to read. */
	sighandler_t before = signal(SIGCHLD, SIG_DFL);
	pid_t child = or_errno(fork());
	if (child == 0)
		_exit(-attempt());
	int err = child < 0 ? child : wait_for(child);
	signal(SIGCHLD, before);
	return err;
}

static int on_idle_child(int (*attempt)(pid_t child))
{
	pid_t parent = getpid(), child = or_errno(fork());
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (getppid() == parent)
			pause();
		_exit(0);
	}
	if (child < 0)
		return child;
	int err = attempt(child);
	kill(child, SIGKILL);
	wait_for(child);
	return err;
}

static int load_filter(unsigned flags)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	struct sock_fprog program = {1, &allow};
	return or_errno(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		       ?: or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}

static int try_listener(void)
{
	int listener = load_filter(LISTENER);
	return MIN(listener, 0);
}

int probe_listener(void)
{
	if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_DISABLED)
		return in_child(try_listener);
	/* The kernel checks flags first, so a missing program tells whether it knows them. */
	int err = or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, LISTENER, NULL));
	return err == -EFAULT ? 0 : err;
}

static int try_filter(void)
{
	return load_filter(0);
}

static int probe_filter(void)
{
	return in_child(try_filter);
}

static const char *advise_filter(int err UNUSED)
{
	return "allow the seccomp call in the container's profile, as Docker's default does, on a kernel "
	       "built with CONFIG_SECCOMP_FILTER";
}

static int seize(pid_t child)
{
	return tracee_seize(child);
}

static int try_ptrace(void)
{
	return on_idle_child(seize);
}

static int probe_ptrace(void)
{
	return in_child(try_ptrace);
}

static bool file_has(const char *path, const char *text)
{
	AUTO_BUFFER struct buffer contents = {0};
	return read_file_at(AT_FDCWD, path, &contents, 1 << 20) == 0 && strstr(buffer_text(&contents), text);
}

/* Yama governs process_vm_readv too. */
static const char *advise_yama(void)
{
	const char *scope = "/proc/sys/kernel/yama/ptrace_scope";
	if (file_has(scope, "2"))
		return "Yama keeps this for administrators: set the sysctl kernel.yama.ptrace_scope to 1, or "
		       "give trapbox CAP_SYS_PTRACE";
	if (file_has(scope, "3"))
		return "Yama forbids this until the next boot: set the sysctl kernel.yama.ptrace_scope to 1 "
		       "and restart the host";
	return NULL;
}

static const char *advise_ptrace(int err UNUSED)
{
	if (file_has("/proc/self/status", "TracerPid:") && !file_has("/proc/self/status", "TracerPid:\t0\n"))
		return "a process can have one tracer, and trapbox's children already have one: run it "
		       "without strace -f, a debugger or an outer sandbox";
	return advise_yama()
		       ?: "allow the ptrace call in the container's seccomp and AppArmor profiles, as "
			  "Docker's defaults do";
}

static int copy_memory(pid_t child)
{
	static char byte;
	struct iovec place = {&byte, 1};
	int result = or_errno(process_vm_readv(child, &place, 1, &place, 1, 0));
	if (result > 0)
		result = or_errno(process_vm_writev(child, &place, 1, &place, 1, 0));
	return MIN(result, 0);
}

static int try_memory(void)
{
	return on_idle_child(copy_memory);
}

static int probe_memory(void)
{
	return in_child(try_memory);
}

static const char *advise_memory(int err UNUSED)
{
	return advise_yama()
		       ?: "allow process_vm_readv and process_vm_writev in the container's profile (Docker's "
			  "default does), on a kernel built with CONFIG_CROSS_MEMORY_ATTACH";
}

static int try_memfd_exec(void)
{
	int fd = or_errno(memfd_create("probe", MFD_CLOEXEC | MEMFD_EXEC));
	if (fd == -EINVAL)
		fd = or_errno(memfd_create("probe", MFD_CLOEXEC));
	if (fd < 0)
		return fd;
	/* The file is empty: to be told that it is no program is to have been allowed to run it. */
	char *arguments[] = {"probe", NULL};
	int err = or_errno(syscall(SYS_execveat, fd, "", arguments, &arguments[1], AT_EMPTY_PATH));
	return err == -ENOEXEC ? 0 : err;
}

static int probe_memfd_exec(void)
{
	return in_child(try_memfd_exec);
}

static const char *advise_memfd_exec(int err UNUSED)
{
	if (file_has("/proc/sys/vm/memfd_noexec", "2"))
		return "set the sysctl vm.memfd_noexec to 0 or 1";
	return "allow memfd_create and execveat, and running a memfd, in the seccomp and security module's "
	       "profiles";
}

static int list_descriptors(pid_t child)
{
	AUTO_STRINGS struct strings names = {0};
	AUTO_CLOSE int fd = or_errno(open(short_printf("/proc/%d/fd", child).text, O_DIRECTORY | O_CLOEXEC));
	return fd < 0 ? fd : list_folder(fd, &names);
}

static int probe_proc(void)
{
	char self[PATH_MAX];
	int err = read_link_at(AT_FDCWD, "/proc/self", self);
	if (err < 0)
		return err;
	return streq(self, decimal(getpid()).text) ? on_idle_child(list_descriptors) : -ESRCH;
}

static const char *advise_proc(int err)
{
	if (err == -EACCES)
		return "trapbox may not look at its own children: make its binary readable, and not set-id";
	return "mount a procfs of trapbox's own pid namespace at /proc";
}

const struct probe required_probes[] = {
	{"seccomp", "seccomp filters", probe_filter, advise_filter},
	{"ptrace", "ptrace of its own children", probe_ptrace, advise_ptrace},
	{"process_vm", "process_vm_readv and process_vm_writev", probe_memory, advise_memory},
	{"memfd_exec", "running a program from a memfd", probe_memfd_exec, advise_memfd_exec},
	{"proc", "its children's entries in /proc", probe_proc, advise_proc},
	{0},
};

static int probe_landlock(void)
{
	return or_errno(syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION));
}

static const char *advise_landlock(int err)
{
	if (err == -EOPNOTSUPP)
		return "seccomp is the only wall; add landlock to the kernel's lsm= parameter";
	return "seccomp is the only wall; it takes CONFIG_SECURITY_LANDLOCK and a profile that allows it";
}

static int probe_io_uring(void)
{
	return io_uring_check();
}

static const char *advise_io_uring(int err UNUSED)
{
	return "epoll takes its place, as is usual in a container";
}

static int try_sync_wake(void)
{
	int listener = load_filter(LISTENER);
	if (listener < 0)
		return listener;
	return or_errno(ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP));
}

static int probe_sync_wake(void)
{
	return in_child(try_sync_wake);
}

static const char *advise_sync_wake(int err UNUSED)
{
	return "each trapped call is several times slower; Linux 6.6 or later has it";
}

static int probe_openat2(void)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
	AUTO_CLOSE int fd = or_errno(syscall(SYS_openat2, AT_FDCWD, "/", &how, sizeof(how)));
	return MIN(fd, 0);
}

static const char *advise_openat2(int err UNUSED)
{
	return "host paths are opened one name at a time, which is as safe and a little slower";
}

const struct probe feature_probes[FEATURE_COUNT] = {
	[FEATURE_LANDLOCK] = {"landlock", "a second wall around the guest", probe_landlock, advise_landlock},
	[FEATURE_IO_URING] = {"io_uring", "relays of streams and sockets", probe_io_uring, advise_io_uring},
	[FEATURE_SYNC_WAKE] = {"sync_wake", "fast switches to the supervisor", probe_sync_wake,
			       advise_sync_wake},
	[FEATURE_OPENAT2] = {"openat2", "opening a host path in one call", probe_openat2, advise_openat2},
};

static int probe_pty(void)
{
	AUTO_CLOSE int master = or_errno(open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC));
	unsigned number;
	int err = master < 0 ? master : or_errno(ioctl(master, TIOCGPTN, &number));
	return err ?: or_errno(access(short_printf("/dev/pts/%u", number).text, R_OK | W_OK));
}

static const char *advise_pty(int err UNUSED)
{
	return "mount a devpts at /dev/pts, or keep trapbox's stdin, stdout and stderr off the terminal";
}

const struct probe pty_probe = {"pty", "terminals for the guest", probe_pty, advise_pty};

static int probe_exec_in(const char *folder)
{
	struct statvfs mount;
	return or_errno(statvfs(folder, &mount)) ?: mount.f_flag & ST_NOEXEC ? -EACCES : 0;
}

static int probe_state_exec(void)
{
	AUTO_STATE_DIRECTORY struct state_directory directory;
	return state_directory_open(&directory) ?: probe_exec_in(directory.path);
}

static const char *advise_state_exec(int err)
{
	return err == -EACCES
		       ? "the state directory is on a noexec mount: set TRAPBOX_STATE to a folder that is not"
		       : "set TRAPBOX_STATE to a folder that only you can write";
}

static int probe_workspace_exec(void)
{
	return probe_exec_in(".");
}

static const char *advise_workspace_exec(int err)
{
	return err == -EACCES ? "this folder is on a noexec mount, so its programs run neither in a sandbox "
				"nor outside"
			      : "change to a folder that exists";
}

const struct probe folder_probes[] = {
	{"state_exec", "running the programs that a guest builds or installs", probe_state_exec,
	 advise_state_exec},
	{"workspace_exec", "running the programs in this folder", probe_workspace_exec,
	 advise_workspace_exec},
	{0},
};
