/* Sending, receiving and ignoring signals. */
#include "case.h"

#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

static siginfo_t take_signal(sigset_t set)
{
	siginfo_t info;
	MUST(sigtimedwait(&set, &info, &(struct timespec){.tv_sec = PATIENCE_MS / 1000}));
	return info;
}

/* libc's sigtimedwait reports SI_TKILL as SI_USER. */
static struct signalfd_siginfo read_signal(int fd)
{
	struct signalfd_siginfo info;
	MUST(read(fd, &info, sizeof(info)));
	return info;
}

static siginfo_t handled_info;

static void keep_info(int number, siginfo_t *info, void *context)
{
	(void)number, (void)context;
	handled_info = *info;
}

static void keep_info_of(int number)
{
	MUST(sigaction(number, &(struct sigaction){.sa_sigaction = keep_info, .sa_flags = SA_SIGINFO}, NULL));
}

CASE(signal_to_self_is_handled_before_the_call_returns)
{
	keep_info_of(SIGUSR1);
	SHOW(kill(getpid(), SIGUSR1));
	SHOW(handled_info.si_signo);
	CHECK(handled_info.si_code == SI_USER && handled_info.si_pid == getpid());
	SHOW(tgkill(getpid(), gettid(), SIGUSR1));
	CHECK(handled_info.si_code == SI_TKILL && handled_info.si_pid == getpid());
	handled_info.si_signo = 0;
	SHOW(syscall(SYS_tkill, gettid(), SIGUSR1));
	SHOW(handled_info.si_signo);
}

CASE(signal_names_the_sending_process)
{
	sigset_t set = block_signal(SIGUSR1);
	int fd = TRY(signalfd(-1, &set, 0));
	pid_t child = start_child();
	if (child == 0)
		_exit(kill(getppid(), SIGUSR1));
	struct signalfd_siginfo info = read_signal(fd);
	CHECK(info.ssi_code <= SI_USER && info.ssi_pid == (unsigned)child);
	SHOW_TEXT(wait_for(child));
}

CASE(signal_names_the_sending_user)
{
	keep_info_of(SIGUSR1);
	SHOW(kill(getpid(), SIGUSR1));
	CHECK(handled_info.si_uid == getuid());
}

CASE(signal_errors)
{
	SHOW(kill(getpid(), 1000));
	SHOW(kill(getpid(), -1));
	SHOW(kill(UNUSED_PID, 0));
	SHOW(kill(-UNUSED_PID, 0));
	SHOW(kill(INT_MIN, 0));
	SHOW(tgkill(getpid(), UNUSED_PID, 0));
	SHOW(tgkill(UNUSED_PID, gettid(), 0));
	SHOW(tgkill(0, gettid(), 0));
	SHOW(syscall(SYS_tkill, 0, 0));
	SHOW(sigqueue(UNUSED_PID, 0, (union sigval){0}));
	SHOW(sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL));
	pid_t child = start_idle_child();
	SHOW(syscall(SYS_rt_sigqueueinfo, child, SIGUSR1, &(siginfo_t){.si_code = SI_USER}));
	SHOW(syscall(SYS_rt_sigqueueinfo, child, SIGUSR1, bad_pointer));
	SHOW_TEXT(kill_and_wait(child));
}

CASE(sigqueue_keeps_order_and_values)
{
	sigset_t set = block_signal(SIGRTMIN);
	pid_t child = start_child();
	if (child == 0) {
		for (int value = 1; value <= 3; value++)
			MUST(sigqueue(getppid(), SIGRTMIN, (union sigval){.sival_int = value}));
		finish();
	}
	SHOW_TEXT(wait_for(child));
	for (int i = 0; i < 3; i++) {
		siginfo_t info = take_signal(set);
		SHOW(info.si_int);
		CHECK(info.si_code == SI_QUEUE && info.si_pid == child);
	}
}

static void *take_signal_in_thread(void *set)
{
	SHOW(take_signal(*(sigset_t *)set).si_int);
	return NULL;
}

CASE(signal_reaches_the_chosen_thread)
{
	sigset_t set = block_signal(SIGUSR1);
	pthread_t thread = start_thread(take_signal_in_thread, &set);
	int error = pthread_sigqueue(thread, SIGUSR1, (union sigval){.sival_int = 42});
	pthread_join(thread, NULL);
	SHOW(error);
}

