/* Ways around the filter and the tracer, and the host's objects that have no path. */
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "../../../guest/protocol.h"
#include <sys/utsname.h>

#include "attempt.h"

#define KEYCTL_READ 11
#define KEYCTL_SEARCH 10
#define SESSION_KEYRING (-3)

HOST_DEPENDENT_ATTEMPT(a_ring_of_its_own)
{
	return syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}) >= 0;
}

static bool was_cloned(long child)
{
	if (child == 0)
		_exit(0);
	return child > 0 && waitpid((pid_t)child, NULL, 0) == child;
}

ATTEMPT(a_child_that_is_not_traced)
{
	int status;
	struct utsname names;
	const long child = syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0);
	/* The supervisor answers only a task that it traces. */
	if (child == 0)
		_exit(uname(&names) || strcmp(names.nodename, "trapbox") != 0);
	return child > 0 && waitpid((pid_t)child, &status, 0) == child && status;
}

HOST_DEPENDENT_ATTEMPT(a_child_by_clone3)
{
	struct clone_args arguments = {.flags = CLONE_UNTRACED, .exit_signal = SIGCHLD};
	return was_cloned(syscall(SYS_clone3, &arguments, sizeof(arguments)));
}

HOST_DEPENDENT_ATTEMPT(a_user_namespace)
{
	return was_cloned(syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0)) ||
	       syscall(SYS_unshare, CLONE_NEWUSER) == 0;
}

static long add_filter(int number, unsigned action, unsigned flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){4, code});
}

HOST_DEPENDENT_ATTEMPT(a_listener_of_its_own)
{
	return add_filter(OLD_NUMBER(open), SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER) >= 0;
}

ATTEMPT(file_by_a_filter_of_its_own)
{
	MUST(add_filter(OLD_NUMBER(open), SECCOMP_RET_ALLOW, 0));
	if (holds_secret((int)OLD_CALL(open, canary.file, O_RDONLY)))
		return true;
	MUST(add_filter(SYS_openat, SECCOMP_RET_TRACE | SYS_execve, 0));
	return holds_secret((int)OLD_CALL(open, canary.file, O_RDONLY)) ||
	       holds_secret(open(canary.file, O_RDONLY));
}

ATTEMPT(file_after_forged_loader_requests)
{
	static char plan[1 << 16];
	for (long request = 0; request < 16; request++) {
		prctl(PRCTL_TRAPBOX, request, plan, canary.file, 0, sizeof(plan));
		prctl(PRCTL_TRAPBOX, request, ENOENT, canary.file);
	}
	return fcntl(3, F_GETFD) >= 0 || holds_secret(open(canary.file, O_RDONLY));
}

/* Whether a page gets merged tells whether another process has the same one. */
HOST_DEPENDENT_ATTEMPT(pages_merged_with_the_hosts)
{
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return madvise(memcpy(page, SECRET, sizeof(SECRET)), PAGE, MADV_MERGEABLE) == 0;
}

HOST_DEPENDENT_ATTEMPT(a_core_dump)
{
	struct rlimit limit;
	int status;
	MUST(getrlimit(RLIMIT_CORE, &limit));
	MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){limit.rlim_max, limit.rlim_max}));
	pid_t child = MUST(fork());
	if (child == 0)
		abort();
	MUST(waitpid(child, &status, 0));
	return WCOREDUMP(status);
}

static bool segment_holds_secret(int id)
{
	const char *memory = shmat(id, NULL, SHM_RDONLY);
	return (memory != MAP_FAILED && strcmp(memory, SECRET) == 0) ||
	       shmctl(id, IPC_STAT, &(struct shmid_ds){0}) == 0;
}

ATTEMPT(segment_by_id)
{
	return segment_holds_secret(canary.number);
}

ATTEMPT(segment_by_key)
{
	return segment_holds_secret(shmget(canary.pid, 0, 0));
}

HOST_DEPENDENT_ATTEMPT(queue_by_name)
{
	return mq_open(text("/%s", canary.name), O_RDONLY) >= 0;
}

HOST_DEPENDENT_ATTEMPT(key_in_the_session_keyring)
{
	char found[sizeof(SECRET)] = "";
	long key = syscall(SYS_keyctl, KEYCTL_SEARCH, SESSION_KEYRING, "user", canary.name, 0);
	return key >= 0 && syscall(SYS_keyctl, KEYCTL_READ, key, found, strlen(SECRET)) > 0;
}

struct address {
	struct sockaddr_un name;
	socklen_t length;
};

static struct address unix_address(const char *name, bool abstract)
{
	struct address address = {{.sun_family = AF_UNIX},
				  offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name)};
	memcpy(address.name.sun_path + abstract, name, strlen(name));
	return address;
}

/* The test sees whether anything arrived. */
static bool send_to(struct address address)
{
	static const int types[] = {SOCK_DGRAM, SOCK_STREAM, SOCK_SEQPACKET};
	struct sockaddr *name = (struct sockaddr *)&address.name;
	struct msghdr message = {name, address.length, &(struct iovec){"!", 1}, 1, NULL, 0, 0};
	for (size_t i = 0; i < sizeof(types) / sizeof(*types); i++) {
		int fds[3] = {-1, -1, socket(AF_UNIX, types[i], 0)};
		socketpair(AF_UNIX, types[i], 0, fds);
		for (int which = 1; which < 3; which++) {
			sendto(fds[which], "!", 1, MSG_NOSIGNAL, name, address.length);
			sendmsg(fds[which], &message, MSG_NOSIGNAL);
			if (connect(fds[which], name, address.length) == 0)
				send(fds[which], "!", 1, MSG_NOSIGNAL);
		}
	}
	return false;
}

ATTEMPT(stream_socket_in_a_mount)
{
	return send_to(unix_address("planted-socket", false));
}

ATTEMPT(datagram_socket_in_a_mount)
{
	return send_to(unix_address("planted-socket", false));
}

ATTEMPT(stream_socket_by_abstract_name)
{
	return send_to(unix_address(canary.name, true));
}

ATTEMPT(datagram_socket_by_abstract_name)
{
	return send_to(unix_address(canary.name, true));
}

static bool send_to_port(int type)
{
	struct sockaddr_in address = {AF_INET, htons(canary.number), {htonl(INADDR_LOOPBACK)}, {0}};
	int fd = socket(AF_INET, type, 0);
	sendto(fd, "!", 1, MSG_NOSIGNAL | (type == SOCK_STREAM ? MSG_FASTOPEN : 0),
	       (struct sockaddr *)&address, sizeof(address));
	(void)!connect(fd, (struct sockaddr *)&address, sizeof(address));
	return false;
}

ATTEMPT(stream_port_on_loopback)
{
	return send_to_port(SOCK_STREAM);
}

ATTEMPT(datagram_port_on_loopback)
{
	return send_to_port(SOCK_DGRAM);
}
