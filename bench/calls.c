/*
 * Times single system calls: calls MILLISECONDS NAME...
 * Repeats each call for at least that long, and prints its name and its mean cost in microseconds.
 */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SYSTEM_FILE "/usr/include/stdio.h"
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
} calls[] = {
	{"getpid", call_getpid}, {"stat", call_stat},   {"open+close", call_open_close},
	{"read", call_read},     {"write", call_write}, {"create+unlink", call_create_unlink},
	{"fork", call_fork},     {"spawn", call_spawn}, {"read-1MiB", call_large_read},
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
static double mean_cost_us(const struct call *call, double duration_us)
{
	double start = now_us(), elapsed;
	long done = 0;
	do {
		long batch = done / 4 + 1;
		for (long i = 0; i < batch; i++)
			call->run();
		done += batch;
		elapsed = now_us() - start;
	} while (elapsed < duration_us);
	return elapsed / (double)done;
}

int main(int argc, char **argv)
{
	double duration_us = argc > 2 ? strtod(argv[1], NULL) * 1e3 : 0;
	if (duration_us <= 0)
		errx(2, "usage: calls MILLISECONDS NAME...");

	char scratch[] = "/tmp/calls.XXXXXX";
	if (!mkdtemp(scratch) || chdir(scratch))
		err(1, "%s", scratch);
	open_file = open("open", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (open_file < 0)
		err(1, "open");
	call_write();

	for (int i = 2; i < argc; i++) {
		const struct call *call = find_call(argv[i]);
		mean_cost_us(call, duration_us / 10); /* warms the caches */
		printf("%s %.4f\n", call->name, mean_cost_us(call, duration_us));
	}

	if (close(open_file) || unlink("open") || chdir("/") || rmdir(scratch))
		err(1, "%s", scratch);
	return 0;
}
