/*
 * The system calls that the supervisor, the broker and the dialer can make once a guest runs, with their
 * libraries and the helpers that they fork. Any other gets ENOSYS, and the supervisor names it on stderr,
 * which fails any test. Only tools/ includes this.
 *
 * To add one, write CALL(name), or CALL_IF with tests of its registers, and run ./dev docs.
 */
#pragma once

#include <linux/fs.h>
#include <linux/futex.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ipc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#include "emulation/core/table.h"
#include "supervisor/confinement/arch/own_context.h"

/* The dialer has the broker's filter too. */
enum own_process {
	IN_SUPERVISOR = 1,
	IN_BROKER = 2,
	IN_DIALER = 4,
	IN_ALL = 7,
	IN_UNPACKER = 8, /* of images. Any other call of its gets ENOSYS in silence */
	IN_GATEWAY = 16, /* the same */
};

struct own_call {
	const char *name;
	int number;
	unsigned processes;
	enum {
		NEED_ALWAYS,
		NEED_SANITIZERS,
		NEED_NEVER, /* it is tried, and there is a way without it: ENOSYS with no message */
	} need;
	struct pass_rule rule;
};

// clang-format off
#define CALL_FOR(processes, need, name, ...) {#name, __NR_##name, processes, need, {{__VA_ARGS__}}}
#define CALL(name) CALL_FOR(IN_ALL, NEED_ALWAYS, name, {0})
#define CALL_IF(name, ...) CALL_FOR(IN_ALL, NEED_ALWAYS, name, __VA_ARGS__)
#define SUPERVISOR(name) SUPERVISOR_IF(name, {0})
#define SUPERVISOR_IF(name, ...) CALL_FOR(IN_SUPERVISOR, NEED_ALWAYS, name, __VA_ARGS__)
#define BROKER(name) CALL_FOR(IN_BROKER, NEED_ALWAYS, name, {0})
#define BROKER_AND_DIALER(name, ...) CALL_FOR(IN_BROKER | IN_DIALER, NEED_ALWAYS, name, __VA_ARGS__)
#define UNPACKER(name, ...) CALL_FOR(IN_UNPACKER, NEED_ALWAYS, name, __VA_ARGS__)
#define GATEWAY(name, ...) CALL_FOR(IN_GATEWAY, NEED_ALWAYS, name, __VA_ARGS__)
#define EITHER(processes, older, newer) {#older, OLDER_OR(__NR_##older, __NR_##newer), processes, NEED_ALWAYS, {{{0}}}}
#define SANITIZERS(name) CALL_FOR(IN_ALL, NEED_SANITIZERS, name, {0})
#define QUIETLY_REFUSED(name) CALL_FOR(IN_ALL, NEED_NEVER, name, {0})
#define IOCTL(request) CALL_IF(ioctl, INT_IS(1, request))
#define PTRACE(request) SUPERVISOR_IF(ptrace, INT_IS(0, request))
#define UNIX_OF_TYPE(name, type) SUPERVISOR_IF(name, INT_IS(0, AF_UNIX), {1, 0xf, type})

