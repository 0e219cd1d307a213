#include "supervisor/launch/outer_filter.h"

#include <linux/filter.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "emulation/core/table.h"
#include "emulation/proxied/table.h"
#include "supervisor/trap/tracee.h"

/* Should a call be run after all, this is no address, descriptor, process, size or usable set of flags. */
#define NONSENSE 0xdead00007fff0000ULL
/* Ranks below an errno and above a notification. The kernel knows no such action, and kills for it. */
#define ACTION_BELOW_ERRNO (SECCOMP_RET_ERRNO + 0x10000)
#define EXIT_NOT_READY 1
/* The outer listener need not answer. */
#define PATIENCE_SECONDS 10

struct attempt {
	int number;
	uint64_t args[6];
};

struct attempts {
	struct attempt items[SYSCALL_LIMIT + 8];
	size_t count;
	volatile size_t arrived; /* in memory that the child shares, which sees from it whether to go on */
};

static void add(struct attempts *attempts, int number, int index, uint64_t value)
{
	struct attempt attempt = {number, {NONSENSE, NONSENSE, NONSENSE, NONSENSE, NONSENSE, NONSENSE}};
	attempt.args[index] = value;
	if (number < SYSCALL_LIMIT)
		attempts->items[attempts->count++] = attempt;
}

static bool traps(const struct syscall_entry *entry)
{
	return entry->treatment == TREAT_TRAP || entry->treatment == TREAT_TRACE;
}

/* Those of proxied I/O too, which a child sandbox may ask for. */
static void list_attempts(struct attempts *attempts)
{
	/* The child leaves by exit_group, and no runtime takes over either exit. */
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		if (traps(syscall_entry_with(proxied_calls, number)) && number != SYS_exit_group &&
		    number != SYS_exit)
			add(attempts, number, 0, NONSENSE);
	/* What container runtimes are known to pick out by an argument. */
	add(attempts, SYS_mknod, 1, S_IFCHR);
	add(attempts, SYS_mknod, 1, S_IFBLK);
	add(attempts, SYS_mknodat, 2, S_IFCHR);
	add(attempts, SYS_mknodat, 2, S_IFBLK);
	add(attempts, SYS_ioctl, 1, SIOCSIFFLAGS);
}

static _Noreturn void leave(int status)
{
	for (;;)
		syscall(SYS_exit_group, status);
}

static void give_every_call(uint32_t action)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, action),
	};
	struct sock_fprog program = {ARRAY_SIZE(filter), filter};
	struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
	timer_t timer;
	if (timer_create(CLOCK_MONOTONIC, &death, &timer) ||
	    timer_settime(timer, 0, &(struct itimerspec){.it_value = {PATIENCE_SECONDS, 0}}, NULL) ||
	    prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program))
		leave(EXIT_NOT_READY);
}

static void make(const struct attempt *attempt)
{
	const uint64_t *args = attempt->args;
	syscall(attempt->number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

static _Noreturn void make_while_they_arrive(const struct attempts *attempts)
{
	if (untracked_offer_self() || raise(SIGSTOP))
		leave(EXIT_NOT_READY);
	give_every_call(SECCOMP_RET_TRACE);
	for (size_t next = attempts->arrived; next < attempts->count && next == attempts->arrived; next++)
		make(&attempts->items[next]);
	leave(0);
}

static void note_arrival(struct attempts *attempts, pid_t child)
{
	registers values;
	if (!untracked_registers_get(child, &values))
		return;
	attempts->arrived += call_number_in(&values) == attempts->items[attempts->arrived].number;
	untracked_skip_call(child);
}

static int wait_for(pid_t child, int *status)
{
	return TEMP_FAILURE_RETRY(waitpid(child, status, 0)) < 0 ? or_errno(-1) : 0;
}

/* Goes on to the first call that does not arrive. Gives 1 if the outer filter sent SIGSYS for it. */
static int count_arrivals(struct attempts *attempts)
{
	pid_t child = or_errno(fork());
	if (child == 0)
		make_while_they_arrive(attempts);
	int status = 0, signal = 0, err = MIN(child, 0);
	while (!err && !(err = wait_for(child, &status)) && WIFSTOPPED(status)) {
		signal = WSTOPSIG(status);
		if (state_at_stop(status >> 8) == TRACEE_AT_FILTER)
			note_arrival(attempts, child);
		else if (signal == SIGSTOP)
			untracked_take_offer(child);
		if (signal == SIGSYS || signal == SIGSEGV)
			kill(child, SIGKILL);
		else
			untracked_run(child, UNTIL_EVENT);
	}
	if (err || (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_READY))
		return err ?: -EPERM;
	return signal == SIGSYS || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS);
}

/* A call that the outer filter fails is never run, and so need not reach us. */
static bool gets_an_errno(const struct attempt *attempt)
{
	pid_t child = fork();
	if (child == 0) {
		give_every_call(ACTION_BELOW_ERRNO);
		make(attempt);
		leave(0);
	}
	int status;
	return child > 0 && wait_for(child, &status) == 0 && status == 0;
}

static int try_all(struct attempts *attempts, const char **taken_call)
{
	for (; attempts->arrived < attempts->count; attempts->arrived++) {
		int was_killed = count_arrivals(attempts);
		if (was_killed < 0 || attempts->arrived == attempts->count)
			return MIN(was_killed, 0);
		const struct attempt *missed = &attempts->items[attempts->arrived];
		if (!was_killed && !gets_an_errno(missed)) {
			*taken_call = syscall_entry(missed->number)->name;
			return -EBUSY;
		}
	}
	return 0;
}

int outer_filter_check(const char **taken_call)
{
	if (prctl(PR_GET_SECCOMP) == SECCOMP_MODE_DISABLED)
		return 0;
	struct attempts *attempts =
		mmap(NULL, sizeof(*attempts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (attempts == MAP_FAILED)
		return or_errno(-1);
	list_attempts(attempts);
	/* A caller that ignores SIGCHLD would leave us no status to read. */
	sighandler_t before = signal(SIGCHLD, SIG_DFL);
	int err = try_all(attempts, taken_call);
	(void)signal(SIGCHLD, before);
	munmap(attempts, sizeof(*attempts));
	return err;
}
