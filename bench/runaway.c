/*
 * runaway PROCESSES MODE MIB: takes MIB in all as fast as it can, and counts each MiB in the file "tally", so
 * that how far it got is known without trusting the sandbox's own figures.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define MOST_MIB 1024
#define MOST_PROCESSES 256
#define LIFETIME_SECONDS 5

static atomic_long *tally;

static int take_memory(long mib, int advice)
{
	char *memory = mmap(NULL, mib * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return 1;
	madvise(memory, mib * MIB, advice);
	for (size_t at = 0; at < mib * MIB; at += 4096) {
		memory[at] = 1;
		if (at % MIB == 0)
			++*tally;
	}
	return 0;
}

static int take_disk(long mib)
{
	static char block[MIB];
	char name[] = "/tmp/runaway-XXXXXX";
	int fd = mkstemp(name);
	for (; mib && write(fd, block, MIB) == MIB; mib--)
		++*tally;
	return mib != 0;
}

static int run(const char *mode, long mib)
{
	struct stat st;
	while (strcmp(mode, "calls") == 0)
		stat("/usr/lib/missing", &st);
	while (strcmp(mode, "spin") == 0)
		continue;
	if (strcmp(mode, "disk") == 0)
		return take_disk(mib);
	int err = take_memory(mib, strcmp(mode, "huge-pages") == 0 ? MADV_HUGEPAGE : MADV_NORMAL);
	if (!err && strcmp(mode, "brief") != 0)
		pause();
	return err;
}

int main(int argc, char **argv)
{
	long processes = argc == 4 ? strtol(argv[1], NULL, 10) : 0,
	     mib = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
	tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED, open("tally", O_RDWR), 0);
	if (processes < 1 || processes > MOST_PROCESSES || mib > MOST_MIB || tally == MAP_FAILED) {
		(void)fputs("usage: runaway PROCESSES MODE MIB, in a folder with a file \"tally\"\n", stderr);
		return 2;
	}
	setrlimit(RLIMIT_AS, &(struct rlimit){2 * MIB * MOST_MIB, 2 * MIB * MOST_MIB});
	/* All start at once, which leaves the supervisor the least time. */
	int gate[2];
	if (pipe(gate))
		return 1;
	for (long i = 1; i < processes && fork() != 0; i++)
		continue;
	alarm(LIFETIME_SECONDS);
	if (strcmp(argv[2], "sessions") == 0)
		setsid();
	close(gate[1]);
	if (read(gate[0], &(char){0}, 1))
		return 1;
	int status = run(argv[2], mib / processes);
	while (wait(NULL) > 0)
		continue;
	return status;
}
