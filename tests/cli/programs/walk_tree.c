/*
 * Walks the current folder depth first, and prints each file, then on stderr how often it slept:
 * walk_tree plain | storm | pilfer | COMMAND. Part of the way through, it runs the command, or
 * it reads every file that has been approved.
 */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "guest/approved.h"
#include "tests/support/arch/machine.h"

#define FILES_BEFORE_COMMAND 100
#define STORM_GAP_MICROSECONDS (200 * SLOWNESS)

static const char *mode;
static int files_read;

static void ignore(int number)
{
	(void)number;
}

static void print_file(const char *label, int fd)
{
	char text[64] = "";
	if (read(fd, text, sizeof(text) - 1) >= 0)
		printf("%s %s\n", label, text);
	close(fd);
}

static void open_every_slot(void)
{
	const char *table = (const char *)TABLE_ADDRESS;
	for (unsigned slot = 0; slot < FIRST_SLOT_TO_LOOK; slot += SLOT_ALIGNMENT)
		if (table[slot] == '/')
			print_file("pilfered", (int)syscall(SYS_openat2, -1, table + slot, table, HOW_BYTES));
}

static void after_file(void)
{
	if (++files_read != FILES_BEFORE_COMMAND)
		return;
	if (strcmp(mode, "pilfer") == 0)
		open_every_slot();
	if (!strchr(mode, ' '))
		return;
	if (system(mode)) // NOLINT(cert-env33-c)
		errx(1, "the command failed");
	puts("changed");
}

static void walk(int fd)
{
	DIR *dir = fdopendir(fd);
	if (!dir)
		err(1, "fdopendir");
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		bool is_folder = entry->d_type == DT_DIR;
		struct stat st;
		if (fstatat(fd, entry->d_name, &st, 0) == 0 && S_ISDIR(st.st_mode) != is_folder)
			errx(1, "%s has the wrong type", entry->d_name);
		int lowest = fcntl(0, F_DUPFD, 0);
		close(lowest);
		int child = openat(fd, entry->d_name, O_RDONLY | (is_folder ? O_DIRECTORY | O_NONBLOCK : 0));
		if (child < 0) {
			printf("failed %m\n");
		} else if (child != lowest || fcntl(child, F_GETFD) ||
			   !(fcntl(child, F_GETFL) & O_NONBLOCK) == is_folder) {
			errx(1, "%s has the wrong number or flags", entry->d_name);
		} else if (is_folder) {
			printf("entered %s\n", entry->d_name);
			walk(child);
		} else {
			print_file(entry->d_name, child);
			after_file();
		}
	}
	closedir(dir);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: walk_tree MODE");
	mode = argv[1];
	/* Else a slow reader would add to the count of sleeps. */
	(void)setvbuf(stdout, malloc(1 << 20), _IOFBF, 1 << 20);
	if (strcmp(mode, "storm") == 0) {
		sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
		setitimer(ITIMER_REAL,
			  &(struct itimerval){{0, STORM_GAP_MICROSECONDS}, {0, STORM_GAP_MICROSECONDS}},
			  NULL);
	}
	struct rusage before, after;
	getrusage(RUSAGE_SELF, &before);
	walk(open(".", O_RDONLY | O_DIRECTORY | O_NONBLOCK));
	getrusage(RUSAGE_SELF, &after);
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	(void)fprintf(stderr, "%ld\n", after.ru_nvcsw - before.ru_nvcsw);
	return fflush(stdout) != 0;
}
