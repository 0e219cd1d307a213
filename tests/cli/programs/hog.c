/*
 * Uses up one resource: hog PROCESSES MODE AMOUNT. Each process takes AMOUNT, which is MiB, a count or
 * seconds. It is harmless with no sandbox: the amounts are capped, and it ends by itself.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define MOST_IN_ALL 2048
#define LIFETIME_SECONDS 20
#define HOLD_SECONDS 5

static char block[MIB];

static long must(long result, const char *what)
{
	if (result == -1) {
		printf("%s: %s\n", what, strerrorname_np(errno));
		exit(1);
	}
	return result;
}

static pid_t start_child(void)
{
	pid_t child = fork();
	if (child == 0)
		alarm(LIFETIME_SECONDS);
	return child;
}

static char *map(size_t size, int flags, int fd)
{
	return (char *)must((long)mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0), "mmap");
}

static char *touched(long mib)
{
	return memset(map(mib * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1), 1, mib * MIB);
}

static void fill(int fd, long mib)
{
	while (mib--)
		must(write(fd, block, MIB), "write");
}

static int new_file(int keeps_name)
{
	char name[] = "hog-XXXXXX";
	int fd = (int)must(mkstemp(name), "open");
	if (!keeps_name)
		must(unlink(name), "unlink");
	return fd;
}

static void spin_ms(long ms)
{
	while (clock() < ms * (CLOCKS_PER_SEC / 1000))
		continue;
}

static void spin(long seconds)
{
	spin_ms(seconds * 1000);
}

/* Their time is added to no parent's. */
static void spin_in_ignored_children(long seconds)
{
	signal(SIGCHLD, SIG_IGN);
	for (long i = 0; i < seconds * 100; i++) {
		if (must(start_child(), "fork") == 0) {
			spin_ms(10);
			_exit(0);
		}
		wait(NULL);
	}
}

static void idle(long seconds)
{
	sleep(seconds);
}

static void flood_calls(long seconds)
{
	struct stat st;
	for (time_t end = time(NULL) + seconds; time(NULL) < end;)
		stat("/usr/lib/missing", &st);
}

static void hold_memory(long mib)
{
	touched(mib);
	sleep(HOLD_SECONDS);
}

