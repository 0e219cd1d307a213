#include "emulation/limits/stall.h"

#include <signal.h>
#include <time.h>

#include "emulation/limits/meters.h"
#include "emulation/process/jobs.h"

/* A pause can cut a long write short, as SIGSTOP does, so a step that is quick goes without. */
#define FIRST_TICK_NS 50000000
#define TICK_NS 10000000

/* A handler has no other way to its data. */
static struct {
	struct sandbox *sandbox; /* the outermost */
	timer_t timer;
	unsigned depth;
	volatile sig_atomic_t has_ticked, has_killed;
} guard;

static void hold_tasks(void)
{
	FOR_EACH_IN_TREE(member, guard.sandbox)
		FOR_EACH_TASK(task, member)
			if (!task->is_held && !task->parked && !THE_HOOK(is_in_traced_call, task))
				task->is_held = THE_HOOK(interrupt, task);
}

/* With no allocation and no stdio. */
static uint64_t private_bytes_of(pid_t tid)
{
	char path[] = "/proc/0000000000/statm", text[128] = "";
	char *start = strchr(path + strlen("/proc/"), '/');
	for (; tid; tid /= 10)
		*--start = (char)('0' + tid % 10);
	start -= strlen("/proc/");
	memcpy(start, "/proc/", strlen("/proc/")); // NOLINT(bugprone-not-null-terminated-result)
	AUTO_CLOSE int fd = open(start, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		return 0;
	char *rest = strchrnul(text, ' ');
	const uint64_t resident = strtoull(rest, &rest, 10), of_files = strtoull(rest, NULL, 10);
	return (resident - MIN(of_files, resident)) * page_bytes();
}

/* A first thread that has exited shows no memory. */
static uint64_t private_bytes(const struct process *process)
{
	uint64_t bytes = 0;
	for (const struct task *task = process->threads; task && !bytes; task = task->next_thread)
		bytes = private_bytes_of(task->tid);
	return bytes;
}

/* Only death ends a call that is filling memory, such as mmap with MAP_POPULATE. */
static void kill_if_still_growing(void)
{
	const uint64_t limit = limits_of(guard.sandbox)->values[LIMIT_MEMORY];
	if (!limit)
		return;
	const struct process *worst = NULL;
	uint64_t total = 0, most = 0;
	FOR_EACH_IN_TREE(member, guard.sandbox)
		FOR_EACH_PROCESS(process, member) {
			struct address_space *space = limited_process(process)->address_space;
			if (!space || space->is_killed_in_stall || process->pid == guard.sandbox->init_pid)
				continue;
			const uint64_t bytes = private_bytes(process);
			space->bytes_before_stall = guard.has_ticked ? space->bytes_before_stall : bytes;
			const uint64_t growth = excess_of(bytes, space->bytes_before_stall);
			worst = growth > most ? process : worst;
			most = MAX(most, growth);
			total += growth;
		}
	guard.has_ticked = true;
	if (!worst || total <= limit)
		return;
	guard.has_killed = limited_process(worst)->address_space->is_killed_in_stall = true;
	FOR_EACH_PROCESS(process, worst->sandbox)
		if (limited_process(process)->address_space == limited_process(worst)->address_space)
			kill(process->pid, SIGKILL);
}

/* Each tick is set at the end of the last, so that the step goes on however many tasks there are. */
static int tick_after(long ns)
{
	return or_errno(timer_settime(guard.timer, 0, &(struct itimerspec){.it_value = {0, ns}}, NULL));
}

static void on_tick(int signal UNUSED)
{
	const int saved_errno = errno;
	hold_tasks();
	kill_if_still_growing();
	tick_after(TICK_NS);
	errno = saved_errno;
}

int stall_guard_begin(struct sandbox *sandbox)
{
	if (guard.depth) {
		guard.depth++;
		return 0;
	}
	guard.sandbox = sandbox_outermost(sandbox);
	guard.has_ticked = guard.has_killed = false;
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
	if (sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL) ||
	    timer_create(CLOCK_MONOTONIC, &event, &guard.timer))
		return or_errno(-1);
	int err = tick_after(FIRST_TICK_NS);
	if (err)
		timer_delete(guard.timer);
	guard.depth = !err;
	return err;
}

void stall_guard_end(void)
{
	if (--guard.depth)
		return;
	(void)signal(SIGRTMIN, SIG_IGN);
	timer_delete(guard.timer);
	if (guard.has_killed && !jobs_of(guard.sandbox))
		limit_end_sandbox(guard.sandbox, LIMIT_MEMORY);
	if (!guard.has_killed || !jobs_of(guard.sandbox))
		return;
	FOR_EACH_IN_TREE(member, guard.sandbox)
		FOR_EACH_PROCESS(process, member) {
			struct job *job = job_answering_for(process, guard.sandbox);
			if (job && limited_process(process)->address_space->is_killed_in_stall)
				limit_end_job(job, LIMIT_MEMORY);
		}
}
