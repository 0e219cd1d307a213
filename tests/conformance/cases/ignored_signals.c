#include "ignored_signals.h"

#include <sys/prctl.h>
#include <termios.h>

#define STORM_GAP_MICROSECONDS (300 * SLOWNESS)
#define BYSTANDERS 3

/* Starts a child that sends them without end, and returns once it has begun. */
static pid_t start_storm(void)
{
	static const int signals[] = {SIGUSR1, SIGCHLD, SIGWINCH, SIGURG, SIGCONT};
	const struct gate begun = new_gate();
	const pid_t target = getpid();
	handle_signal(SIGUSR1, SIG_IGN, 0);
	const pid_t child = start_child();
	if (child) {
		await_gate(begun);
		return child;
	}
	MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
	for (size_t i = 0; kill(target, signals[i % COUNT_OF(signals)]) == 0; i++) {
		if (i % 2)
			usleep(STORM_GAP_MICROSECONDS);
		if (i == COUNT_OF(signals))
			open_gate(begun);
	}
	finish();
}

static void *doze(void *unused)
{
	block_signal(SIGALRM);
	for (;;)
		sleep_ms(5);
	return unused;
}

/* They take some of the signals that are meant for the first thread. */
static void start_bystanders(void)
{
	for (int i = 0; i < BYSTANDERS; i++)
		start_thread(doze, NULL);
}

struct connection new_socketpair(void)
{
	int ends[2];
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	return (struct connection){ends[0], ends[1]};
}

struct connection new_terminal(int least, int deciseconds)
{
	struct termios modes;
	const int master = MUST(posix_openpt(O_RDWR | O_NOCTTY));
	MUST(unlockpt(master));
	const int slave = MUST(open(ptsname(master), O_RDWR | O_NOCTTY));
	MUST(tcgetattr(slave, &modes));
	cfmakeraw(&modes);
	modes.c_cc[VMIN] = least;
	modes.c_cc[VTIME] = deciseconds;
	MUST(tcsetattr(slave, TCSANOW, &modes));
	return (struct connection){slave, master};
}

void set_timeout(int fd, int option, int ms)
{
	const struct timeval timeout = {ms / 1000, ms % 1000 * 1000L};
	MUST(setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof(timeout)));
}

static void under_storm(void (*run)(void))
{
	block_signal(SIGUSR2);
	const pid_t storm = start_storm();
	run();
	SHOW_TEXT(kill_and_wait(storm));
}

CASE(ignored_signals_cut_no_transfer_short)
{
	under_storm(run_transfers);
}

CASE(ignored_signals_end_no_wait_early_and_none_lasts_for_ever)
{
	under_storm(run_waits);
}

LONG_CASE(ignored_signals_that_other_threads_take_cut_no_call_short)
{
	block_signal(SIGUSR2);
	start_bystanders();
	under_storm(run_transfers);
	under_storm(run_waits);
}

static void *start_children(void *unused)
{
	for (;;) {
		const pid_t child = MUST(fork());
		if (child == 0)
			_exit(0);
		wait_for(child);
		sleep_ms(1);
	}
	return unused;
}

LONG_CASE(children_of_another_thread_cut_no_call_short)
{
	block_signal(SIGUSR2);
	start_bystanders();
	start_thread(start_children, NULL);
	run_transfers();
	run_waits();
}

static void interrupt_by_handler(void)
{
	static char data[1 << 20];
	struct epoll_event event;
	const struct gate full = new_gate();
	const struct connection silent = new_socketpair();
	set_timeout(silent.client, SO_RCVTIMEO, PATIENCE_MS);
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(10000);
	SHOW(write(full.fds[1], data, sizeof(data)));
	SHOW(write(full.fds[1], data, sizeof(data)));
	handle_signal(SIGALRM, count_signal, SA_RESTART);
	SHOW(read(silent.client, data, 1));
	MUST(write(silent.server, "half", 4));
	SHOW(recv(silent.client, data, 8, MSG_WAITALL));
	SHOW(epoll_wait(MUST(epoll_create1(0)), &event, 1, PATIENCE_MS));
	SHOW(select(0, NULL, NULL, NULL, &(struct timeval){PATIENCE_MS / 1000, 0}));
	SHOW(poll(NULL, 0, PATIENCE_MS));
	SHOW(pause());
	repeat_alarm(0);
}

CASE(handler_still_interrupts_a_call_that_ignored_signals_did_not)
{
	under_storm(interrupt_by_handler);
}

CASE(exit_of_a_child_is_a_signal_that_cuts_no_write_short)
{
	static char data[1 << 20];
	const struct gate pipe = new_gate(), gone = new_gate();
	const pid_t brief = start_child();
	if (brief == 0)
		_exit(ready_events(pipe.fds[0], PATIENCE_MS) != POLLIN);
	MUST(close(gone.fds[1]));
	const pid_t reader = start_child();
	if (reader == 0) {
		MUST(close(pipe.fds[1]));
		await_gate(gone);
		sleep_ms(10);
		while (read(pipe.fds[0], data, sizeof(data)) > 0)
			;
		finish();
	}
	SHOW(write(pipe.fds[1], data, sizeof(data)));
	MUST(close(pipe.fds[1]));
	SHOW_TEXT(wait_for(brief));
	SHOW_TEXT(wait_for(reader));
}
