/* repeat_calls MODE COUNT: makes a known number of calls. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/arch/machine.h"

#define UNKNOWN_CALL 9999
#define TIMER_PERIOD_MICROSECONDS (200 * SLOWNESS)

static long count;
static volatile sig_atomic_t signals;

static void *make_each_kind(void *unused)
{
	struct stat st;
	for (long i = 0; i < count; i++) {
		if (sched_yield() || stat("/usr/bin/env", &st) || close(open("/usr/bin/env", O_RDONLY)))
			err(1, "a call failed");
		umask(0);
		syscall(UNKNOWN_CALL);
	}
	return unused;
}

/* In two threads and a child. */
static void make_each_kind_thrice(void)
{
	pthread_t thread;
	if (fork() == 0)
		_exit(make_each_kind(NULL) != NULL);
	pthread_create(&thread, NULL, make_each_kind, NULL);
	make_each_kind(NULL);
	pthread_join(thread, NULL);
	wait(NULL);
}

/* Each trap puts the thread to sleep once. */
static void print_sleeps(void)
{
	struct rusage before, after;
	getrusage(RUSAGE_SELF, &before);
	for (long i = 0; i < count; i++)
		if (syscall(SYS_getpid) != syscall(SYS_gettid))
			errx(1, "getpid gave the wrong id");
	getrusage(RUSAGE_SELF, &after);
	printf("%ld\n", after.ru_nvcsw - before.ru_nvcsw);
}

static void count_signal(int signal)
{
	signals += signal == SIGALRM;
}

static void print_interruptions(void)
{
	int ends[2], word = 0, wrong = 0, waits_ended = 0;
	char byte;
	struct timeval period = {0, TIMER_PERIOD_MICROSECONDS};
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL);
	if (pipe(ends) || setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL))
		err(1, "cannot start");
	for (long i = 0; i < count; i++) {
		wrong += syscall(SYS_getpid) < 0;
		wrong += write(ends[1], "x", 1) != 1 || read(ends[0], &byte, 1) != 1;
		if (i % 100 == 0) {
			waits_ended += read(ends[0], &byte, 1) < 0 && errno == EINTR;
			waits_ended += syscall(SYS_futex, &word, FUTEX_WAIT, 0, NULL) < 0 && errno == EINTR;
		}
		wrong += syscall(SYS_futex, &word, FUTEX_WAKE, 1) != 0;
	}
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	printf("signalled %d, wrong %d, waits ended %d\n", signals > 0, wrong, waits_ended);
}

/* Prints the errno of a call for which its own filter asks for a tracer, with `count` as the data. */
static void print_traced(int number)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE | count),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}))
		err(1, "seccomp");
	puts(syscall(number) < 0 ? strerrorname_np(errno) : "no error");
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: repeat_calls kinds|sleeps|storm|filter COUNT");
	count = strtol(argv[2], NULL, 0);
	if (strcmp(argv[1], "kinds") == 0)
		make_each_kind_thrice();
	else if (strcmp(argv[1], "sleeps") == 0)
		print_sleeps();
	else if (strcmp(argv[1], "storm") == 0)
		print_interruptions();
	else
		print_traced(SYS_getpid);
	return 0;
}