static void hold_huge_pages(long mib)
{
	char *memory = map(mib * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	madvise(memory, mib * MIB, MADV_HUGEPAGE);
	for (size_t at = 0; at < mib * MIB; at += getpagesize())
		memory[at] = 1;
	sleep(HOLD_SECONDS);
}

static void brief_memory(long mib)
{
	munmap(touched(mib), mib * MIB);
}

static void reserve(long mib)
{
	map(mib * MIB, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	usleep(100000);
}

static void share_with_children(long mib)
{
	touched(mib);
	for (int i = 0; i < 6; i++) {
		if (must(start_child(), "fork") == 0) {
			usleep(200000 + 10000 * i);
			_exit(0);
		}
	}
	if (vfork() == 0) {
		usleep(100000);
		_exit(0);
	}
	while (wait(NULL) > 0)
		continue;
}

/* No process grows, but each child gets copies of its own. */
static void unshare_in_children(long mib)
{
	char *memory = touched(mib);
	for (int i = 0; i < 4; i++) {
		if (must(start_child(), "fork") == 0) {
			usleep(100000);
			memset(memory, 2, mib * MIB);
			break;
		}
	}
	sleep(HOLD_SECONDS);
}

static void read_mapped_file(long mib)
{
	int fd = new_file(0);
	must(ftruncate(fd, (off_t)(mib * MIB)), "ftruncate");
	const volatile char *file =
		(char *)must((long)mmap(NULL, mib * MIB, PROT_READ, MAP_PRIVATE, fd, 0), "mmap");
	for (size_t at = 0; at < mib * MIB; at += getpagesize())
		(void)file[at];
}

static void hold_memfd(long mib)
{
	fill((int)must(memfd_create("hog", 0), "memfd_create"), mib);
	sleep(HOLD_SECONDS);
}

/* Afterwards no process has it open, and no socket is ever read. */
static void hide_in_socket(int fd)
{
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = {0};
	struct msghdr message = {.msg_iov = &(struct iovec){block, 1},
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	*CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
	memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof(fd));
	must(sendmsg(ends[0], &message, 0), "sendmsg");
	close(fd);
}

static void hide_memfds(long mib)
{
	for (; mib > 0; mib -= 8) {
		int fd = (int)must(memfd_create("hog", 0), "memfd_create");
		fill(fd, 8);
		hide_in_socket(fd);
	}
	sleep(HOLD_SECONDS);
}

static void hold_detached_segments(long mib)
{
	for (; mib > 0; mib -= 8) {
		int id = (int)must(shmget(IPC_PRIVATE, 8 * MIB, 0600), "shmget");
		shmdt(memset((char *)must((long)shmat(id, NULL, 0), "shmat"), 1, 8 * MIB));
	}
	sleep(HOLD_SECONDS);
}

/* One mapped page keeps all of it. */
static void hide_shared_mappings(long mib)
{
	for (; mib > 0; mib -= 8)
		munmap(memset(map(8 * MIB, MAP_SHARED | MAP_ANONYMOUS, -1), 1, 8 * MIB),
		       8 * MIB - getpagesize());
}

static void churn_memory(long mib)
{
	for (; mib > 0; mib -= 16) {
		munmap(memset(map(8 * MIB, MAP_SHARED | MAP_ANONYMOUS, -1), 1, 8 * MIB), 8 * MIB);
		int fd = (int)must(memfd_create("hog", 0), "memfd_create");
		fill(fd, 8);
		close(fd);
	}
}

static void write_file(long mib)
{
	fill(new_file(1), mib);
}

static void write_small_files(long mib)
{
	for (long i = 0; i < mib * 16; i++) {
		int fd = new_file(1);
		must(write(fd, block, MIB / 16), "write");
		close(fd);
	}
}

static void hold_unlinked_file(long mib)
{
	fill(new_file(0), mib);
	sleep(HOLD_SECONDS);
}

static void hold_temporary_file(long mib)
{
	fill((int)must(open(".", O_TMPFILE | O_RDWR, 0600), "open"), mib);
	sleep(HOLD_SECONDS);
}

static void hide_mapped_files(long mib)
{
	for (; mib > 0; mib -= 4) {
		int fd = new_file(0);
		fill(fd, 4);
		map(getpagesize(), MAP_PRIVATE, fd);
		close(fd);
	}
	sleep(HOLD_SECONDS);
}

static void churn_files(long mib)
{
	for (; mib > 0; mib -= 4) {
		int fd = mib % 8 ? new_file(0) : (int)must(open(".", O_TMPFILE | O_RDWR, 0600), "open");
		fill(fd, 4);
		close(fd);
	}
}

static void preallocate(long mib)
{
	must(fallocate(new_file(1), FALLOC_FL_KEEP_SIZE, 0, (off_t)(mib * MIB)), "fallocate");
}

static void flood_output(long mib)
{
	fill(STDOUT_FILENO, mib);
}

static void *stay(void *unused)
{
	sleep(LIFETIME_SECONDS);
	return unused;
}

/* These three print how many they got. */
static void make_threads(long count)
{
	long made = 0;
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 16);
	for (pthread_t thread; made < count && pthread_create(&thread, &small, stay, NULL) == 0;)
		made++;
	printf("%ld\n", made);
}

static void make_children(long count, unsigned seconds)
{
	long made = 0;
	for (pid_t child; made < count && (child = start_child()) >= 0; made++)
		if (child == 0)
			_exit((int)sleep(seconds));
	printf("%ld %s\n", made, made < count ? strerrorname_np(errno) : "all");
}

static void make_processes(long count)
{
	make_children(count, HOLD_SECONDS);
}

static void make_zombies(long count)
{
	make_children(count, 0);
}

/* Every process forks, to a depth that gives at most `count` of them, and each writes one byte. */
static void fork_tree(long count)
{
	pid_t first = getpid();
	for (; count > 1; count /= 2)
		start_child();
	must(write(STDOUT_FILENO, ".", 1), "write");
	sleep(getpid() == first ? 1 : HOLD_SECONDS);
}

static void allow_many_descriptors(void)
{
	struct rlimit limit;
	must(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
	must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}), "setrlimit");
}

