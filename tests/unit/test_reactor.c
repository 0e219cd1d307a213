/* The reactor behaves the same on io_uring and on epoll. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/features.h"
#include "base/files.h"
#include "base/reactor_backend.h"

#define GIVE_UP_MS 10000
#define MANY 300 /* more than a ring holds */

struct recorded {
	struct io_op op;
	int calls, result;
	char data[8];
};

struct fixture {
	struct reactor reactor;
	int ends[2]; /* a blocking socket pair */
};

static void record(struct io_op *op, int result)
{
	struct recorded *recorded = CONTAINER_OF(op, struct recorded, op);
	recorded->calls++;
	recorded->result = result;
}

static void begin(struct fixture *f, struct recorded *recorded, enum io_kind kind, int fd)
{
	recorded->calls = 0;
	recorded->op =
		(struct io_op){kind, fd, recorded->data, sizeof(recorded->data), POLLIN, .done = record};
	reactor_start(&f->reactor, &recorded->op);
}

static void turn(struct fixture *f, int longest_ms)
{
	int timeout = reactor_timeout(&f->reactor);
	struct pollfd ready = {.fd = f->reactor.fd, .events = POLLIN};
	poll(&ready, 1, timeout < 0 ? longest_ms : MIN(timeout, longest_ms));
	reactor_dispatch(&f->reactor, ready.revents);
}

static void turn_until(struct fixture *f, const int *count, int wanted)
{
	for (uint64_t start = monotonic_ms(); *count < wanted; turn(f, 100))
		assert_true(monotonic_ms() - start < GIVE_UP_MS);
}

static int result_of(struct fixture *f, struct recorded *recorded)
{
	turn_until(f, &recorded->calls, 1);
	assert_int_equal(recorded->calls, 1);
	return recorded->result;
}

static void assert_waits(struct fixture *f, const struct recorded *recorded)
{
	turn(f, 5);
	turn(f, 5);
	assert_int_equal(recorded->calls, 0);
}

static void a_poll_of_a_terminal_outlasts_a_change_of_modes(void **state)
{
	struct fixture *f = *state;
	int ends[2];
	assert_int_equal(openpty(&ends[0], &ends[1], NULL, NULL, NULL), 0);
	AUTO_CLOSE int master = ends[0], slave = ends[1];
	struct recorded wait;
	begin(f, &wait, IO_POLL, slave);
	struct termios modes;
	assert_int_equal(tcgetattr(slave, &modes), 0);
	cfmakeraw(&modes);
	assert_int_equal(tcsetattr(slave, TCSANOW, &modes), 0);
	assert_waits(f, &wait);
	assert_int_equal(write(master, "x", 1), 1);
	assert_int_equal(result_of(f, &wait) & (POLLIN | POLLERR), POLLIN);
}

static void fill(int socket)
{
	static const char block[4096];
	while (send(socket, block, sizeof(block), MSG_DONTWAIT) > 0)
		continue;
}

static void empty(int socket)
{
	char block[4096];
	while (recv(socket, block, sizeof(block), MSG_DONTWAIT) > 0)
		continue;
}

static void the_wanted_back_end_is_used(void **state)
{
	struct fixture *f = *state;
	struct recorded writer = {0};
	begin(f, &writer, IO_WRITE, f->ends[0]);
	assert_int_equal(writer.calls, 0);
	assert_int_equal(result_of(f, &writer), sizeof(writer.data));
	assert_ptr_equal(f->reactor.backend,
			 feature_allowed(FEATURE_IO_URING) ? &uring_backend : &epoll_backend);
}

static void a_read_waits_for_data_and_then_for_the_end(void **state)
{
	struct fixture *f = *state;
	int pipe_ends[2];
	assert_int_equal(pipe2(pipe_ends, O_NONBLOCK), 0);
	int *pairs[] = {f->ends, pipe_ends};
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		struct recorded reader = {0};
		begin(f, &reader, IO_READ, pairs[i][0]);
		assert_waits(f, &reader);
		assert_int_equal(write(pairs[i][1], "abc", 3), 3);
		assert_int_equal(result_of(f, &reader), 3);
		assert_string_equal(reader.data, "abc");
		begin(f, &reader, IO_READ, pairs[i][0]);
		assert_waits(f, &reader);
		close_fd(&pairs[i][1]);
		assert_int_equal(result_of(f, &reader), 0);
	}
	close(pipe_ends[0]);
}

