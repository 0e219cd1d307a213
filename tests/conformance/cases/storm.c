/* File calls under a 5 kHz timer without SA_RESTART. Linux never interrupts them, nor runs one twice. */
#include "case.h"

#define TIMER_PERIOD_MICROSECONDS 200

static struct {
	int interrupted, done_twice, other_errors;
} tally;

/* A call that ran twice fails on what its first run did, with the errno that is given. */
static void count_result(int result, int errno_if_done_twice)
{
	if (result >= 0)
		return;
	if (errno == EINTR)
		tally.interrupted++;
	else if (errno == errno_if_done_twice)
		tally.done_twice++;
	else
		tally.other_errors++;
}

static void stat_round(void)
{
	struct stat st;
	count_result(stat(".", &st), 0);
}

static void mkdir_round(void)
{
	count_result(mkdir("d", 0755), EEXIST);
	count_result(rmdir("d"), ENOENT);
}

static void create_round(void)
{
	int fd = open("f", O_WRONLY | O_CREAT | O_EXCL, 0600);
	count_result(fd, EEXIST);
	count_result(close(fd), 0);
	count_result(rename("f", "g"), ENOENT);
	count_result(unlink("g"), ENOENT);
}

static void list_round(void)
{
	int entries = 0;
	DIR *dir = opendir(".");
	while (dir && readdir(dir))
		entries++;
	count_result(dir && entries == 2 ? closedir(dir) : -1, 0);
}

static void run_under_timer(const char *name, void (*round)(void), int rounds)
{
	heading(name);
	signals_counted = 0;
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(TIMER_PERIOD_MICROSECONDS);
	for (int i = 0; i < rounds; i++)
		round();
	repeat_alarm(0);
	CHECK(signals_counted > 0);
	CHECK(SHOW(tally.interrupted) == 0);
	CHECK(SHOW(tally.done_twice) == 0);
	CHECK(SHOW(tally.other_errors) == 0);
}

LONG_CASE(storm_of_signals_over_100000_stats_and_mkdirs)
{
	run_under_timer("stat", stat_round, 100000);
	run_under_timer("mkdir and rmdir", mkdir_round, 100000);
	SHOW_TEXT(listing("."));
}

FILE_CASE(storm_of_signals_in_brief)
{
	run_under_timer("stat", stat_round, 5000);
	run_under_timer("mkdir and rmdir", mkdir_round, 500);
	run_under_timer("list", list_round, 1000);
	run_under_timer("create, rename and unlink", create_round, 500);
	SHOW_TEXT(listing("."));
	/* An open that was handed over twice would leave a descriptor behind. */
	SHOW_TEXT(listing("/proc/self/fd"));
}

static _Atomic bool has_had_enough;

/* As Go does to a thread that it wants to stop. */
static void *signal_again_and_again(void *thread)
{
	for (int sent = 1; !has_had_enough; sent++) {
		pthread_kill(*(pthread_t *)thread, SIGUSR1);
		while (signals_counted < sent)
			sched_yield();
	}
	return NULL;
}

CASE(storm_of_signals_from_another_thread)
{
	int ends[2];
	pthread_t self = pthread_self();
	handle_signal(SIGUSR1, count_signal, 0);
	MUST(pipe(ends));
	const pthread_t sender = start_thread(signal_again_and_again, &self);
	for (int i = 0; i < 100 || !signals_counted; i++) {
		mkdir_round();
		create_round();
	}
	TRY(read(ends[0], &(char){0}, 1));
	has_had_enough = true;
	pthread_join(sender, NULL);
	CHECK(SHOW(tally.interrupted + tally.done_twice + tally.other_errors) == 0);
}
