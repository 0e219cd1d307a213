/* A guest that meddles with the calls that the tracer has it make: meddle WAY [ROUNDS]. It works in the
 * current folder. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support/arch/machine.h"

#define DELIVERY_SOCKET 1040
#define BORROWED_MARK 0x74726170626f7000L
#define MUST(call)                     \
	({                             \
		long result_ = (call); \
		if (result_ < 0)       \
			err(2, #call); \
		result_;               \
	})
#define ALLOW(number) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static long rounds;

/* Makes the call from code that can be rewritten. */
typedef long raw_call(long first, long second, long third, long number);
static unsigned char *code;

static void *open_fifo(void *unused)
{
	const long arguments[3] = {OLD_PATH((long)"fifo"), O_RDONLY};
	((raw_call *)code)(arguments[0], arguments[1], arguments[2], OLD_NUMBER(open));
	return unused;
}

static void put_code(size_t offset, const unsigned char *bytes, size_t size)
{
	char *place = memcpy(code + offset, bytes, size);
	__builtin___clear_cache(place, place + size);
}

/* While an open waits, its instruction becomes a loop. The tracer needs that instruction to deliver. */
static void rewrite_instruction(void)
{
	static const unsigned char call[] = {CODE_OF_CALL}, loop[] = {CODE_OF_LOOP};
	code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(mkfifo("fifo", 0600));
	for (int delay_ms = 20; delay_ms < 20000; delay_ms *= 2) {
		pthread_t thread;
		put_code(0, call, sizeof(call));
		pthread_create(&thread, NULL, open_fifo, NULL);
		usleep(delay_ms * 1000);
		put_code(OFFSET_OF_CALL, loop, sizeof(loop));
		int writer = (int)MUST(open("fifo", O_RDWR));
		usleep(delay_ms * 1000);
		put_code(0, call, sizeof(call));
		pthread_join(thread, NULL);
		close(writer);
	}
}

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static int receive(int socket, int flags)
{
	union rights control = {0};
	struct msghdr message = {NULL, 0, &(struct iovec){&(char){0}, 1}, 1, &control, sizeof(control), 0};
	int fd = -1;
	if (recvmsg(socket, &message, flags) == 1 && message.msg_controllen)
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

/* dup refuses the delivery socket, but a message can carry it. */
static int copy_of_delivery_socket(void)
{
	int pair[2], delivery = DELIVERY_SOCKET;
	union rights control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
	memcpy(CMSG_DATA(&control.header), &delivery, sizeof(delivery));
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	MUST(sendmsg(pair[0],
		     &(struct msghdr){NULL, 0, &(struct iovec){"", 1}, 1, &control, sizeof(control), 0}, 0));
	return (int)MUST(receive(pair[1], 0));
}

static _Noreturn void be_thief(uid_t uid, int ready)
{
	MUST(setuid(uid));
	int delivery = copy_of_delivery_socket();
	MUST(fcntl(delivery, F_SETFL, 0));
	close(ready);
	for (char text[8] = ""; strcmp(text, "secret") != 0;)
		pread(receive(delivery, 0), text, sizeof(text) - 1, 0);
	_exit(0);
}

/* A child waits at its delivery socket while root opens a file that only root may read. */
static void steal_as(uid_t uid)
{
	int ready[2], file = (int)MUST(open("private", O_WRONLY | O_CREAT, 0600));
	MUST(write(file, "secret", 6));
	MUST(pipe(ready));
	pid_t thief = (pid_t)MUST(fork());
	if (!thief)
		be_thief(uid, ready[1]);
	close(ready[1]);
	MUST(read(ready[0], &(char){0}, 1));
	int status = -1;
	for (long round = 0; round < rounds && !waitpid(thief, &status, WNOHANG); round++) {
		close(open("private", O_RDONLY));
		usleep(100);
	}
	puts(status == -1 ? "nothing" : status ? "the thief failed" : "stolen");
}

static _Atomic(char *) busy_stack;

static void *scribble(void *unused)
{
	for (unsigned seed = 1;; sched_yield())
		for (int i = 0; i < 64; i++)
			((volatile char *)busy_stack)[-(rand_r(&seed) % 1024)] = (char)rand_r(&seed);
	return unused;
}

/* Noise where the tracer puts the arguments of recvmsg. The child may well crash; nobody else may notice. */
static void scribble_on_receipts(void)
{
	pid_t child = (pid_t)MUST(fork());
	if (!child) {
		pthread_t thread;
		busy_stack = (char *)__builtin_frame_address(0) - 256;
		pthread_create(&thread, NULL, scribble, NULL);
		for (long round = 0; round < rounds; round++)
			syscall(SYS_close, OLD_CALL(open, "/dev/zero", O_RDONLY));
		_exit(0);
	}
	while (!waitpid(child, NULL, WNOHANG)) {
		int fd = (int)MUST(open("/dev/null", O_RDONLY));
		if (read(fd, &(char){0}, 1))
			errx(1, "got the other's file");
		close(fd);
	}
	puts("undisturbed");
}

static void on_alarm(int signal)
{
	(void)signal;
}

static long make_marked_mkdir(void)
{
	const long arguments[3] = {OLD_PATH((long)"folder"), 0700};
	return syscall(OLD_NUMBER(mkdir), arguments[0], arguments[1], arguments[2], 0, 0, BORROWED_MARK);
}

/* It kills for every call that the tracer borrows, and forbids mkdir. */
static void work_under_strict_filter(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(SYS_openat),
		ALLOW(SYS_write),
		ALLOW(SYS_close_range),
		ALLOW(SYS_rt_sigreturn),
		ALLOW(SYS_exit_group),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OLD_NUMBER(mkdir), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
	};
	static char buffer[BUFSIZ];
	setbuf(stdout, buffer);
	MUST(mkfifo("fifo", 0600));
	MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL));
	ualarm(50000, 50000);
	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
		     &(struct sock_fprog){sizeof(filter) / sizeof(filter[0]), filter}));
	printf("close_range %ld\n", syscall(SYS_close_range, 3, 5000, 0));
	printf("open %d\n", open("/dev/null", O_RDONLY));
	printf("wait %s\n", open("fifo", O_RDONLY) < 0 ? strerrorname_np(errno) : "ended");
	printf("marked mkdir %ld\n", make_marked_mkdir());
	while (fflush(stdout) && errno == EINTR)
		;
	_exit(0);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: meddle WAY [ROUNDS]");
	rounds = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	if (strcmp(argv[1], "instruction") == 0)
		rewrite_instruction();
	else if (strcmp(argv[1], "steal-as-root") == 0)
		steal_as(0);
	else if (strcmp(argv[1], "steal-as-user") == 0)
		steal_as(1000);
	else if (strcmp(argv[1], "receipts") == 0)
		scribble_on_receipts();
	else if (strcmp(argv[1], "strict-filter") == 0)
		work_under_strict_filter();
	else
		errx(2, "unknown way %s", argv[1]);
	return 0;
}