static void a_poll_for_room_sleeps_though_the_peer_has_finished_writing(void **state)
{
	struct fixture *f = *state;
	struct recorded wait = {.op = {IO_POLL, f->ends[0], .events = POLLOUT, .done = record}};
	fill(f->ends[0]);
	assert_int_equal(shutdown(f->ends[1], SHUT_WR), 0);
	reactor_start(&f->reactor, &wait.op);
	assert_waits(f, &wait);
	assert_int_equal(poll(&(struct pollfd){f->reactor.fd, POLLIN, 0}, 1, 0), 0);
	char block[4096];
	while (recv(f->ends[1], block, sizeof(block), MSG_DONTWAIT) > 0)
		continue;
	assert_int_equal(result_of(f, &wait), POLLOUT);
}

static void a_poll_for_room_outlasts_a_read_that_makes_none(void **state)
{
	struct fixture *f = *state;
	int ends[2];
	assert_int_equal(pipe(ends), 0);
	AUTO_CLOSE int reader = ends[0], writer = ends[1];
	assert_true(fcntl(writer, F_SETPIPE_SZ, 1) > 0);
	assert_int_equal(write(writer, "ab", 2), 2);
	struct recorded wait = {.op = {IO_POLL, writer, .events = POLLOUT, .done = record}};
	reactor_start(&f->reactor, &wait.op);
	assert_int_equal(read(reader, wait.data, 1), 1);
	assert_waits(f, &wait);
	assert_int_equal(read(reader, wait.data, 1), 1);
	assert_int_equal(result_of(f, &wait), POLLOUT);
}

static void a_read_and_a_write_wait_apart_on_one_socket(void **state)
{
	struct fixture *f = *state;
	struct recorded reader = {0}, writer = {0};
	fill(f->ends[0]);
	begin(f, &writer, IO_WRITE, f->ends[0]);
	begin(f, &reader, IO_READ, f->ends[0]);
	assert_int_equal(write(f->ends[1], "x", 1), 1);
	assert_int_equal(result_of(f, &reader), 1);
	assert_waits(f, &writer);
	empty(f->ends[1]);
	assert_int_equal(result_of(f, &writer), sizeof(writer.data));
}

static void a_write_to_a_closed_socket_fails(void **state)
{
	struct fixture *f = *state;
	struct recorded writer = {0};
	close_fd(&f->ends[1]);
	begin(f, &writer, IO_WRITE, f->ends[0]);
	assert_int_equal(result_of(f, &writer), -EPIPE);
}

static void a_poll_takes_no_data_and_reports_a_hang_up(void **state)
{
	struct fixture *f = *state;
	struct recorded waiter = {0};
	begin(f, &waiter, IO_POLL, f->ends[0]);
	assert_waits(f, &waiter);
	assert_int_equal(write(f->ends[1], "x", 1), 1);
	assert_int_equal(result_of(f, &waiter) & (POLLIN | POLLHUP), POLLIN);
	assert_int_equal(read(f->ends[0], waiter.data, sizeof(waiter.data)), 1);
	close_fd(&f->ends[1]);
	begin(f, &waiter, IO_POLL, f->ends[0]);
	assert_true(result_of(f, &waiter) & POLLHUP);
}

static void a_file_is_always_ready_and_keeps_its_position(void **state)
{
	struct fixture *f = *state;
	AUTO_CLOSE int file = memfd_create("file", 0);
	struct recorded recorded = {.data = "1234567"};
	for (int i = 0; i < 2; i++) {
		begin(f, &recorded, IO_WRITE, file);
		assert_int_equal(result_of(f, &recorded), 8);
	}
	begin(f, &recorded, IO_POLL, file);
	assert_int_equal(result_of(f, &recorded), POLLIN);
	assert_int_equal(lseek(file, 12, SEEK_SET), 12);
	begin(f, &recorded, IO_READ, file);
	assert_int_equal(result_of(f, &recorded), 4);
	assert_string_equal(recorded.data, "567");
}

static void a_bad_descriptor_is_an_error(void **state)
{
	struct fixture *f = *state;
	for (enum io_kind kind = IO_READ; kind <= IO_POLL; kind++) {
		struct recorded recorded = {0};
		begin(f, &recorded, kind, 1 << 20);
		assert_int_equal(result_of(f, &recorded), -EBADF);
	}
}

static void a_cancelled_read_takes_nothing(void **state)
{
	struct fixture *f = *state;
	struct recorded reader = {0};
	begin(f, &reader, IO_READ, f->ends[0]);
	assert_int_equal(reactor_cancel(&f->reactor, &reader.op), -ECANCELED);
	assert_int_equal(reactor_cancel(&f->reactor, &reader.op), -ECANCELED);
	assert_int_equal(write(f->ends[1], "x", 1), 1);
	assert_waits(f, &reader);
	assert_int_equal(recv(f->ends[0], reader.data, 1, MSG_DONTWAIT), 1);
}

