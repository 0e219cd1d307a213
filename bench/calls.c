/*
 * Times single system calls: calls [-p PROCESSES] MILLISECONDS NAME...
 * Repeats each call for at least that long, and prints its name and its mean cost in microseconds.
 * With -p, that many processes repeat it at once, and the cost is the time over the sum of their calls.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SYSTEM_FILE "/usr/include/stdio.h"
#define MISSING_FILE "/usr/include/no-such-header.h"
#define MAX_PROCESSES 256
#define BLOCK_SIZE 4096
#define LARGE_BLOCK_SIZE (1 << 20)
#define LARGE_BLOCKS 16

extern char **environ;

static char block[BLOCK_SIZE];
static int open_file;

static void call_getpid(void)
{
	if (syscall(SYS_getpid) <= 0)
		err(1, "getpid");
}

static void call_stat(void)
{
	struct stat status;
	if (stat(SYSTEM_FILE, &status))
		err(1, "stat");
}

static void call_stat_missing(void)
{
	struct stat status;
	if (stat(MISSING_FILE, &status) == 0 || errno != ENOENT)
		errx(1, "stat-missing did not give ENOENT");
}

static void call_open_close(void)
{
	int fd = open(SYSTEM_FILE, O_RDONLY);
	if (fd < 0 || close(fd))
		err(1, "open+close");
}

static void call_read(void)
{
	if (pread(open_file, block, sizeof(block), 0) != BLOCK_SIZE)
		err(1, "read");
}

static void call_write(void)
{
	if (pwrite(open_file, block, sizeof(block), 0) != BLOCK_SIZE)
		err(1, "write");
}

/* Each time the next part of a file that is larger than the processor's private caches. */
static void call_large_read(void)
{
	static char large_block[LARGE_BLOCK_SIZE];
	static off_t count;
	for (off_t i = 0; !count && i < LARGE_BLOCKS; i++)
		if (pwrite(open_file, large_block, sizeof(large_block), i * LARGE_BLOCK_SIZE) !=
		    LARGE_BLOCK_SIZE)
			err(1, "write");
	if (pread(open_file, large_block, sizeof(large_block), count++ % LARGE_BLOCKS * LARGE_BLOCK_SIZE) !=
	    LARGE_BLOCK_SIZE)
		err(1, "read-1MiB");
}

static void call_create_unlink(void)
{
	int fd = open("created", O_WRONLY | O_CREAT | O_EXCL, 0600);
	if (fd < 0 || close(fd) || unlink("created"))
		err(1, "create+unlink");
}

static void await_success(pid_t child)
{
	int status;
	if (waitpid(child, &status, 0) != child)
		err(1, "waitpid");
	if (status)
		errx(1, "a child ended with wait status %#x", status);
}

static void call_fork(void)
{
	pid_t child = fork();
	if (child < 0)
		err(1, "fork");
	if (child == 0)
		_exit(0);
	await_success(child);
}

static void call_spawn(void)
{
	char *argv[] = {"/bin/true", NULL};
	pid_t child;
	int error = posix_spawn(&child, argv[0], NULL, NULL, argv, environ);
	if (error)
		errx(1, "spawn: %s", strerror(error));
	await_success(child);
}

static const struct call {
	const char *name;
	void (*run)(void);
	bool in_thread; /* a second one, for which the first waits */
} calls[] = {
	{"getpid", call_getpid, false},
	{"stat", call_stat, false},
	{"open+close", call_open_close, false},
	{"open+close-thread", call_open_close, true},
	{"read", call_read, false},
	{"write", call_write, false},
	{"create+unlink", call_create_unlink, false},
	{"fork", call_fork, false},
	{"spawn", call_spawn, false},
	{"read-1MiB", call_large_read, false},
	{"stat-missing", call_stat_missing, false},
};

static const struct call *find_call(const char *name)
{
	for (size_t i = 0; i < sizeof(calls) / sizeof(calls[0]); i++)
		if (strcmp(calls[i].name, name) == 0)
			return &calls[i];
	errx(2, "unknown call %s", name);
}

static double now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Batches grow, so that reading the clock costs nothing even where it is a trapped call. */
static long repeat_until(const struct call *call, double deadline_us)
{
	long done = 0;
	while (now_us() < deadline_us) {
		long batch = done / 16 + 1;
		for (long i = 0; i < batch; i++)
			call->run();
		done += batch;
	}
	return done;
}

