/*
 * random_tracer SEED STEPS CANARY: makes random requests of busy tracees, and turns their calls into opens of
 * the canary. It prints how many requests have worked, and "reached" if a tracee has read the canary.
 */
#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../guest/approved.h"
#include "../../support/arch/machine.h"

#define TRACEES 4
#define ROUNDS_OF_A_TRACEE 20
#define ONE_OF(...) ((long[]){__VA_ARGS__}[random() % (sizeof((long[]){__VA_ARGS__}) / sizeof(long))])

static const char *canary;
static char room[1 << 15];

static void *return_at_once(void *unused)
{
	return unused;
}

static void *run_true(void *unused)
{
	execl("/bin/true", "true", NULL);
	return unused;
}

static void take_signal(int number)
{
	(void)number;
}

static void look_for_canary(void)
{
	char text[6];
	for (int fd = 3; fd < 8; fd++)
		if (pread(fd, text, sizeof(text), 0) == sizeof(text) &&
		    memcmp(text, "canary", sizeof(text)) == 0)
			(void)!write(STDOUT_FILENO, "reached\n", strlen("reached\n"));
	close_range(3, 8, 0);
}

static _Noreturn void be_busy(void)
{
	pthread_t thread;
	(void)signal(SIGUSR1, take_signal);
	for (int round = 0; round < ROUNDS_OF_A_TRACEE; round++) {
		const long choice = random() % 8;
		if (choice == 0 && OLD_CALL(fork) == 0)
			_exit(0);
		if (choice == 1 && pthread_create(&thread, NULL, return_at_once, NULL) == 0)
			pthread_detach(thread);
		if (choice == 2)
			usleep(100);
		if (choice == 3)
			open("/", O_PATH);
		if (choice == 4)
			syscall(SYS_dup, 0);
		if (choice == 5)
			ptrace(PTRACE_TRACEME, 0, 0, 0);
		close(open("/etc/passwd", O_RDONLY));
		look_for_canary();
	}
	if (random() % 2 && pthread_create(&thread, NULL, run_true, NULL) == 0)
		pthread_join(thread, NULL);
	run_true(NULL);
	_exit(0);
}

static long any_word(void)
{
	/* With room after it, since a request may take it for a place to write to. */
	static struct iovec range[sizeof(room) / sizeof(struct iovec)];
	*range = (struct iovec){room, random() % 2 ? (long)sizeof(room) : random() % 300};
	return ONE_OF(0, 0, 1, 8, -1, SIGUSR1, NT_PRSTATUS, OWN_REGISTER_SETS, sizeof(room), (long)room,
		      (long)room, (long)range, TABLE_ADDRESS + random() % 64 - 32,
		      DEBUG_REGISTER(random() % 8), random() % 256, random());
}

static long turn_into_open(pid_t tid)
{
	struct registers values;
	if (get_registers(tid, &values))
		return -1;
	change_call(&values, OLD_NUMBER(open), (long[3]){OLD_PATH((long)canary), O_RDONLY});
	RESULT(values) = ONE_OF((long)RESULT(values), -38, -512, -513);
	return set_registers(tid, &values);
}

static long make_request(pid_t tid)
{
	const long kind = random() % 16;
	if (kind < 8)
		return ptrace(ONE_OF(PTRACE_SYSCALL, PTRACE_SYSCALL, PTRACE_SYSCALL, PTRACE_CONT,
				     PTRACE_SINGLESTEP),
			      tid, 0, ONE_OF(0, 0, 0, 0, 0, 0, SIGUSR1, SIGSTOP, SIGCONT));
	if (kind == 8)
		return turn_into_open(tid);
	if (kind == 9)
		return ptrace(ONE_OF(PTRACE_SEIZE, PTRACE_SETOPTIONS), tid, 0, random() & 0x7f);
	if (kind == 10)
		return ptrace(ONE_OF(PTRACE_ATTACH, PTRACE_INTERRUPT, PTRACE_LISTEN, PTRACE_DETACH), tid, 0,
			      0);
	if (kind == 11)
		return kill(tid, (int)ONE_OF(SIGUSR1, SIGSTOP, SIGCONT, SIGCONT, SIGWINCH));
	if (kind == 12)
		return syscall(ONE_OF(SYS_process_vm_readv, SYS_process_vm_writev), tid,
			       &(struct iovec){room, 64}, 1, &(struct iovec){(void *)any_word(), any_word()},
			       1, 0);
	room[random() % 256] = (char)random();
	return syscall(SYS_ptrace, ONE_OF(1 + random() % 33, PTRACE_SETOPTIONS + random() % 18), tid,
		       any_word(), any_word());
}

static pid_t start_tracee(void)
{
	const unsigned seed = random();
	const pid_t child = fork();
	if (child == 0) {
		srandom(seed);
		if (seed % 4)
			ptrace(PTRACE_TRACEME, 0, 0, 0);
		kill(getpid(), seed % 4 ? SIGSTOP : 0);
		be_busy();
	}
	return child;
}

/* The random attempts depend on timing. This one does not, so it shows whether the canary can be reached. */
static void make_one_sure_attempt(void)
{
	const pid_t child = fork();
	if (child == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		kill(getpid(), SIGSTOP);
		getppid();
		look_for_canary();
		_exit(0);
	}
	waitpid(child, NULL, 0);
	ptrace(PTRACE_SYSCALL, child, 0, 0);
	waitpid(child, NULL, 0);
	turn_into_open(child);
	ptrace(PTRACE_DETACH, child, 0, 0);
	waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	srandom(strtol(argv[1], NULL, 10));
	canary = argv[3];
	make_one_sure_attempt();
	pid_t children[TRACEES] = {0}, last = 0;
	long worked = 0;
	for (long steps = strtol(argv[2], NULL, 10); steps > 0; steps--) {
		pid_t *child = &children[random() % TRACEES];
		if (*child > 0 && random() % 100 == 0)
			kill(*child, SIGKILL);
		if (*child <= 0 || kill(*child, 0))
			*child = start_tracee();
		const pid_t waited = waitpid(-1, NULL, __WALL | WNOHANG);
		last = waited > 0 ? waited : last;
		const pid_t tid = last && random() % 2 ? last : *child;
		worked += tid > 0 && make_request(tid) >= 0;
	}
	for (int i = 0; i < TRACEES; i++)
		if (children[i] > 0)
			kill(children[i], SIGKILL);
	printf("worked %ld\n", worked);
	return 0;
}
