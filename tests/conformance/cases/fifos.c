/* Named pipes, whose open blocks until the other end is open too. */
#include "case.h"

static struct gate alarm_rang;

static void announce_alarm(int number)
{
	count_signal(number);
	open_gate(alarm_rang);
}

FILE_CASE(fifo_without_blocking)
{
	MUST(mkfifo("p", 0666));
	TRY(open("p", O_WRONLY | O_NONBLOCK));
	int reader = TRY(open("p", O_RDONLY | O_NONBLOCK));
	SHOW_TEXT(read_text(reader));
	SHOW(ready_events(reader, 0));
	int writer = TRY(open("p", O_WRONLY | O_TRUNC));
	SHOW(fcntl(writer, F_GETFL) & (O_ACCMODE | O_NONBLOCK));
	SHOW_TEXT(read_text(reader));
	SHOW(write(writer, "text", 4));
	SHOW_TEXT(read_text(reader));
	SHOW_TEXT(describe_fd(reader));
	CHECK(same_inode(stat_of_fd(reader), stat_of("p")));
	MUST(close(writer));
	SHOW(ready_events(reader, PATIENCE_MS));
	MUST(close(reader));
	TRY(open("p", O_WRONLY | O_NONBLOCK));
	TRY(open("p", O_RDONLY | O_DIRECTORY));
	TRY(open("p", O_PATH));
	MUST(chmod("p", 0200));
	TRY(open("p", O_RDONLY | O_NONBLOCK));
}

FILE_CASE(fifo_follows_its_inode)
{
	MUST(mkfifo("p", 0666));
	int fd = TRY(open("p", O_RDWR | O_NONBLOCK));
	MUST(rename("p", "moved"));
	MUST(link("moved", "linked"));
	MUST(mkfifo("p", 0666));
	TRY(open("p", O_WRONLY | O_NONBLOCK));
	SHOW(write(open("linked", O_WRONLY | O_NONBLOCK), "text", 4));
	SHOW_TEXT(read_text(fd));

	int only = MUST(open("p", O_RDWR));
	MUST(write(only, "lost with the last descriptor", 29));
	MUST(close(only));
	SHOW_TEXT(read_text(open("p", O_RDWR | O_NONBLOCK)));
}

static void pass_text_through_fifo(int writer_delay_ms, int reader_delay_ms)
{
	MUST(mkfifo("p", 0666));
	pid_t writer = start_child();
	if (writer == 0) {
		sleep_ms(writer_delay_ms);
		MUST(write(MUST(open("p", O_WRONLY)), "text", 4));
		finish();
	}
	sleep_ms(reader_delay_ms);
	int reader = TRY(open("p", O_RDONLY));
	SHOW(fcntl(reader, F_GETFL) & (O_ACCMODE | O_NONBLOCK));
	SHOW_TEXT(read_text(reader));
	SHOW_TEXT(read_text(reader));
	SHOW_TEXT(wait_for(writer));
}

FILE_CASE(fifo_reader_waits_for_a_writer)
{
	pass_text_through_fifo(20, 0);
}

FILE_CASE(fifo_writer_waits_for_a_reader)
{
	pass_text_through_fifo(0, 20);
}

CASE(fifo_reader_wakes_for_a_writer_that_leaves_at_once)
{
	MUST(mkfifo("p", 0666));
	pid_t writer = start_child();
	if (writer == 0) {
		/* This succeeds only once the blocked open counts as a reader. */
		while (open("p", O_WRONLY | O_NONBLOCK) < 0 && errno == ENXIO)
			sleep_ms(1);
		finish();
	}
	SHOW_TEXT(file_text("p"));
	SHOW_TEXT(wait_for(writer));
}

FILE_CASE(fifo_open_is_interrupted)
{
	MUST(mkfifo("p", 0666));
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(5000);
	TRY(open("p", O_RDONLY));
	TRY(open("p", O_WRONLY));
	repeat_alarm(0);
	CHECK(signals_counted >= 2);
	TRY(open("p", O_WRONLY | O_NONBLOCK));
}

FILE_CASE(fifo_open_is_restarted)
{
	MUST(mkfifo("p", 0666));
	alarm_rang = new_gate();
	pid_t writer = start_child();
	if (writer == 0) {
		for (int i = 0; i < 3; i++)
			await_gate(alarm_rang);
		MUST(write(MUST(open("p", O_WRONLY)), "text", 4));
		finish();
	}
	handle_signal(SIGALRM, announce_alarm, SA_RESTART);
	repeat_alarm(5000);
	int reader = TRY(open("p", O_RDONLY));
	repeat_alarm(0);
	CHECK(signals_counted >= 3);
	SHOW_TEXT(read_text(reader));
	SHOW_TEXT(wait_for(writer));
}

CASE(fifo_open_ends_with_its_process)
{
	static const int fatal[] = {SIGTERM, SIGKILL};
	MUST(mkfifo("p", 0666));
	for (size_t i = 0; i < COUNT_OF(fatal); i++) {
		pid_t reader = start_child();
		if (reader == 0)
			_exit(open("p", O_RDONLY));
		sleep_ms(10);
		SHOW(kill(reader, fatal[i]));
		SHOW_TEXT(wait_for(reader));
		TRY(open("p", O_WRONLY | O_NONBLOCK));
	}
}
