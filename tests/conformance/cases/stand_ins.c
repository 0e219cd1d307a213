/* Calls that the kernel never runs for a guest: another call or the supervisor stands in. Made without libc.
 */
#include "case.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/times.h>

CASE(old_forms_make_descriptors)
{
	int ends[2];
	uint64_t count = 0;
	SHOW(OLD_CALL(pipe, ends));
	SHOW(OLD_CALL(pipe, bad_pointer));
	SHOW(fcntl(ends[0], F_GETFD));
	MUST(fcntl(ends[1], F_SETFD, FD_CLOEXEC));
	const int copy = TRY(syscall(SYS_dup, ends[1]));
	CHECK(copy == ends[1] + 1);
	SHOW(fcntl(copy, F_GETFD));
	SHOW(write(copy, "x", 1));
	SHOW_TEXT(read_text(ends[0]));
	SHOW(syscall(SYS_dup, CLOSED_FD));
	SHOW(read(TRY(OLD_CALL(eventfd, 7, -1)), &count, sizeof(count)));
	SHOW(count);
	SHOW(OLD_CALL(epoll_create, 0));
	SHOW(fcntl(TRY(OLD_CALL(epoll_create, 1)), F_GETFD));
	const sigset_t set = block_signal(SIGUSR1);
	const int signals = TRY(OLD_CALL(signalfd, -1, &set, 8, -1));
	SHOW(syscall(SYS_tkill, gettid(), SIGUSR1));
	SHOW(ready_events(signals, 0));
	SHOW(syscall(SYS_rt_sigpending, &count, 8));
	SHOW_HEX(count);
	SHOW(syscall(SYS_rt_sigpending, &count, 9));
}

CASE(old_forms_wait)
{
	struct timespec timeout = {0, 2000000};
	SHOW(syscall(SYS_pselect6, 0, NULL, NULL, NULL, &timeout, NULL));
	SHOW(timeout.tv_nsec);
	SHOW(syscall(SYS_pselect6, 0, NULL, NULL, NULL, bad_pointer, NULL));

	struct epoll_event event;
	const int epoll = MUST(epoll_create1(0));
	SHOW(syscall(SYS_epoll_pwait2, epoll, &event, 1, &(struct timespec){0, 9000001}, NULL, 0));
	SHOW(syscall(SYS_epoll_pwait2, epoll, &event, 1, &(struct timespec){0, -1}, NULL, 0));
	SHOW(syscall(SYS_epoll_pwait2, epoll, &event, 1, bad_pointer, NULL, 0));

	handle_signal(SIGALRM, count_signal, SA_RESTART);
	repeat_alarm(2000);
	SHOW(OLD_CALL(pause));
	block_signal(SIGALRM);
	const int before = signals_counted;
	SHOW(syscall(SYS_rt_sigsuspend, &(uint64_t){0}, 8));
	CHECK(signals_counted > before);
	sigset_t mask;
	MUST(sigprocmask(SIG_BLOCK, NULL, &mask));
	SHOW(sigismember(&mask, SIGALRM));
	SHOW(syscall(SYS_rt_sigsuspend, NULL, 8));
}

CASE(a_signal_never_fails_an_old_form_that_cannot_wait)
{
	int failures = 0;
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(500);
	for (int i = 0; i < 1000; i++)
		failures += close((int)syscall(SYS_dup, 0)) || syscall(SYS_tkill, gettid(), 0);
	repeat_alarm(0);
	SHOW(failures);
}

CASE(time_and_identity_without_the_vdso)
{
	struct timeval now;
	struct timespec fine, raw;
	SHOW(syscall(SYS_gettimeofday, &now, NULL));
	CHECK(labs(time(NULL) - now.tv_sec) < 10);
	clockid_t own;
	MUST(-pthread_getcpuclockid(pthread_self(), &own));
	SHOW(syscall(SYS_clock_getres, own, &fine));
	SHOW(fine.tv_nsec);
	SHOW(syscall(SYS_clock_getres, CLOCK_MONOTONIC, &raw));
	SHOW(raw.tv_nsec);
	SHOW(syscall(SYS_clock_getres, 99, &raw));
	struct tms used;
	while (clock() < CLOCKS_PER_SEC / 20)
		;
	CHECK(times(&used) > 0 && used.tms_utime + used.tms_stime >= 3 && used.tms_utime < 100);
	SHOW(used.tms_cutime);
	for (int policy = -1; policy <= 6; policy++)
		SHOW(sched_get_priority_max(policy) * 100 + sched_get_priority_min(policy));
	CHECK(OLD_CALL(getpgrp) == getpgid(getpid()) && getsid(0) == getsid(getpid()));
}

