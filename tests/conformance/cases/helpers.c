/* Set-up and stable descriptions that many cases share. */
#include "case.h"

#include <stdarg.h>
#include <sys/time.h>

#define MAX_TEXT (1 << 16)
#define MAX_LISTED 256
#define CHILD_DEADLINE_SECONDS 30

volatile sig_atomic_t signals_counted;

char *format(const char *pattern, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, pattern);
	MUST(vasprintf(&text, pattern, arguments));
	va_end(arguments);
	return text;
}

char *repeated(const char *text, size_t times)
{
	char *result = calloc(strlen(text) * times + 1, 1), *end = result;
	while (times--)
		end = stpcpy(end, text);
	return result;
}

static int compare_words(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

char *sorted_and_joined(char **words, size_t count)
{
	char *text = "";
	qsort(words, count, sizeof(*words), compare_words);
	for (size_t i = 0; i < count; i++)
		text = format("%s%s%s", text, i ? " " : "", words[i]);
	return text;
}

void make_one_of_each_type(void)
{
	make_file("file", "");
	MUST(mkdir("folder", 0755));
	MUST(symlink("file", "link"));
	MUST(mkfifo("fifo", 0644));
}

int open_new_file(const char *path, const char *text)
{
	int fd = MUST(open(path, O_RDWR | O_CREAT | O_TRUNC, 0666));
	MUST(pwrite(fd, text, strlen(text), 0));
	return fd;
}

void make_file(const char *path, const char *text)
{
	MUST(close(open_new_file(path, text)));
}

char *read_text(int fd)
{
	char *text = calloc(MAX_TEXT, 1);
	return read(fd, text, MAX_TEXT - 1) < 0 ? NULL : text;
}

char *file_text(const char *path)
{
	int fd = open(path, O_RDONLY);
	if (fd < 0)
		return NULL;
	char *text = calloc(MAX_TEXT, 1);
	ssize_t got, length = 0;
	while ((got = read(fd, text + length, MAX_TEXT - 1 - length)) > 0)
		length += got;
	close(fd);
	return got < 0 ? NULL : text;
}

char *link_text(const char *path)
{
	char *text = calloc(PATH_MAX + 1, 1);
	return readlink(path, text, PATH_MAX) < 0 ? NULL : text;
}

char *listing(const char *path)
{
	char *names[MAX_LISTED];
	size_t count = 0;
	DIR *folder = opendir(path);
	if (!folder)
		return NULL;
	for (struct dirent *entry; count < MAX_LISTED && (entry = readdir(folder));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			names[count++] = strdup(entry->d_name);
	closedir(folder);
	return sorted_and_joined(names, count);
}

static char *describe_stat(const struct stat *st)
{
	unsigned mode = st->st_mode & ALLPERMS;
	switch (st->st_mode & S_IFMT) {
	case S_IFREG:
		return format("file %04o, %ld bytes, %lu links", mode, st->st_size,
			      (unsigned long)st->st_nlink);
	case S_IFLNK:
		return format("symlink %04o, %ld bytes, %lu links", mode, st->st_size,
			      (unsigned long)st->st_nlink);
	case S_IFDIR:
		return format("folder %04o", mode);
	case S_IFIFO:
		return format("fifo %04o", mode);
	case S_IFSOCK:
		return format("socket %04o", mode);
	case S_IFCHR:
		return format("character device %04o", mode);
	default:
		return format("mode %o", st->st_mode);
	}
}

char *describe(const char *path)
{
	struct stat st;
	return lstat(path, &st) < 0 ? NULL : describe_stat(&st);
}

char *describe_fd(int fd)
{
	struct stat st;
	return fstat(fd, &st) < 0 ? NULL : describe_stat(&st);
}

static char *time_text(struct timespec stamp)
{
	return labs(stamp.tv_sec - time(NULL)) < 600 ? "now"
						     : format("%ld.%09ld", stamp.tv_sec, stamp.tv_nsec);
}

char *times_of(const char *path)
{
	struct stat st;
	MUST(lstat(path, &st));
	return format("accessed %s, modified %s, changed %s", time_text(st.st_atim), time_text(st.st_mtim),
		      time_text(st.st_ctim));
}

struct stat stat_of(const char *path)
{
	struct stat st;
	must(__LINE__, format("stat(%s)", path), stat(path, &st));
	return st;
}

struct stat stat_of_fd(int fd)
{
	struct stat st;
	MUST(fstat(fd, &st));
	return st;
}

bool same_inode(struct stat a, struct stat b)
{
	return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

const char *from_start(const char *path)
{
	size_t length = strlen(start_folder);
	return path && strncmp(path, start_folder, length) == 0 ? format("$START%s", path + length) : path;
}

const char *working_folder(void)
{
	char *path = malloc(PATH_MAX);
	return syscall(SYS_getcwd, path, PATH_MAX) < 0 ? NULL : from_start(path);
}

char *target(const char *name)
{
	return format("%.*s/%s", (int)(strrchr(program_path, '/') - program_path), program_path, name);
}

char *fd_path(int fd)
{
	return format("/proc/self/fd/%d", fd);
}

int ready_events(int fd, int timeout_ms)
{
	struct pollfd wanted = {.fd = fd, .events = POLLIN};
	MUST(poll(&wanted, 1, timeout_ms));
	return wanted.revents;
}

pid_t start_child(void)
{
	pid_t child = MUST(fork());
	if (child == 0)
		alarm(CHILD_DEADLINE_SECONDS * SLOWNESS);
	return child;
}

pid_t start_idle_child(void)
{
	pid_t child = start_child();
	if (child != 0)
		return child;
	for (;;)
		pause();
}

char *wait_with(pid_t child, int options)
{
	int status;
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, options)) < 0)
		return NULL;
	if (WIFEXITED(status))
		return format("exited with %d", WEXITSTATUS(status));
	if (WIFSIGNALED(status))
		return format("killed by SIG%s", sigabbrev_np(WTERMSIG(status)));
	if (WIFSTOPPED(status))
		return format("stopped by SIG%s", sigabbrev_np(WSTOPSIG(status)));
	return "continued";
}

char *wait_for(pid_t child)
{
	return wait_with(child, 0);
}

char *kill_and_wait(pid_t child)
{
	MUST(kill(child, SIGKILL));
	return wait_for(child);
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	errno = pthread_create(&thread, NULL, run, argument);
	MUST(errno ? -1 : 0);
	return thread;
}

void sleep_ms(int ms)
{
	usleep(ms * 1000);
}

struct gate new_gate(void)
{
	struct gate gate;
	MUST(pipe2(gate.fds, O_CLOEXEC));
	return gate;
}

void open_gate(struct gate gate)
{
	MUST(write(gate.fds[1], "", 1));
}

void await_gate(struct gate gate)
{
	char byte;
	MUST(TEMP_FAILURE_RETRY(read(gate.fds[0], &byte, 1)));
}

void handle_signal(int number, void (*handler)(int), int flags)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
	MUST(sigaction(number, &action, NULL));
}

void count_signal(int number)
{
	(void)number;
	signals_counted++;
}

sigset_t block_signal(int number)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, number);
	MUST(sigprocmask(SIG_BLOCK, &set, NULL));
	return set;
}

void repeat_alarm(int microseconds)
{
	const long scaled = (long)microseconds * SLOWNESS;
	const struct timeval period = {scaled / 1000000, scaled % 1000000};
	MUST(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
}