static void fill_sockets(long mib, bool closes_senders)
{
	allow_many_descriptors();
	for (long left = mib * (long)MIB, sent; left > 0;) {
		int ends[2];
		must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), "socketpair");
		while ((sent = write(ends[0], block, MIB)) > 0)
			left -= sent;
		if (closes_senders)
			close(ends[0]);
	}
	sleep(HOLD_SECONDS);
}

static void hold_full_sockets(long mib)
{
	fill_sockets(mib, false);
}

static void hold_half_closed_sockets(long mib)
{
	fill_sockets(mib, true);
}

static void hold_empty_sockets(long count)
{
	allow_many_descriptors();
	while (count--)
		must(socketpair(AF_UNIX, SOCK_STREAM, 0, (int[2]){0}), "socketpair");
	usleep(100000);
}

/* With 8 KiB in each, which a pipe takes however many its user has. */
static void hold_full_pipes(long mib)
{
	allow_many_descriptors();
	for (long count = mib * 128; count--;) {
		int ends[2];
		must(pipe2(ends, O_NONBLOCK), "pipe");
		must(write(ends[1], block, 8192), "write");
		close(ends[1]);
	}
	sleep(HOLD_SECONDS);
}

/* Prints how many CPUs each of a crowd of sessions has, after it has asked for all. */
static void make_sessions(long count)
{
	for (; count; count--) {
		int ready[2];
		must(pipe(ready), "pipe");
		if (must(start_child(), "fork") == 0) {
			cpu_set_t cpus;
			memset(&cpus, 0xff, sizeof(cpus));
			must(setsid(), "setsid");
			must(sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
			must(sched_getaffinity(0, sizeof(cpus), &cpus), "sched_getaffinity");
			dprintf(STDOUT_FILENO, "%d\n", CPU_COUNT(&cpus));
			close(ready[1]);
			pause();
		}
		close(ready[1]);
		must(read(ready[0], block, 1), "read");
		close(ready[0]);
	}
}

static const struct {
	const char *name;
	void (*run)(long amount);
} modes[] = {
	{"spin", spin},
	{"spin-ignored", spin_in_ignored_children},
	{"sleep", idle},
	{"calls", flood_calls},
	{"memory", hold_memory},
	{"huge-pages", hold_huge_pages},
	{"brief", brief_memory},
	{"reserve", reserve},
	{"share", share_with_children},
	{"unshare", unshare_in_children},
	{"mapped-file", read_mapped_file},
	{"memfd", hold_memfd},
	{"hidden-memfds", hide_memfds},
	{"segments", hold_detached_segments},
	{"shared-mappings", hide_shared_mappings},
	{"sockets", hold_full_sockets},
	{"half-closed-sockets", hold_half_closed_sockets},
	{"empty-sockets", hold_empty_sockets},
	{"pipes", hold_full_pipes},
	{"sessions", make_sessions},
	{"churn-memory", churn_memory},
	{"file", write_file},
	{"small-files", write_small_files},
	{"unlinked", hold_unlinked_file},
	{"tmpfile", hold_temporary_file},
	{"hidden-files", hide_mapped_files},
	{"churn-files", churn_files},
	{"fallocate", preallocate},
	{"output", flood_output},
	{"threads", make_threads},
	{"processes", make_processes},
	{"zombies", make_zombies},
	{"fork-tree", fork_tree},
};

int main(int argc, char **argv)
{
	long processes = argc == 4 ? strtol(argv[1], NULL, 10) : 0,
	     amount = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
	size_t mode = 0, mode_count = sizeof(modes) / sizeof(*modes);
	while (processes > 0 && mode < mode_count && strcmp(modes[mode].name, argv[2]) != 0)
		mode++;
	if (processes <= 0 || amount <= 0 || processes * amount > MOST_IN_ALL || mode == mode_count) {
		fputs("usage: hog PROCESSES MODE AMOUNT\n", stderr);
		return 2;
	}
	alarm(LIFETIME_SECONDS);
	must(setrlimit(RLIMIT_AS, &(struct rlimit){(amount + 256) * MIB, (amount + 256) * MIB}), "setrlimit");
	long started = 1;
	while (started < processes && must(start_child(), "fork"))
		started++;
	modes[mode].run(amount);
	while (processes > 1 && started == processes && wait(NULL) > 0)
		continue;
	return 0;
}
