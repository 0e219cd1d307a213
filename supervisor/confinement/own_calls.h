/*
 * The system calls that the supervisor, its libraries and the helpers that it forks can make once a guest
 * runs. Any other gets ENOSYS, and a line on stderr that names it and fails any test. Only tools/ includes
 * this.
 *
 * To add one, write CALL(name), or CALL_IF with tests of its registers, and run ./dev docs.
 */
#pragma once

#include <linux/fs.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#include "emulation/core/table.h"

struct own_call {
	const char *name;
	int number;
	enum {
		NEED_ALWAYS,
		NEED_ONLINE, /* if the policy can let a connection out */
		NEED_SANITIZERS,
		NEED_NEVER, /* it is tried, and there is a way without it: ENOSYS with no message */
	} need;
	struct pass_rule rule;
};

// clang-format off
#define CALL_FOR(need, name, ...) {#name, __NR_##name, need, {{__VA_ARGS__}}}
#define CALL(name) CALL_FOR(NEED_ALWAYS, name, {0})
#define CALL_IF(name, ...) CALL_FOR(NEED_ALWAYS, name, __VA_ARGS__)
#define ONLINE_IF(name, ...) CALL_FOR(NEED_ONLINE, name, __VA_ARGS__)
#define SANITIZERS(name) CALL_FOR(NEED_SANITIZERS, name, {0})
#define QUIETLY_REFUSED(name) CALL_FOR(NEED_NEVER, name, {0})
#define IOCTL(request) CALL_IF(ioctl, INT_IS(1, request))
#define PTRACE(request) CALL_IF(ptrace, INT_IS(0, request))

