/*
 * Walks the current folder depth first, and prints each file, then on stderr how often it slept:
 * walk_tree plain | storm | pilfer | grab | peek | COMMAND. Part of the way through, it runs the command, or
 * it takes or peeks at what is in the open queues and ends.
 */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define FILES_BEFORE_COMMAND 100
#define OPEN_QUEUE_PATIENCE_MS 2000
#define FIRST_OPEN_QUEUE 1025
#define LAST_OPEN_QUEUE 1027
#define CHANNEL_MARK 0x74726170626f7863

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

static void empty_open_queue(int queue, int peeks)
{
	do {
		char bytes[64];
		_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
		struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof(bytes)},
					 .msg_iovlen = 1,
					 .msg_control = control,
					 .msg_controllen = sizeof(control)};
		int fd;
		if (syscall(SYS_recvmsg, queue, &message, MSG_DONTWAIT | peeks, CHANNEL_MARK) <= 0 ||
		    !CMSG_FIRSTHDR(&message))
			return;
		memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(fd));
		print_file((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY ? "pilfered" : "writable", fd);
	} while (!peeks);
}

static void after_file(void)
{
	files_read++;
	if (strcmp(mode, "pilfer") == 0 && files_read % 20 == 0)
		for (int queue = FIRST_OPEN_QUEUE; queue <= LAST_OPEN_QUEUE; queue++)
			empty_open_queue(queue, 0);
	bool peeks = strcmp(mode, "peek") == 0;
	if ((peeks || strcmp(mode, "grab") == 0) && files_read == FILES_BEFORE_COMMAND) {
		struct pollfd first = {.fd = FIRST_OPEN_QUEUE, .events = POLLIN};
		(void)poll(&first, 1, OPEN_QUEUE_PATIENCE_MS);
		empty_open_queue(peeks ? dup(FIRST_OPEN_QUEUE) : FIRST_OPEN_QUEUE, peeks ? MSG_PEEK : 0);
		exit(0);
	}
	if (!strchr(mode, ' ') || files_read != FILES_BEFORE_COMMAND)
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
		int lowest = dup(0);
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
		setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
	}
	struct rusage before, after;
	getrusage(RUSAGE_SELF, &before);
	walk(open(".", O_RDONLY | O_DIRECTORY | O_NONBLOCK));
	getrusage(RUSAGE_SELF, &after);
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	(void)fprintf(stderr, "%ld\n", after.ru_nvcsw - before.ru_nvcsw);
	return fflush(stdout) != 0;
}