CASE(pages_in_memory)
{
	char *pages = (char *)MUST(
		mmap(NULL, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	unsigned char resident[4] = {9, 9, 9, 9};
	MUST(munmap(pages + 3 * PAGE, PAGE));
	pages[PAGE] = 1;
	SHOW(mincore(pages, 2 * PAGE + 1, resident));
	SHOW(resident[0] * 1000 + resident[1] * 100 + resident[2] * 10 + resident[3]);
	SHOW(mincore(pages, 4 * PAGE, resident));
	SHOW(mincore(pages + 1, PAGE, resident));
	SHOW(mincore(pages, PAGE, bad_pointer));
	SHOW(munlock(pages + 1, PAGE));
	SHOW(munlock(pages, 4 * PAGE));
	SHOW(mlockall(0));
	SHOW(munlockall());
}

CASE(advice_about_files)
{
	const int fd = open_new_file("f", "text"), pipe = new_gate().fds[0];
	SHOW(readahead(fd, 0, PAGE));
	SHOW(readahead(pipe, 0, PAGE));
	SHOW(readahead(MUST(open("f", O_WRONLY)), 0, PAGE));
	SHOW(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE));
	SHOW(sync_file_range(fd, -1, 0, 0));
	SHOW(sync_file_range(pipe, 0, 0, 0));
	SHOW(sync_file_range(CLOSED_FD, 0, 0, 0));
	SHOW(fdatasync(pipe));
}

CASE(tee_leaves_the_source_as_it_was)
{
	const struct gate from = new_gate(), to = new_gate();
	SHOW(tee(from.fds[0], to.fds[1], 9, SPLICE_F_NONBLOCK));
	const pid_t child = start_child();
	if (child == 0)
		_exit(write(from.fds[1], "hello", 5) != 5);
	SHOW(tee(from.fds[0], to.fds[1], 3, 0));
	SHOW_TEXT(wait_for(child));
	SHOW_TEXT(read_text(to.fds[0]));
	SHOW(tee(from.fds[1], to.fds[1], 3, 0));
	SHOW(tee(from.fds[0], to.fds[0], 3, 0));
	SHOW(tee(from.fds[0], from.fds[1], 3, 0));
	SHOW(tee(from.fds[0], open_new_file("f", ""), 3, 0));
	handle_signal(SIGPIPE, count_signal, 0);
	close(to.fds[0]);
	SHOW(tee(from.fds[0], to.fds[1], 3, 0));
	SHOW(signals_counted);
	SHOW_TEXT(read_text(from.fds[0]));
	close(from.fds[1]);
	SHOW(tee(from.fds[0], new_gate().fds[1], 3, 0));
}

CASE(futex_operations_that_pass)
{
	int word = 0, other = 0;
	SHOW(syscall(SYS_futex, &word, FUTEX_CMP_REQUEUE_PRIVATE, 1, 1, &other, 0));
	SHOW(syscall(SYS_futex, &word, FUTEX_REQUEUE, 1, 1, &other, 0));
	SHOW(syscall(SYS_futex, &word, FUTEX_WAKE_OP, 1, 1, &other, FUTEX_OP(FUTEX_OP_SET, 5, 0, 0)));
	SHOW(other);
	SHOW(syscall(SYS_futex, &word, FUTEX_WAKE_BITSET, 1, 0, 0, 1));
	SHOW(syscall(SYS_futex, &word, FUTEX_LOCK_PI_PRIVATE, 0, NULL));
	SHOW(syscall(SYS_futex, &word, FUTEX_TRYLOCK_PI_PRIVATE));
	SHOW(syscall(SYS_futex, &word, FUTEX_UNLOCK_PI_PRIVATE));
}