static const struct own_call own_calls[] = {
	/* Answering and tracing. Only tasks that are traced already: nothing can be attached to. */
	IOCTL(SECCOMP_IOCTL_NOTIF_RECV), IOCTL(SECCOMP_IOCTL_NOTIF_SEND), IOCTL(SECCOMP_IOCTL_NOTIF_ID_VALID),
	IOCTL(SECCOMP_IOCTL_NOTIF_ADDFD), IOCTL(SECCOMP_IOCTL_NOTIF_SET_FLAGS),
	PTRACE(PTRACE_CONT), PTRACE(PTRACE_SYSCALL), PTRACE(PTRACE_LISTEN), PTRACE(PTRACE_INTERRUPT),
	PTRACE(PTRACE_GETEVENTMSG), PTRACE(PTRACE_GETREGS), PTRACE(PTRACE_SETREGS), PTRACE(PTRACE_GETSIGINFO),
	PTRACE(PTRACE_SETSIGINFO), PTRACE(PTRACE_GETSIGMASK), PTRACE(PTRACE_SETSIGMASK), PTRACE(PTRACE_SINGLESTEP),
	PTRACE(PTRACE_GET_RSEQ_AREA), PTRACE(PTRACE_POKETEXT),
	CALL(process_vm_readv), CALL(process_vm_writev), CALL(wait4), CALL(waitid), CALL(rt_sigtimedwait),

	/* Waiting. The ring is restricted, and no other can be made. */
	CALL(poll), CALL(ppoll), CALL(epoll_create1), CALL(epoll_ctl), CALL(epoll_wait), CALL(io_uring_enter),
	CALL(signalfd4), CALL(futex), CALL(clock_nanosleep), CALL(restart_syscall),
	CALL(timer_create), CALL(timer_settime), CALL(timer_delete),

	/* Descriptors */
	CALL(read), CALL(write), CALL(writev), CALL(pread64), CALL(pwrite64), CALL(pwritev2), CALL(lseek),
	CALL(sendfile), CALL(splice), CALL(tee), CALL(copy_file_range), CALL(ftruncate), CALL(fallocate),
	CALL(fsync), CALL(fdatasync), CALL(syncfs), CALL(flock), CALL(fcntl), CALL(close), CALL(close_range),
	CALL(dup), CALL(dup2), CALL(pipe2), CALL(memfd_create),
	IOCTL(FIONBIO), IOCTL(FIONREAD), IOCTL(FICLONE),

	/* Files */
	CALL(openat), CALL(openat2), CALL(fstat), CALL(newfstatat), CALL(statx), CALL(statfs), CALL(fstatfs),
	CALL(access), CALL(faccessat), CALL(faccessat2), CALL(readlink), CALL(readlinkat), CALL(getdents64),
	CALL(mkdirat), CALL(mknodat), CALL(symlinkat), CALL(linkat), CALL(unlinkat), CALL(renameat),
	CALL(renameat2), CALL(chmod), CALL(fchmod), CALL(fchownat), CALL(utimensat), CALL(truncate), CALL(umask), CALL(mkdir), CALL(getcwd),
	CALL(getxattr), CALL(setxattr), CALL(listxattr), CALL(removexattr),
	CALL(inotify_init1), CALL(inotify_add_watch), CALL(inotify_rm_watch),

	/* Terminals. Without TIOCSTI, nothing can be typed into the user's. */
	IOCTL(TCGETS), IOCTL(TCSETS), IOCTL(IOCTL_TCGETS2), IOCTL(IOCTL_TCSETS2), IOCTL(TIOCGWINSZ),
	IOCTL(TIOCSWINSZ), IOCTL(TIOCGPGRP), IOCTL(TIOCSPGRP), IOCTL(TIOCGPTN), IOCTL(TIOCGDEV), IOCTL(TIOCSIG),
	IOCTL(TIOCOUTQ), IOCTL(TIOCSPTLCK),

	/* Sockets. Netlink and SIOCGIFINDEX tell the host's own addresses and interfaces, and how full sockets are. */
	CALL_IF(socket, INT_IS(0, AF_UNIX)), CALL_IF(socketpair, INT_IS(0, AF_UNIX)),
	CALL_IF(socket, INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_SOCK_DIAG)),
	ONLINE_IF(socket, INT_IS(0, AF_INET), INT_IS(2, 0)), ONLINE_IF(socket, INT_IS(0, AF_INET6), INT_IS(2, 0)),
	ONLINE_IF(socket, INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_ROUTE)), ONLINE_IF(ioctl, INT_IS(1, SIOCGIFINDEX)),
	CALL(bind), CALL(listen), CALL(accept4), CALL(connect), CALL(shutdown), CALL(getsockname),
	IOCTL(SIOCOUTQNSD),
	CALL(getsockopt), CALL(setsockopt), CALL(sendto), CALL(sendmsg), CALL(recvfrom), CALL(recvmsg),

	/* On behalf of guests */
	CALL(kill), CALL(rt_sigqueueinfo), CALL(rt_tgsigqueueinfo), CALL(pidfd_open), CALL(getpgid), CALL(getsid),
	CALL(prlimit64), CALL(getpriority), CALL(setpriority), CALL(ioprio_get), CALL(ioprio_set),
	CALL(sched_getaffinity), CALL(sched_setaffinity), CALL(sched_getparam), CALL(sched_setparam),
	CALL(sched_getscheduler), CALL(sched_setscheduler), CALL(sched_rr_get_interval),
	CALL(shmget), CALL(shmctl), CALL(semget), CALL(semctl), CALL(msgget), CALL(msgctl),
	CALL(mq_open), CALL(mq_unlink), CALL(uname), CALL(sysinfo), CALL(get_robust_list),

	/* Itself. It forks the helper and the guardian, but can run no program and map no code. */
	CALL_IF(clone, HAS_ONLY(0, CSIGNAL | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID)), CALL(set_robust_list),
	CALL_IF(mmap, {2, PROT_EXEC, 0}), CALL(munmap), CALL(mremap), CALL(madvise), CALL(brk),
	CALL_IF(prctl, INT_IS(0, PR_SET_NAME)), CALL_IF(prctl, INT_IS(0, PR_SET_CHILD_SUBREAPER)),
	CALL(getpid), CALL(gettid), CALL(getpgrp), CALL(setpgid), CALL(setsid), CALL(getuid), CALL(geteuid),
	CALL(getgid), CALL(rt_sigaction), CALL(rt_sigprocmask), CALL(rt_sigreturn), CALL(tgkill),
	CALL(clock_gettime), CALL(clock_getres), CALL(gettimeofday), CALL(time), CALL(getcpu), CALL(getrandom),
	CALL(capset), CALL(exit_group),

	QUIETLY_REFUSED(io_uring_setup), QUIETLY_REFUSED(clone3), QUIETLY_REFUSED(fchmodat2),

	/* The leak checker stops the process from a thread of its own. */
	SANITIZERS(clone), SANITIZERS(ptrace), SANITIZERS(prctl), SANITIZERS(mprotect), SANITIZERS(sigaltstack),
	SANITIZERS(sched_yield), SANITIZERS(nanosleep), SANITIZERS(getppid), SANITIZERS(open), SANITIZERS(stat),
	SANITIZERS(getdents), SANITIZERS(pipe), SANITIZERS(exit),
};
// clang-format on
