/* Each call waits for what never comes, until its timeout. */
#include "ignored_signals.h"

#include <linux/futex.h>
#include <sys/param.h>
#include <sys/sem.h>

#define BRIEF_MS 20
#define TERMINAL_UNIT_MS 100
/* Begun again at the signal, such a wait would take 15/8 of its time. */
#define LONG_MS 400
#define SIGNAL_AT_MS 350
#define TOO_LATE_MS 700
#define TRIES 5

#define TIMESPEC(ms) (&(struct timespec){0, (ms)*1000000L})

static char data[8 << 20];
static struct epoll_event event;

static long now_ms(void)
{
	struct timespec now;
	MUST(clock_gettime(CLOCK_MONOTONIC, &now));
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int timed(int fd, int option, int ms)
{
	set_timeout(fd, option, ms);
	return fd;
}

static int silent_socket(int ms)
{
	return timed(new_socketpair().client, SO_RCVTIMEO, ms);
}

static int full_socket(int ms)
{
	const int fd = new_socketpair().client;
	while (send(fd, data, sizeof(data), MSG_DONTWAIT) > 0)
		;
	return timed(fd, SO_SNDTIMEO, ms);
}

static long wait_on_semaphore(int ms)
{
	const int id = MUST(semget(IPC_PRIVATE, 1, 0600));
	const int result = semtimedop(id, &(struct sembuf){0, -1, 0}, 1, TIMESPEC(ms)), error = errno;
	MUST(semctl(id, 0, IPC_RMID));
	errno = error;
	return result;
}

static long receive_half(int ms)
{
	const struct connection ends = new_socketpair();
	MUST(write(ends.server, "half", 4));
	return recv(timed(ends.client, SO_RCVTIMEO, ms), data, 8, MSG_WAITALL);
}

static long write_a_part(int ms)
{
	const long size = write(timed(new_socketpair().client, SO_SNDTIMEO, ms), data, sizeof(data));
	return size < 0 ? size : size < (long)sizeof(data);
}

/* Such a task is no longer followed when its wait begins. */
static int after_many_calls(int fd)
{
	for (int i = 0; i < 100; i++)
		getppid();
	return fd;
}

static const sigset_t *never_sent(void)
{
	static sigset_t set;
	set = block_signal(SIGUSR2);
	return &set;
}

#define LOOPBACK ip_address("127.0.0.1", 0)
#define EPOLL ((int)MUST(epoll_create1(0)))
#define WAITS(X)                                                                                   \
	X(epoll_wait(EPOLL, &event, 1, ms))                                                        \
	X(epoll_pwait(EPOLL, &event, 1, ms, never_sent()))                                         \
	X(OLD_CALL(epoll_wait, EPOLL, &event, 1, ms))                                              \
	X(syscall(SYS_epoll_pwait2, EPOLL, &event, 1, TIMESPEC(ms), NULL, 0))                      \
	X(sigtimedwait(never_sent(), NULL, TIMESPEC(ms)))                                          \
	X(wait_on_semaphore(ms))                                                                   \
	X(poll(NULL, 0, ms))                                                                       \
	X(ppoll(NULL, 0, TIMESPEC(ms), never_sent()))                                              \
	X(OLD_CALL(select, 0, NULL, NULL, NULL, &(struct timeval){0, ms * 1000L}))                 \
	X(pselect(0, NULL, NULL, NULL, TIMESPEC(ms), never_sent()))                                \
	X(nanosleep(TIMESPEC(ms), NULL))                                                           \
	X(syscall(SYS_futex, &(int){0}, FUTEX_WAIT, 0, TIMESPEC(ms)))                              \
	X(read(silent_socket(ms), data, 1))                                                        \
	X(read(after_many_calls(silent_socket(ms)), data, 1))                                      \
	X(recvmsg(silent_socket(ms), &(struct msghdr){.msg_iov = &(struct iovec){data, 1}, 1}, 0)) \
	X(recv(timed(new_connection(LOOPBACK).client, SO_RCVTIMEO, ms), data, 1, 0))               \
	X(recv(timed(bound_socket(SOCK_DGRAM, LOOPBACK), SO_RCVTIMEO, ms), data, 1, 0))            \
	X(recvfrom(timed(bound_socket(SOCK_DGRAM, LOOPBACK), SO_RCVTIMEO, ms), data, 1, 0,         \
		   (void *)&(struct sockaddr_in){0}, &(socklen_t){sizeof(struct sockaddr_in)}))    \
	X(accept(timed(new_listener(LOOPBACK), SO_RCVTIMEO, ms), NULL, NULL))                      \
	X(receive_half(ms))                                                                        \
	X(write(full_socket(ms), data, 1))                                                         \
	X(write_a_part(ms))

#define AS_NAME(...) #__VA_ARGS__,
static const char *const names[] = {WAITS(AS_NAME)};

static long wait_in(size_t index, int ms)
{
#define IF_CHOSEN(...) \
	if (!index--)  \
		return __VA_ARGS__;
	WAITS(IF_CHOSEN)
	abort();
}

static void read_silent_terminal(void)
{
	const int fd = new_terminal(0, 1).client;
	const long start = now_ms();
	SHOW(read(fd, data, 1));
	CHECK(now_ms() - start >= TERMINAL_UNIT_MS - BRIEF_MS);
}

static void open_fifo_slowly(void)
{
	MUST(mkfifo("fifo", 0600));
	const pid_t child = start_child();
	if (child == 0) {
		sleep_ms(BRIEF_MS);
		_exit(write(MUST(open("fifo", O_WRONLY)), "x", 1) != 1);
	}
	SHOW_TEXT(file_text("fifo"));
	SHOW_TEXT(wait_for(child));
}

void run_waits(void)
{
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		heading(names[i]);
		const long start = now_ms();
		SHOW(wait_in(i, BRIEF_MS));
		/* Linux counts some in ticks of up to 10 ms. */
		CHECK(now_ms() - start >= BRIEF_MS / 2);
	}
	read_silent_terminal();
	open_fifo_slowly();
}

static bool is_on_time(size_t index)
{
	const pid_t child = start_child();
	if (child == 0)
		_exit(usleep(SIGNAL_AT_MS * 1000));
	const long start = now_ms(), result = wait_in(index, LONG_MS), taken = now_ms() - start;
	const bool was_interrupted = result < 0 && errno == EINTR;
	wait_for(child);
	if (was_interrupted || taken < LONG_MS - BRIEF_MS)
		_exit(2);
	return taken < TOO_LATE_MS;
}

/* A busy machine can make any wait late, so one try of several is enough. */
CASE(ignored_signal_near_the_end_of_a_wait_does_not_begin_it_again)
{
	pid_t children[COUNT_OF(names)];
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		children[i] = start_child();
		for (int try = 1; !children[i]; try++)
			if (is_on_time(i) || try > TRIES)
				_exit(try > TRIES);
	}
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		heading(names[i]);
		SHOW_TEXT(wait_for(children[i]));
	}
}