CASE(stop_and_continue)
{
	static const int changes[] = {SIGSTOP, SIGCONT, SIGTERM};
	sigset_t set = block_signal(SIGCHLD);
	pid_t child = start_idle_child();
	for (size_t i = 0; i < COUNT_OF(changes); i++) {
		SHOW(kill(child, changes[i]));
		siginfo_t info = take_signal(set);
		SHOW(info.si_code);
		SHOW(info.si_status);
		CHECK(info.si_pid == child);
		SHOW_TEXT(wait_with(child, WUNTRACED | WCONTINUED));
	}
}

CASE(stopped_process_does_not_run)
{
	struct gate ran = new_gate();
	pid_t child = start_child();
	if (child == 0) {
		raise(SIGSTOP);
		open_gate(ran);
		raise(SIGSTOP);
		finish();
	}
	SHOW_TEXT(wait_with(child, WUNTRACED));
	SHOW(ready_events(ran.fds[0], 20));
	SHOW(kill(child, SIGCONT));
	SHOW_TEXT(wait_with(child, WUNTRACED));
	SHOW(ready_events(ran.fds[0], 0));
	SHOW_TEXT(kill_and_wait(child));
}

CASE(fatal_signals)
{
	static const int fatal[] = {SIGHUP, SIGINT, SIGTRAP, SIGABRT, SIGSYS};
	for (size_t i = 0; i < COUNT_OF(fatal); i++) {
		pid_t child = start_child();
		if (child == 0)
			_exit(raise(fatal[i]));
		SHOW_TEXT(wait_for(child));
	}
	pid_t child = start_child();
	if (child == 0)
		_exit(*(volatile char *)bad_pointer);
	SHOW_TEXT(wait_for(child));
}

static void count_breakpoint(int number, siginfo_t *info, void *context)
{
	(void)info;
	count_signal(number);
	go_past_breakpoint(context);
}

CASE(sigpipe_and_sigtrap_reach_handlers)
{
	struct gate pipe = new_gate();
	handle_signal(SIGPIPE, count_signal, 0);
	MUST(sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = count_breakpoint, .sa_flags = SA_SIGINFO},
		       NULL));
	MUST(close(pipe.fds[0]));
	SHOW(write(pipe.fds[1], "x", 1));
	SHOW(signals_counted);
	hit_breakpoint();
	SHOW(signals_counted);
}

static int epoll_on(int fd)
{
	int epoll = MUST(epoll_create1(0));
	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}));
	return epoll;
}

CASE(handled_signals_interrupt_blocking_calls)
{
	struct epoll_event event;
	int silent = new_gate().fds[0], epoll = epoll_on(silent);
	pid_t child = start_idle_child();
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(2000);
	SHOW_TEXT(read_text(silent));
	SHOW(waitpid(child, NULL, 0));
	handle_signal(SIGALRM, count_signal, SA_RESTART);
	SHOW(epoll_wait(epoll, &event, 1, -1));
	SHOW(poll(NULL, 0, -1));
	SHOW(nanosleep(&(struct timespec){.tv_sec = 10}, NULL));
	SHOW(pause());
	repeat_alarm(0);
	SHOW_TEXT(kill_and_wait(child));
}

CASE(timers_expire)
{
	const struct itimerspec soon = {.it_value.tv_nsec = 1000000};
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1};
	sigset_t set = block_signal(SIGUSR1);
	timer_t timer;
	uint64_t expirations;
	event._sigev_un._tid = gettid();
	SHOW(timer_create(CLOCK_MONOTONIC, &event, &timer));
	SHOW(timer_settime(timer, 0, &soon, NULL));
	CHECK(take_signal(set).si_code == SI_TIMER);
	SHOW(timer_delete(timer));
	int fd = TRY(timerfd_create(CLOCK_MONOTONIC, 0));
	SHOW(timerfd_settime(fd, 0, &soon, NULL));
	SHOW(read(fd, &expirations, sizeof(expirations)));
	SHOW(expirations);
}

CASE(sigio_reaches_the_owner)
{
	sigset_t set = block_signal(SIGIO);
	struct gate pipe = new_gate();
	SHOW(fcntl(pipe.fds[0], F_SETOWN, UNUSED_PID));
	SHOW(fcntl(pipe.fds[0], F_SETOWN, getpid()));
	CHECK(fcntl(pipe.fds[0], F_GETOWN) == getpid());
	SHOW(fcntl(pipe.fds[0], F_SETFL, O_ASYNC));
	open_gate(pipe);
	SHOW(take_signal(set).si_signo);
}