/* epoll keeps watching a closed descriptor while its file is open, and it can no longer be told to stop. */
static void a_read_cancelled_after_a_close_is_not_heard_of(void **state)
{
	struct fixture *f = *state;
	struct recorded reader = {0};
	const int copy = dup(f->ends[0]);
	begin(f, &reader, IO_READ, copy);
	assert_waits(f, &reader);
	close(copy);
	assert_int_equal(reactor_cancel(&f->reactor, &reader.op), -ECANCELED);
	assert_int_equal(write(f->ends[1], "x", 1), 1);
	assert_waits(f, &reader);
	assert_int_equal(recv(f->ends[0], reader.data, 1, MSG_DONTWAIT), 1);
}

static void cancelling_too_late_gives_the_result(void **state)
{
	struct fixture *f = *state;
	struct recorded reader = {0};
	assert_int_equal(write(f->ends[1], "xy", 2), 2);
	begin(f, &reader, IO_READ, f->ends[0]);
	assert_int_equal(reactor_cancel(&f->reactor, &reader.op), 2);
	assert_waits(f, &reader);
}

static void many_operations_finish_at_once(void **state)
{
	struct fixture *f = *state;
	static struct recorded waiters[MANY];
	for (int i = 0; i < MANY; i++)
		begin(f, &waiters[i], IO_POLL, f->ends[0]);
	assert_int_equal(write(f->ends[1], "x", 1), 1);
	reactor_cancel(&f->reactor, &waiters[0].op);
	for (int i = 1; i < MANY; i++)
		assert_true(result_of(f, &waiters[i]) & POLLIN);
	assert_int_equal(waiters[0].calls, 0);
}

struct ticket {
	struct timer timer;
	int *counter, place;
};

static void take_place(struct timer *timer)
{
	struct ticket *ticket = CONTAINER_OF(timer, struct ticket, timer);
	ticket->place = ++*ticket->counter;
}

static void timers_fire_in_order_unless_disarmed(void **state)
{
	struct fixture *f = *state;
	const int delays_ms[] = {90, 1, 20, 45};
	struct ticket tickets[ARRAY_SIZE(delays_ms)];
	int counter = 0;
	uint64_t start = monotonic_ms();
	assert_int_equal(reactor_timeout(&f->reactor), -1);
	for (size_t i = 0; i < ARRAY_SIZE(tickets); i++) {
		tickets[i] = (struct ticket){.timer.fire = take_place, .counter = &counter};
		timer_arm(&f->reactor, &tickets[i].timer, delays_ms[i]);
	}
	timer_disarm(&f->reactor, &tickets[2].timer);
	timer_arm(&f->reactor, &tickets[1].timer, 5000);
	turn_until(f, &counter, 3);
	assert_true(monotonic_ms() - start >= 90);
	const int places[] = {3, 1, 0, 2};
	for (size_t i = 0; i < ARRAY_SIZE(tickets); i++)
		assert_int_equal(tickets[i].place, places[i]);
}

static int set_up(void **state)
{
	struct fixture *f = *state = NEW(struct fixture);
	f->reactor = REACTOR_INIT;
	return socketpair(AF_UNIX, SOCK_STREAM, 0, f->ends);
}

static int tear_down(void **state)
{
	AUTO_FREE struct fixture *f = *state;
	reactor_destroy(&f->reactor);
	close_fd(&f->ends[0]);
	close_fd(&f->ends[1]);
	return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_wanted_back_end_is_used),
		TEST(a_read_waits_for_data_and_then_for_the_end),
		TEST(a_read_and_a_write_wait_apart_on_one_socket),
		TEST(a_write_to_a_closed_socket_fails),
		TEST(a_poll_takes_no_data_and_reports_a_hang_up),
		TEST(a_poll_of_a_terminal_outlasts_a_change_of_modes),
		TEST(a_poll_for_room_sleeps_though_the_peer_has_finished_writing),
		TEST(a_poll_for_room_outlasts_a_read_that_makes_none),
		TEST(a_file_is_always_ready_and_keeps_its_position),
		TEST(a_bad_descriptor_is_an_error),
		TEST(a_cancelled_read_takes_nothing),
		TEST(a_read_cancelled_after_a_close_is_not_heard_of),
		TEST(cancelling_too_late_gives_the_result),
		TEST(many_operations_finish_at_once),
		TEST(timers_fire_in_order_unless_disarmed),
	};
	signal(SIGPIPE, SIG_IGN);
	int failures = 0;
	if (io_uring_check() == 0)
		failures = cmocka_run_group_tests_name("io_uring", tests, NULL, NULL);
	else
		print_message("This host refuses io_uring, so only epoll is tested.\n");
	feature_disable(FEATURE_IO_URING);
	return failures + cmocka_run_group_tests_name("epoll", tests, NULL, NULL);
}
