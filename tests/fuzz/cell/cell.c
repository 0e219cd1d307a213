#include "tests/fuzz/cell/cell.h"

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/broker.h"
#include "emulation/limits/limits.h"
#include "supervisor/run.h"
#include "tests/fuzz/cell/root.h"
#include "tests/fuzz/guest/puppet.h"

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS | CLONE_NEWUTS)
#define CELL_STACK_BYTES (2 << 20)
#define HANG_MS 120000
#define MAX_FILE_BYTES (64 << 20)
#define OWN_BUG "trapbox: bug:"

struct cell {
	unsigned variant, scene_count;
	const struct buffer *puppet;
	uid_t uid;
	gid_t gid;
	int orders[2], answers[2], messages; /* its stdin, stdout and stderr */
	uint16_t played;
	int status;
	bool is_refused; /* no status can say so: libFuzzer ends a crash with that of EXIT_SKIPPED */
};

static const char *const variants[] = {
	"--user=0", "--io=proxied", "--keep=kept", "--audit=/audit", "--no-fast-path",
};
/* These slow every call, so each is for one value of the remaining bits. */
static const char *const slow_variants[] = {"--stats", "--trap=ptrace"};
static const char *const fixed_options[] = {
	"run",       "--no-workspace", "--rootfs=/image", "--ro=/ro",   "--rw=/rw",      "--cow=/cow",
	"--ro=/bin", "--pids=16",      "--memory=256M",   "--disk=16M", "--timeout=15s", "--max-output=16M",
};

static void give_up_rights(void)
{
	cap_t none = cap_init();
	REQUIRE(cap_set_proc(none) == 0);
	cap_free(none);
	REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MAX_FILE_BYTES, MAX_FILE_BYTES}) == 0);
	REQUIRE(setpgid(0, 0) == 0);
}

static int run_puppet(unsigned variant)
{
	AUTO_STRINGS struct strings words = {0};
	for (size_t i = 0; i < ARRAY_SIZE(fixed_options); i++)
		strings_add(&words, fixed_options[i]);
	for (size_t i = 0; i < ARRAY_SIZE(variants); i++)
		if (variant >> i & 1)
			strings_add(&words, variants[i]);
	const unsigned rest = variant >> ARRAY_SIZE(variants);
	if (rest && rest <= ARRAY_SIZE(slow_variants))
		strings_add(&words, slow_variants[rest - 1]);
	strings_add(&words, "/bin/puppet");
	char **own_environment = environ;
	environ = (char *[]){"TRAPBOX_STATE=/state", "HOME=/home", NULL};
	int status = command_run((int)words.count, words.items);
	broker_stop();
	environ = own_environment;
	return status;
}

static void run_cell(struct cell *cell)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(cell->orders[0], STDIN_FILENO);
	dup2(cell->answers[1], STDOUT_FILENO);
	dup2(cell->messages, STDERR_FILENO);
	closefrom(STDERR_FILENO + 1);
	requirements_fd = STDERR_FILENO;
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	cell->is_refused = !root_enter(cell->uid, cell->gid);
	if (cell->is_refused)
		return;
	root_furnish(cell->puppet, cell->scene_count);
	give_up_rights();

	AUTO_BUFFER struct buffer before = root_fingerprint(cell->scene_count);
	AUTO_CLOSE int started = open(START_MARK, O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
	int status = run_puppet(cell->variant);
	/* Else a sandbox that cannot start would pass for a sound one. */
	struct stat st;
	REQUIRE(fstat(started, &st) == 0 && (st.st_nlink == 0 || status == EXIT_TIMEOUT));
	AUTO_BUFFER struct buffer after = root_fingerprint(cell->scene_count);
	REQUIRE(streq(before.data, after.data));
}

/* To return would be to end one thread, which the supervisor's own filter does not allow. */
static int start_cell(void *cell)
{
	run_cell(cell);
	_exit(0);
}

