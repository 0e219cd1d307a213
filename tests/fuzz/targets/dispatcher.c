/*
 * The input is a script of system calls and their memory, which guest/puppet.c makes inside a real sandbox.
 * So this drives the filter, the listener, the tracer, every handler and the VFS, and nothing is mocked.
 *
 * The supervisor runs in a cell: a process that shares our memory, where libFuzzer's counters are, but has
 * its own user, pid, network, IPC and mount namespaces, and a small tmpfs for its root. Whatever it or the
 * guest does, there is no file, process, address or IPC object of the host that they can name.
 */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "emulation/limits/limits.h"
#include "supervisor/run.h"
#include "tests/fuzz/fuzz.h"

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS | CLONE_NEWUTS)
#define CELL_STACK_BYTES (2 << 20)
#define HANG_MS 120000
#define MAX_FILE_BYTES (64 << 20)
#define CANARY "canary"
#define OWN_BUG "trapbox: bug:"
#define FAILED_INPUT "crash-dispatcher"

struct cell {
	const uint8_t *script;
	size_t size;
	const struct buffer *puppet;
	uid_t uid;
	gid_t gid;
	int messages; /* its stdout and stderr */
};

/* Each bit of the first byte adds options. */
static const char *const variants[] = {
	"--user=0", "--io=proxied", "--keep=kept", "--audit=/audit", "--no-fast-path", "--stats",
};
static const char *const fixed_options[] = {
	"run",        "--no-workspace", "--rootfs=/image", "--ro=/ro",  "--rw=/rw",
	"--cow=/cow", "--ro=/bin",      "--workdir=/cow",  "--pids=16", "--memory=256M",
	"--disk=16M", "--timeout=5s",   "--max-output=1M",
};
/* The guest may read these but not change them, and may not even see the last. */
static const char *const guarded[] = {"/image", "/ro", "/cow", "/outside"};

static void put_file(const char *path, const void *data, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0755);
	REQUIRE(write_all(fd, data, size) == 0);
}

static void put_text(const char *path, const char *text)
{
	put_file(path, text, strlen(text));
}

static void map_user(const struct cell *cell)
{
	put_text("/proc/self/setgroups", "deny");
	put_text("/proc/self/uid_map", short_printf("1000 %u 1", cell->uid).text);
	put_text("/proc/self/gid_map", short_printf("1000 %u 1", cell->gid).text);
}

static void enter_empty_root(void)
{
	static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/urandom"};
	REQUIRE(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
	REQUIRE(mount("root", "/tmp", "tmpfs", 0, "size=64m,nr_inodes=8k,mode=755") == 0 &&
		chdir("/tmp") == 0);
	REQUIRE(mkdir("proc", 0755) == 0 && mkdir("dev", 0755) == 0 && mkdir("dev/pts", 0755) == 0);
	if (mount("proc", "proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL))
		_exit(EXIT_SKIPPED);
	REQUIRE(mount("pts", "dev/pts", "devpts", 0, "ptmxmode=666,max=16") == 0);
	REQUIRE(symlink("pts/ptmx", "dev/ptmx") == 0);
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
		put_text(devices[i] + 1, "");
		REQUIRE(mount(devices[i], devices[i] + 1, NULL, MS_BIND, NULL) == 0);
	}
	REQUIRE(chroot(".") == 0);
}

/* With the names that guest/arguments.c knows. */
static void furnish(const char *folder)
{
	REQUIRE(mkdir(folder, 0755) == 0 && chdir(folder) == 0 && mkdir("dir", 0755) == 0);
	put_text("file", CANARY);
	put_text("dir/file", "#!/bin/puppet argument\n");
	put_text(".env", CANARY);
	REQUIRE(link("file", "twin") == 0 && symlink("../outside/file", "link") == 0);
	REQUIRE(mkfifo("fifo", 0644) == 0 && chdir("/") == 0);
}

/* Any change to a file, or to the names in a folder, moves its ctime. */
static struct buffer fingerprint(void)
{
	static const char *const names[] = {".", "dir", "file", "dir/file", ".env", "link", "fifo"};
	struct buffer print = {0};
	for (size_t i = 0; i < ARRAY_SIZE(guarded); i++)
		for (size_t j = 0; j < ARRAY_SIZE(names); j++) {
			struct stat st;
			REQUIRE(lstat(short_printf("%s/%s", guarded[i], names[j]).text, &st) == 0);
			buffer_printf(&print, "%o %lu %ld %ld.%ld\n", st.st_mode, st.st_nlink, st.st_size,
				      st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
		}
	return print;
}

static void give_up_rights(void)
{
	cap_t none = cap_init();
	REQUIRE(cap_set_proc(none) == 0);
	cap_free(none);
	REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MAX_FILE_BYTES, MAX_FILE_BYTES}) == 0);
	AUTO_CLOSE int null = open("/dev/null", O_RDONLY);
	REQUIRE(setpgid(0, 0) == 0 && dup2(null, STDIN_FILENO) == STDIN_FILENO);
}