static const struct own_call own_calls[] = {
	/* Answering and tracing. Only tasks that are traced already: nothing can be attached to. */
	IOCTL(SECCOMP_IOCTL_NOTIF_RECV), IOCTL(SECCOMP_IOCTL_NOTIF_SEND), IOCTL(SECCOMP_IOCTL_NOTIF_ID_VALID),
	IOCTL(SECCOMP_IOCTL_NOTIF_ADDFD), IOCTL(SECCOMP_IOCTL_NOTIF_SET_FLAGS),
	PTRACE(PTRACE_CONT), PTRACE(PTRACE_SYSCALL), PTRACE(PTRACE_LISTEN), PTRACE(PTRACE_INTERRUPT),
	PTRACE(PTRACE_GETEVENTMSG), PTRACE(PTRACE_GETSIGINFO),
	PTRACE(PTRACE_SETSIGINFO), PTRACE(PTRACE_GETSIGMASK), PTRACE(PTRACE_SETSIGMASK), PTRACE(PTRACE_SINGLESTEP),
	PTRACE(PTRACE_POKETEXT), PTRACE(PTRACE_GETREGSET), PTRACE(PTRACE_SETREGSET), PTRACE(PTRACE_PEEKSIGINFO),
	OWN_PTRACE_REQUESTS(PTRACE),
	SUPERVISOR(process_vm_readv), SUPERVISOR(process_vm_writev), CALL(wait4), CALL(waitid), CALL(rt_sigtimedwait),

	/* Waiting. The ring is restricted, and no other can be made. */
	CALL(poll), CALL(ppoll), CALL(epoll_create1), CALL(epoll_ctl), EITHER(IN_ALL, epoll_wait, epoll_pwait), CALL(io_uring_enter),
	CALL(signalfd4), CALL(futex), CALL(clock_nanosleep), CALL(restart_syscall),
	CALL(timer_create), CALL(timer_settime), CALL(timer_delete),

	/* Descriptors */
	CALL(read), CALL(write), CALL(writev), CALL(pread64), CALL(pwrite64), CALL(pwritev2), CALL(lseek),
	CALL(sendfile), CALL(splice), CALL(tee), CALL(copy_file_range), CALL(ftruncate), CALL(fallocate),
	CALL(fsync), CALL(fdatasync), CALL(syncfs), CALL(flock), CALL(fcntl), CALL(close), CALL(close_range),
	CALL(dup), EITHER(IN_ALL, dup2, dup3), CALL(pipe2), CALL(memfd_create),
	IOCTL(FIONBIO), IOCTL(FIONREAD), IOCTL(FICLONE),

	/* Files */
	CALL(openat), CALL(openat2), CALL(fstat), CALL(newfstatat), CALL(statx), CALL(statfs), CALL(fstatfs),
	CALL(access), CALL(faccessat), CALL(faccessat2), CALL(readlink), CALL(readlinkat), CALL(getdents64),
	CALL(mkdirat), CALL(mknodat), CALL(symlinkat), CALL(linkat), CALL(unlinkat), CALL(renameat),
	CALL(renameat2), CALL(truncate), CALL(umask), CALL(mkdir), CALL(getcwd), CALL(getxattr), CALL(listxattr),
	/* Landlock has no say in these. */
	EITHER(IN_BROKER, chmod, fchmodat), BROKER(utimensat), BROKER(setxattr), BROKER(removexattr),
	CALL(inotify_init1), CALL(inotify_add_watch), CALL(inotify_rm_watch),

	/* Terminals. Without TIOCSTI, nothing can be typed into the user's. */
	IOCTL(TCGETS), IOCTL(TCSETS), IOCTL(IOCTL_TCGETS2), IOCTL(IOCTL_TCSETS2), IOCTL(TIOCGWINSZ),
	IOCTL(TIOCSWINSZ), IOCTL(TIOCGPGRP), IOCTL(TIOCSPGRP), IOCTL(TIOCGPTN), IOCTL(TIOCGDEV), IOCTL(TIOCSIG),
	IOCTL(TIOCOUTQ), IOCTL(TIOCSPTLCK),

	/*
	 * Sockets. The supervisor connects none, and has none that can send to an address. Netlink and SIOCGIFINDEX tell
	 * the host's own addresses and interfaces, and how full sockets are.
	 */
	UNIX_OF_TYPE(socket, SOCK_STREAM), UNIX_OF_TYPE(socket, SOCK_SEQPACKET),
	UNIX_OF_TYPE(socketpair, SOCK_STREAM), UNIX_OF_TYPE(socketpair, SOCK_SEQPACKET),
	CALL_IF(socket, INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_SOCK_DIAG)),
	CALL_IF(socket, INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_ROUTE)), IOCTL(SIOCGIFINDEX), IOCTL(SIOCOUTQNSD),
	CALL(bind), SUPERVISOR(listen), SUPERVISOR(accept4), CALL(shutdown), CALL(getsockname),
	CALL(getsockopt), CALL(setsockopt), CALL_IF(sendto, {3, MSG_FASTOPEN, 0}), CALL_IF(sendmsg, {2, MSG_FASTOPEN, 0}),
	CALL(recvfrom), CALL(recvmsg),
	BROKER_AND_DIALER(socket, INT_IS(0, AF_UNIX)), BROKER_AND_DIALER(socketpair, INT_IS(0, AF_UNIX)),
	BROKER_AND_DIALER(socket, INT_IS(0, AF_INET), INT_IS(2, 0)), BROKER_AND_DIALER(socket, INT_IS(0, AF_INET6), INT_IS(2, 0)),
	BROKER_AND_DIALER(connect, {0}),

	/* On behalf of guests. The supervisor changes no other process's limits or priority, and no IPC object. */
	CALL(kill), SUPERVISOR(rt_sigqueueinfo), SUPERVISOR(rt_tgsigqueueinfo), SUPERVISOR(pidfd_open), CALL(getpgid), CALL(getsid),
	CALL_FOR(IN_SUPERVISOR | IN_DIALER, NEED_ALWAYS, prlimit64, INT_IS(0, 0)), SUPERVISOR_IF(prlimit64, IS_ZERO(2)),
	SUPERVISOR_IF(sched_setaffinity, INT_IS(0, 0)),
	CALL(getpriority), CALL(ioprio_get), CALL(sched_getaffinity), CALL(sched_getparam), CALL(sched_getscheduler),
	CALL(sched_rr_get_interval), CALL(uname), CALL(sysinfo), SUPERVISOR(get_robust_list),
	SUPERVISOR(timerfd_create), SUPERVISOR_IF(prctl, INT_IS(0, PR_GET_AUXV)),
	SUPERVISOR_IF(shmctl, INT_IS(1, IPC_STAT)), SUPERVISOR_IF(msgctl, INT_IS(1, IPC_STAT)), SUPERVISOR_IF(semctl, INT_IS(2, IPC_STAT)),
	SUPERVISOR_IF(shmctl, INT_IS(1, IPC_INFO)), SUPERVISOR_IF(msgctl, INT_IS(1, IPC_INFO)), SUPERVISOR_IF(semctl, INT_IS(2, IPC_INFO)),
	BROKER(prlimit64), BROKER(setpriority), BROKER(ioprio_set), BROKER(sched_setaffinity), BROKER(sched_setparam),
	BROKER(sched_setscheduler), BROKER(shmget), BROKER(shmctl), BROKER(semget), BROKER(semctl), BROKER(msgget), BROKER(msgctl),

	/* For the dialer to confine itself */
	BROKER(landlock_create_ruleset), BROKER(landlock_add_rule), BROKER(landlock_restrict_self), BROKER(seccomp),
	CALL_FOR(IN_BROKER, NEED_ALWAYS, prctl, INT_IS(0, PR_SET_NO_NEW_PRIVS)),

	/* Itself. It forks the helper and the guardian, but can run no program and map no code. */
	CALL_IF(clone, HAS_ONLY(0, CSIGNAL | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID)), CALL(set_robust_list),
	CALL_IF(mmap, {2, PROT_EXEC, 0}), CALL(munmap), CALL(mremap), CALL(madvise), CALL(brk),
	CALL_IF(prctl, INT_IS(0, PR_SET_NAME)), CALL_IF(prctl, INT_IS(0, PR_SET_CHILD_SUBREAPER)),
	CALL(getpid), CALL(gettid), CALL(getpgrp), CALL(setpgid), CALL(setsid), CALL(getuid), CALL(geteuid),
	CALL(getgid), CALL(rt_sigaction), CALL(rt_sigprocmask), CALL(rt_sigreturn), CALL(tgkill),
	CALL(clock_gettime), CALL(clock_getres), CALL(gettimeofday), CALL(time), CALL(getcpu), CALL(getrandom),
	CALL(capset), CALL(exit_group),

	/* It has an archive to read and a pipe to write, and can get nothing else. */
	UNPACKER(read, {0}), UNPACKER(write, {0}), UNPACKER(mmap, {2, PROT_EXEC, 0}), UNPACKER(munmap, {0}), UNPACKER(mremap, {0}),
	UNPACKER(brk, {0}), UNPACKER(futex, INT_IS(1, FUTEX_WAKE_PRIVATE)), UNPACKER(exit_group, {0}),

	/* It has the sockets and the memfds that it is handed. It can open no file, and make or connect no socket. */
	GATEWAY(read, {0}), GATEWAY(write, {0}), GATEWAY(pread64, {0}), GATEWAY(recvfrom, {0}), GATEWAY(recvmsg, {0}),
	GATEWAY(shutdown, {0}), GATEWAY(close, {0}), GATEWAY(ioctl, INT_IS(1, FIONBIO)),
	GATEWAY(setsockopt, INT_IS(1, SOL_SOCKET), INT_IS(2, SO_LINGER)), GATEWAY(setsockopt, INT_IS(1, IPPROTO_TCP), INT_IS(2, TCP_NODELAY)),
	GATEWAY(epoll_ctl, {0}), EITHER(IN_GATEWAY, epoll_wait, epoll_pwait), GATEWAY(mmap, {2, PROT_EXEC, 0}), GATEWAY(munmap, {0}), GATEWAY(mremap, {0}),
	GATEWAY(brk, {0}), GATEWAY(futex, INT_IS(1, FUTEX_WAKE_PRIVATE)), GATEWAY(getrandom, {0}), GATEWAY(getpid, {0}),
	GATEWAY(clock_gettime, {0}), GATEWAY(gettimeofday, {0}), GATEWAY(time, {0}), GATEWAY(restart_syscall, {0}), GATEWAY(exit_group, {0}),

	QUIETLY_REFUSED(io_uring_setup), QUIETLY_REFUSED(clone3), QUIETLY_REFUSED(fchmodat2),

	/* The leak checker stops the process from a thread of its own. */
	SANITIZERS(clone), SANITIZERS(ptrace), SANITIZERS(prctl), SANITIZERS(mprotect), SANITIZERS(sigaltstack),
	SANITIZERS(sched_yield), SANITIZERS(nanosleep), SANITIZERS(getppid), SANITIZERS(open), SANITIZERS(stat),
	SANITIZERS(getdents), SANITIZERS(pipe), SANITIZERS(exit),
	CALL_FOR(IN_GATEWAY, NEED_SANITIZERS, sigaltstack, {0}), CALL_FOR(IN_GATEWAY, NEED_SANITIZERS, madvise, {0}),
};
// clang-format on