/* The cell uses this thread's variables and part of its stack, so meanwhile it makes only bare calls. */
static void keep_cell(struct cell *cell)
{
	_Alignas(16) char stack[CELL_STACK_BYTES];
	struct pollfd ended = {.events = POLLIN};
	pid_t pid = clone(start_cell, stack + sizeof(stack), CLONE_VM | CLONE_PIDFD | NAMESPACES, cell,
			  &ended.fd);
	if (pid < 0) {
		perror("cannot make namespaces");
		_exit(EXIT_SKIPPED);
	}
	syscall(SYS_close, cell->answers[1]);
	if (syscall(SYS_ppoll, &ended, 1, &(struct timespec){HANG_MS / 1000, 0}, NULL, 0) != 1)
		kill(pid, SIGKILL);
	waitpid(pid, &cell->status, __WALL);
	close(ended.fd);
}

/* One thread keeps every cell, or what the supervisor has in the thread's variables would be leaks. */
static struct {
	struct cell *cell;
	sem_t opened, ended;
} keeper;

static void *run_keeper(void *unused UNUSED)
{
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	for (;;) {
		TEMP_FAILURE_RETRY(sem_wait(&keeper.opened));
		keep_cell(keeper.cell);
		sem_post(&keeper.ended);
	}
	return NULL;
}

static void start_keeper(void)
{
	/* A thread's own heap would grow by mprotect, which the supervisor's filter refuses. */
	mallopt(M_ARENA_MAX, 1);
	sem_init(&keeper.opened, 0, 0);
	sem_init(&keeper.ended, 0, 0);
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 2 * CELL_STACK_BYTES);
	REQUIRE(pthread_create(&thread, &attributes, run_keeper, NULL) == 0);
	pthread_attr_destroy(&attributes);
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

static bool await_director(const struct cell *cell)
{
	char ready;
	return TEMP_FAILURE_RETRY(read(cell->answers[0], &ready, 1)) == 1;
}

struct cell *cell_open(unsigned variant, unsigned script_count)
{
	struct cell *cell = NEW(struct cell);
	*cell = (struct cell){
		variant,   howmany(script_count, SCRIPTS_A_SCENE),           puppet_beside_us(), geteuid(),
		getegid(), .messages = memfd_create("messages", MFD_CLOEXEC)};
	REQUIRE(cell->messages >= 0 && pipe(cell->orders) == 0 && pipe(cell->answers) == 0);
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_keeper);
	keeper.cell = cell;
	sem_post(&keeper.opened);
	await_director(cell);
	return cell;
}

/* We hold the pipe's other end too, so a sandbox that has ended causes no SIGPIPE. */
bool cell_play(struct cell *cell, const void *script, size_t size)
{
	struct order order = {.number = cell->played++, .size = MIN(size, sizeof(order.script))};
	memcpy(order.script, script, order.size);
	REQUIRE(write_all(cell->orders[1], &order, sizeof(order)) == 0);
	return await_director(cell);
}

bool cell_close(struct cell *cell)
{
	AUTO_FREE struct cell *owned = cell;
	close(cell->orders[1]);
	TEMP_FAILURE_RETRY(sem_wait(&keeper.ended));
	if (cell->is_refused)
		_exit(EXIT_SKIPPED);
	AUTO_BUFFER struct buffer messages = {0};
	REQUIRE(read_file_at(AT_FDCWD, fd_path(cell->messages).text, &messages, MAX_FILE_BYTES) == 0);
	close(cell->orders[0]);
	close(cell->answers[0]);
	close(cell->messages);
	if (!cell->status && !memmem(buffer_text(&messages), messages.length, OWN_BUG, strlen(OWN_BUG)))
		return true;
	write_all(STDOUT_FILENO, buffer_text(&messages), messages.length);
	dprintf(STDOUT_FILENO, "the cell ended with status %#x\n", cell->status);
	return false;
}
