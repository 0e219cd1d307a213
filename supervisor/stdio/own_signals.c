#include "supervisor/stdio/own_signals.h"
#include "base/broker.h"

static pid_t interrupt_target = -1;

static sigset_t set_of(int signal)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, signal);
	return set;
}

bool take_pending_signal(int signal)
{
	const sigset_t set = set_of(signal);
	return sigtimedwait(&set, NULL, &(struct timespec){0}) == signal;
}

void suffer_signal(pid_t target, int signal)
{
	sigset_t set = set_of(signal), before;
	if (target)
		kill(target, signal);
	else
		broker_ask(&(struct broker_job){.request = {.order = BROKER_SIGNAL_JOB, .flags = signal}});
	sigprocmask(SIG_UNBLOCK, &set, &before);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

void plan_death_by_interrupt(pid_t target)
{
	interrupt_target = target;
}

void die_if_planned(int exit_status)
{
	if (interrupt_target >= 0 && exit_status == 128 + SIGINT)
		suffer_signal(interrupt_target, SIGINT);
}
