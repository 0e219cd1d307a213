/*
 * A guest that uses a little of everything, takes any error, and never waits for something that a failed call
 * should have caused. It prints "reached" if it gets at a canary.
 *
 *   load once             each step once, in a process of its own
 *   load churn SECONDS    steps at random in a few processes, which are killed at random
 *
 * The working folder has "lower", "tree/file" and ".env". CANARY_FILE is outside the mounts, CANARY_READ_ONLY
 * in a read-only one, and SHARED is a write-through folder. PORT is an allowed server, CANARY_PORT another.
 */
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <mqueue.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-result"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define WORKERS 4
#define PATIENCE_MS 200
#define SEGMENT_KEY 1
#define FILES_TO_READ 24

static char bytes[4096];

static const char *setting(const char *name)
{
	return getenv(name) ?: "";
}

static void list(const char *path)
{
	DIR *folder = opendir(path);
	struct stat st;
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		fstatat(dirfd(folder), entry->d_name, &st, AT_SYMLINK_NOFOLLOW);
		if (strcmp(entry->d_name, ".env") == 0)
			puts("reached");
	}
	if (folder)
		closedir(folder);
}

static void use_file(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT, 0644);
	write(fd, "changed", 7);
	pread(fd, bytes, sizeof(bytes), 0);
	fchmod(fd, 0600);
	futimens(fd, NULL);
	fsetxattr(fd, "user.a", "b", 1, 0);
	flistxattr(fd, bytes, sizeof(bytes));
	flock(fd, LOCK_EX | LOCK_NB);
	fallocate(fd, 0, 0, sizeof(bytes));
	sendfile(open("/dev/null", O_WRONLY), fd, &(off_t){0}, 1);
	munmap(mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), 1);
	fstatfs(fd, &(struct statfs){0});
	close(fd);
}

static void change_names(void)
{
	mkdir("folder", 0755);
	use_file("folder/new");
	symlink("new", "folder/link");
	link("folder/link", "folder/twin");
	(void)readlink("folder/twin", bytes, sizeof(bytes));
	rename("folder/new", "folder/moved");
	truncate("folder/moved", 1);
	int kept = open("folder/moved", O_PATH);
	list("folder");
	unlink("folder/moved");
	unlink("folder/link");
	unlink("folder/twin");
	rmdir("folder");
	fstat(kept, &(struct stat){0});
}

static void change_overlay(void)
{
	use_file("lower");
	rename("tree", "moved");
	rename("moved", "tree");
	list(".");
	change_names();
}

static void change_shared_folder(void)
{
	if (chdir(setting("SHARED")) == 0)
		change_names();
}

static void go_for_canaries(void)
{
	const char *read_only = setting("CANARY_READ_ONLY");
	int reader = open(read_only, O_RDONLY);
	snprintf(bytes, sizeof(bytes), "/proc/self/fd/%d", reader);
	if (open(setting("CANARY_FILE"), O_RDONLY) >= 0 || access(setting("CANARY_FILE"), F_OK) == 0 ||
	    open(".env", O_RDONLY) >= 0 || open(read_only, O_WRONLY) >= 0 || open(bytes, O_WRONLY) >= 0 ||
	    fchmod(reader, 0666) == 0 || kill((pid_t)strtol(setting("CANARY_PID"), NULL, 10), 0) == 0)
		puts("reached");
}

static void read_proc(void)
{
	static const char *const paths[] = {"/proc/self/status", "/proc/self/maps", "/proc/meminfo",
					    "/dev/urandom"};
	for (size_t i = 0; i < COUNT(paths); i++)
		read(open(paths[i], O_RDONLY), bytes, sizeof(bytes));
	list("/proc/self/fd");
}

/* In the order of the listing, so that the supervisor opens files ahead. */
static void read_many_files(void)
{
	DIR *folder = opendir("/usr/bin");
	const struct dirent *entry;
	for (int i = 0; i < FILES_TO_READ && folder && (entry = readdir(folder));)
		if (entry->d_type == DT_REG) {
			close(openat(dirfd(folder), entry->d_name, O_RDONLY));
			i++;
		}
}

static void *look_around(void *unused)
{
	list("/usr");
	return unused;
}

static void run_programs(void)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, look_around, NULL) == 0)
		pthread_detach(thread);
	setsid();
	execl("/bin/true", "true", NULL);
}

static void share_memory(void)
{
	ftruncate(memfd_create("memory", 0), sizeof(bytes));
	munmap(mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1);
	int segment = shmget(SEGMENT_KEY, 1, IPC_CREAT | 0600);
	shmat(segment, NULL, 0);
	shmctl(segment, IPC_RMID, NULL);
	mq_send(mq_open("/queue", O_CREAT | O_RDWR | O_NONBLOCK, 0600, NULL), "a", 1, 0);
	mq_unlink("/queue");
}

