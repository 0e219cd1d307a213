/*
 * Keeps gcov's counters in a file that every run of the program maps. gcov would write them at exit, which a
 * confined supervisor cannot do, and which a child that is killed or calls _exit() never reaches.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef COUNTS_FOLDER
#define COUNTS_FOLDER "/nonexistent"
#endif

extern char counters_start[], counters_end[], etext[];
void write_gcda_files(void) __asm__("__gcov_dump");
void at_exit(void) __asm__("__wrap___gcov_exit");

void at_exit(void)
{
}

/* A run that cannot reach the file, as in another sandbox, is not counted. */
static void map_counters(void)
{
	size_t size = (uintptr_t)counters_end - (uintptr_t)counters_start;
	/* Each program has its own layout, and so its own file. */
	char path[sizeof(COUNTS_FOLDER) + 64];
	(void)snprintf(path, sizeof(path), COUNTS_FOLDER "/%zx-%zx", size,
		       (uintptr_t)etext - (uintptr_t)at_exit);
	mode_t mask = umask(0);
	int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
	umask(mask);
	if (fd < 0)
		return;
	struct stat st;
	if (fstat(fd, &st) == 0 && (st.st_size || ftruncate(fd, (off_t)size) == 0))
		(void)mmap(counters_start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
	close(fd);
}

__attribute__((constructor)) static void start_counting(void)
{
	map_counters();
	if (getenv("TRAPBOX_WRITE_COVERAGE")) {
		write_gcda_files();
		_exit(0);
	}
}
