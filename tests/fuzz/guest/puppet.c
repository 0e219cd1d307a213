/* Makes the calls of one script. */
#include "tests/fuzz/guest/puppet.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define MAX_STEPS 512
#define STEPS_OF_CHILD 8
#define MAX_CHILDREN 8
#define PATIENCE_US 1000
#define SCENES_FOR_A_SYNC 32
#define ANY_NUMBER 0xfe00

static int child_count;

static void play(struct script *script, int steps, bool may_spawn);

/* So that a call that blocks ends with EINTR. An interval could be shorter than a signal takes to deliver. */
static void limit_patience(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, PATIENCE_US}}, NULL);
}

static void on_signal(int signal)
{
	if (signal == SIGALRM)
		limit_patience();
}

static void *play_thread(void *script)
{
	play(script, STEPS_OF_CHILD, false);
	return NULL;
}

/* The child goes on from the same place in the script, and so races with its parent. */
static void spawn(struct script *script, long flags)
{
	static struct script copies[MAX_CHILDREN];
	if (child_count == MAX_CHILDREN)
		return;
	struct script *copy = &copies[child_count++];
	*copy = *script;
	pthread_t thread;
	if (flags & CLONE_VM) {
		pthread_create(&thread, NULL, play_thread, copy);
		return;
	}
	script->child = syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
	if (script->child == 0) {
		limit_patience();
		play_thread(copy);
		_exit(0);
	}
}

static void step(struct script *script, bool may_spawn)
{
	unsigned choice = take_byte(script);
	choice |= take_byte(script) << 8;
	struct signature call = signatures[choice % signature_count];
	if (choice >= ANY_NUMBER)
		call = (struct signature){(int)(choice % CALL_LIMIT), "??????"};
	long args[6] = {0};
	take_arguments(script, call.arguments, args);
	if (call.number == SYS_clone || call.number == SYS_fork || call.number == SYS_vfork) {
		if (may_spawn)
			spawn(script, args[0]);
		return;
	}
	/* For these the supervisor forks, which under ASan costs as much as a whole scene. */
	if ((call.number == SYS_sync || call.number == SYS_syncfs) && script->scene % SCENES_FOR_A_SYNC)
		return;
	/* The next program has no handler. */
	if (call.number == SYS_execve || call.number == SYS_execveat)
		setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	long result = syscall(call.number, args[0], args[1], args[2], args[3], args[4], args[5]);
	if (result > 0 && result < 64)
		script->last_result = result;
	if (result >= 0 &&
	    (call.number == SYS_shmget || call.number == SYS_semget || call.number == SYS_msgget))
		script->ipc_id = result;
	if (call.number == SYS_execve || call.number == SYS_execveat)
		limit_patience();
}

static void play(struct script *script, int steps, bool may_spawn)
{
	while (steps-- && script->next < script->end)
		step(script, may_spawn);
}

void puppet_prepare(void)
{
	arguments_prepare();
	static const int caught[] = {SIGALRM, SIGPIPE, SIGUSR1, SIGCHLD, SIGIO, SIGHUP, SIGXFSZ};
	for (size_t i = 0; i < COUNT(caught); i++)
		sigaction(caught[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
}

bool puppet_play(const struct order *order)
{
	limit_patience();
	play(&(struct script){order->script, order->script + order->size,
			      .scene = order->number / SCRIPTS_A_SCENE},
	     MAX_STEPS, true);
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	return !child_count;
}