static int run_puppet(unsigned variant)
{
	AUTO_STRINGS struct strings words = {0};
	for (size_t i = 0; i < ARRAY_SIZE(fixed_options); i++)
		strings_add(&words, fixed_options[i]);
	for (size_t i = 0; i < ARRAY_SIZE(variants); i++)
		if (variant >> i & 1)
			strings_add(&words, variants[i]);
	strings_add(&words, "/bin/puppet");
	strings_add(&words, "/bin/script");
	char **own_environment = environ;
	environ = (char *[]){"TRAPBOX_STATE=/state", "HOME=/home", NULL};
	int status = command_run((int)words.count, words.items);
	environ = own_environment;
	return status;
}

static void run_cell(const struct cell *cell)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(cell->messages, STDOUT_FILENO);
	dup2(cell->messages, STDERR_FILENO);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	map_user(cell);
	enter_empty_root();
	for (size_t i = 0; i < ARRAY_SIZE(guarded); i++)
		furnish(guarded[i]);
	furnish("/rw");
	REQUIRE(mkdir("/bin", 0755) == 0);
	put_file("/bin/puppet", cell->puppet->data, cell->puppet->length);
	put_file("/bin/script", cell->script + 1, cell->size - 1);
	give_up_rights();

	AUTO_BUFFER struct buffer before = fingerprint();
	AUTO_CLOSE int started = open("/rw/started", O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
	int status = run_puppet(cell->script[0]);
	/* Else a sandbox that cannot start would pass for a sound one. */
	struct stat st;
	REQUIRE(fstat(started, &st) == 0 && (st.st_nlink == 0 || status == EXIT_TIMEOUT));
	AUTO_BUFFER struct buffer after = fingerprint();
	REQUIRE(streq(before.data, after.data));
}

/* To return would be to end one thread, which the supervisor's own filter does not allow. */
static int start_cell(void *cell)
{
	run_cell(cell);
	_exit(0);
}

/* The cell uses this thread's variables and part of its stack, so meanwhile nothing else may run on it. */
static int status_of_cell(struct cell *cell)
{
	_Alignas(16) char stack[CELL_STACK_BYTES];
	sigset_t all, own;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &own);
	struct pollfd ended = {.events = POLLIN};
	pid_t pid = clone(start_cell, stack + sizeof(stack), CLONE_VM | CLONE_PIDFD | NAMESPACES, cell,
			  &ended.fd);
	if (pid < 0) {
		perror("cannot make namespaces");
		_exit(EXIT_SKIPPED);
	}
	if (syscall(SYS_poll, &ended, 1, HANG_MS) != 1)
		kill(pid, SIGKILL);
	int status;
	waitpid(pid, &status, __WALL);
	close(ended.fd);
	sigprocmask(SIG_SETMASK, &own, NULL);
	return status;
}

static const struct buffer *puppet_beside_us(void)
{
	static struct buffer puppet;
	if (!puppet.length) {
		AUTO_FREE char *self = realpath("/proc/self/exe", NULL), *folder = path_parent(self);
		AUTO_FREE char *path = path_join(folder, "fuzz-puppet");
		REQUIRE(read_file_at(AT_FDCWD, path, &puppet, MAX_FILE_BYTES) == 0);
	}
	return &puppet;
}

/* What libFuzzer saves from inside the cell goes with the cell. */
static _Noreturn void fail(const struct cell *cell, int status, const struct buffer *messages)
{
	write_all(STDOUT_FILENO, buffer_text(messages), messages->length);
	unlink(FAILED_INPUT);
	put_file(FAILED_INPUT, cell->script, cell->size);
	dprintf(STDOUT_FILENO, "the cell ended with status %#x; the input is in " FAILED_INPUT "\n", status);
	_exit(EXIT_FAILURE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	AUTO_CLOSE int fd = memfd_create("messages", MFD_CLOEXEC);
	struct cell cell = {data, size, puppet_beside_us(), geteuid(), getegid(), fd};
	int status = status_of_cell(&cell);
	if (status == W_EXITCODE(EXIT_SKIPPED, 0))
		_exit(EXIT_SKIPPED);
	AUTO_BUFFER struct buffer messages = {0};
	REQUIRE(read_file_at(AT_FDCWD, fd_path(fd).text, &messages, MAX_FILE_BYTES) == 0);
	if (status || memmem(buffer_text(&messages), messages.length, OWN_BUG, strlen(OWN_BUG)))
		fail(&cell, status, &messages);
	return 0;
}