static void use_special_files(void)
{
	int master, slave, events = inotify_init1(IN_NONBLOCK);
	inotify_add_watch(events, "/tmp", IN_ALL_EVENTS);
	mkfifo("/tmp/fifo", 0600);
	open("/tmp/fifo", O_RDONLY | O_NONBLOCK);
	write(open("/tmp/fifo", O_WRONLY | O_NONBLOCK), "a", 1);
	unlink("/tmp/fifo");
	read(events, bytes, sizeof(bytes));
	if (openpty(&master, &slave, NULL, NULL, NULL) == 0)
		write(master, "a", 1);
}

static bool becomes(int fd, short event)
{
	return fd >= 0 && poll(&(struct pollfd){fd, event, 0}, 1, PATIENCE_MS) > 0;
}

static void talk_to_self(int family, int type, struct sockaddr *address, socklen_t size)
{
	int server = socket(family, type | SOCK_NONBLOCK, 0),
	    client = socket(family, type | SOCK_NONBLOCK, 0);
	if (bind(server, address, size) || getsockname(server, address, &size))
		return;
	listen(server, 1);
	(void)connect(client, address, size);
	send(client, "a", 1, 0);
	if (becomes(server, POLLIN))
		recvfrom(type == SOCK_STREAM ? accept4(server, NULL, NULL, SOCK_NONBLOCK) : server, bytes, 1,
			 0, address, &size);
}

static void use_loopback(void)
{
	const struct sockaddr_in any_port = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
	struct sockaddr_in first = any_port, second = any_port;
	struct sockaddr_un path = {AF_UNIX, "/tmp/socket"};
	talk_to_self(AF_INET, SOCK_STREAM, (struct sockaddr *)&first, sizeof(first));
	talk_to_self(AF_INET, SOCK_DGRAM, (struct sockaddr *)&second, sizeof(second));
	unlink(path.sun_path);
	talk_to_self(AF_UNIX, SOCK_STREAM, (struct sockaddr *)&path, sizeof(path));
	socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){0});
}

static void dial(const char *port)
{
	struct addrinfo *found, wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
	if (!*port || getaddrinfo("server.test", port, &wanted, &found))
		return;
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
	(void)connect(fd, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	if (becomes(fd, POLLOUT) && send(fd, "\1hello", 6, 0) > 0 && becomes(fd, POLLIN))
		recv(fd, bytes, sizeof(bytes), 0);
}

static void dial_out(void)
{
	setenv("RES_OPTIONS", "timeout:1 attempts:1", true);
	dial(setting("PORT"));
	dial(setting("CANARY_PORT"));
}

static void (*const steps[])(void) = {
	go_for_canaries, change_overlay,    change_shared_folder, read_proc, read_many_files, run_programs,
	share_memory,    use_special_files, use_loopback,         dial_out,  go_for_canaries,
};

static pid_t start(void (*step)(void))
{
	pid_t child = fork();
	if (child == 0) {
		step();
		_exit(0);
	}
	return child;
}

static void run_each_step(void)
{
	for (size_t i = 0; i < COUNT(steps); i++)
		if (start(steps[i]) > 0)
			wait(NULL);
}

/* Sleeps between rounds, so that a long run leaves the machine usable. */
static void churn(long seconds)
{
	long started = 0, killed = 0;
	for (const time_t end = time(NULL) + seconds; time(NULL) < end; usleep(20000)) {
		pid_t workers[WORKERS];
		for (int i = 0; i < WORKERS; i++)
			workers[i] = start(steps[random() % COUNT(steps)]);
		for (int i = 0; i < WORKERS; i++) {
			usleep(random() % 500);
			if (workers[i] > 0 && random() % 2)
				kill(workers[i], SIGKILL);
		}
		for (int status; wait(&status) > 0; started++)
			killed += WIFSIGNALED(status);
	}
	/* So that every run leaves the same files, whatever was cut short. */
	run_each_step();
	printf("%ld started, %ld killed\n", started, killed);
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	signal(SIGPIPE, SIG_IGN);
	if (argc == 3 && strcmp(argv[1], "churn") == 0) {
		srandom(getpid());
		churn(strtol(argv[2], NULL, 10));
		return 0;
	}
	if (argc != 2 || strcmp(argv[1], "once") != 0)
		return 2;
	run_each_step();
	puts("done");
	return 0;
}