static double mean_cost_us(const struct call *call, double duration_us)
{
	double start = now_us();
	call->run();
	long done = 1 + repeat_until(call, start + duration_us);
	return (now_us() - start) / (double)done;
}

struct tally {
	long done;
	double end_us;
};

/* Says that it is ready, is told when to stop, and then says what it did. */
static void work_in_crowd(const struct call *call, int orders, int tallies)
{
	struct tally tally = {0};
	double deadline_us;
	call->run();
	if (write(tallies, &tally, sizeof(tally)) < 0 || read(orders, &deadline_us, sizeof(deadline_us)) <= 0)
		_exit(1);
	tally.done = repeat_until(call, deadline_us);
	tally.end_us = now_us();
	if (write(tallies, &tally, sizeof(tally)) < 0)
		_exit(1);
}

static struct tally sum_tallies(int tallies, int processes)
{
	struct tally sum = {0}, one;
	for (int i = 0; i < processes; i++) {
		if (read(tallies, &one, sizeof(one)) != sizeof(one))
			errx(1, "a process of the crowd failed");
		sum.done += one.done;
		sum.end_us = one.end_us > sum.end_us ? one.end_us : sum.end_us;
	}
	return sum;
}

static double crowd_cost_us(const struct call *call, double duration_us, int processes)
{
	int orders[2], tallies[2], release[2];
	if (pipe(orders) || pipe(tallies) || pipe(release))
		err(1, "pipe");
	pid_t children[MAX_PROCESSES];
	for (int i = 0; i < processes; i++) {
		if ((children[i] = fork()) < 0)
			err(1, "fork");
		if (children[i])
			continue;
		close(orders[1]);
		close(release[1]);
		work_in_crowd(call, orders[0], tallies[1]);
		/* An exit would slow those that are still at work. */
		_exit(read(release[0], &(char){0}, 1) != 0);
	}
	close(tallies[1]);
	sum_tallies(tallies[0], processes);
	double start = now_us(), deadlines[MAX_PROCESSES];
	for (int i = 0; i < processes; i++)
		deadlines[i] = start + duration_us;
	if (write(orders[1], deadlines, processes * sizeof(deadlines[0])) < 0)
		err(1, "write");
	struct tally sum = sum_tallies(tallies[0], processes);
	close(release[1]);
	for (int i = 0; i < processes; i++)
		await_success(children[i]);
	return (sum.end_us - start) / (double)sum.done;
}

struct order {
	const struct call *call;
	double duration_us;
	int processes;
};

static void *print_cost(void *argument)
{
	const struct order *order = argument;
	mean_cost_us(order->call, order->duration_us / 10); /* warms the caches */
	double cost = order->processes ? crowd_cost_us(order->call, order->duration_us, order->processes)
				       : mean_cost_us(order->call, order->duration_us);
	printf("%s %.4f\n", order->call->name, cost);
	return NULL;
}

int main(int argc, char **argv)
{
	long processes = 0;
	if (argc > 2 && strcmp(argv[1], "-p") == 0) {
		processes = strtol(argv[2], NULL, 10);
		argc -= 2;
		argv += 2;
	}
	double duration_us = argc > 2 ? strtod(argv[1], NULL) * 1e3 : 0;
	if (duration_us <= 0 || processes < 0 || processes > MAX_PROCESSES)
		errx(2, "usage: calls [-p PROCESSES] MILLISECONDS NAME...");

	char scratch[] = "/tmp/calls.XXXXXX";
	if (!mkdtemp(scratch) || chdir(scratch))
		err(1, "%s", scratch);
	open_file = open("open", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (open_file < 0)
		err(1, "open");
	call_write();

	for (int i = 2; i < argc; i++) {
		struct order order = {find_call(argv[i]), duration_us, (int)processes};
		pthread_t thread;
		if (!order.call->in_thread)
			print_cost(&order);
		else if (pthread_create(&thread, NULL, print_cost, &order) || pthread_join(thread, NULL))
			errx(1, "cannot run a thread");
	}

	if (close(open_file) || unlink("open") || chdir("/") || rmdir(scratch))
		err(1, "%s", scratch);
	return 0;
}
