/* fork, threads, wait, groups, sessions and pidfds. */
#include "case.h"

#include <sched.h>
#include <sys/prctl.h>

#define THREADS 8
#define CHILDREN 20

static pid_t start_child_exiting_with(int code)
{
	pid_t child = start_child();
	if (child == 0)
		_exit(code);
	return child;
}

static int open_pidfd(pid_t pid, unsigned flags)
{
	return syscall(SYS_pidfd_open, pid, flags);
}

static int signal_pidfd(int pidfd, int number)
{
	return syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0);
}

CASE(fork_copies_the_process)
{
	pid_t parent = getpid();
	int fd = open_new_file("f", "");
	pid_t child = MUST(OLD_CALL(fork));
	if (child == 0) {
		CHECK(getppid() == parent && getpid() != parent && gettid() == getpid());
		SHOW(write(fd, "text", 4));
		finish();
	}
	SHOW_TEXT(wait_for(child));
	SHOW(lseek(fd, 0, SEEK_CUR));
	TRY(syscall(SYS_clone, CLONE_THREAD, 0, 0, 0, 0));
	TRY(syscall(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0));
}

CASE(wait_collects_every_child)
{
	int status, sum = 0;
	for (int i = 0; i < CHILDREN; i++)
		start_child_exiting_with(i);
	while (wait(&status) > 0)
		sum += WEXITSTATUS(status);
	SHOW(sum);
	SHOW(wait(NULL));
}

CASE(wait_options)
{
	struct rusage usage;
	siginfo_t info;
	pid_t child = start_idle_child();
	SHOW(waitpid(child, NULL, WNOHANG));
	SHOW(waitpid(getpid(), NULL, 0));
	SHOW(waitpid(child, NULL, 0x100));
	SHOW(waitid(P_PID, child, &info, 0));
	MUST(kill(child, SIGTERM));
	SHOW(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	CHECK(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGTERM);
	CHECK(wait4(child, NULL, 0, &usage) == child);
}

CASE(zombie_exists_until_it_is_reaped)
{
	siginfo_t info;
	pid_t child = start_child_exiting_with(5);
	MUST(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	SHOW(kill(child, 0));
	SHOW(kill(child, SIGKILL));
	CHECK(getpgid(child) == getpgrp());
	TRY(open_pidfd(child, 0));
	SHOW_TEXT(wait_for(child));
	SHOW(kill(child, 0));
	TRY(getpgid(child));
	TRY(open_pidfd(child, 0));
}

CASE(ignoring_sigchld_leaves_no_zombie)
{
	handle_signal(SIGCHLD, SIG_IGN, 0);
	SHOW_TEXT(wait_for(start_child_exiting_with(0)));
}

CASE(orphan_goes_to_the_subreaper)
{
	pid_t reaper = getpid();
	struct gate orphaned = new_gate();
	SHOW(prctl(PR_SET_CHILD_SUBREAPER, 1));
	pid_t parent = start_child();
	if (parent == 0) {
		if (start_child() == 0) {
			await_gate(orphaned);
			CHECK(getppid() == reaper);
		}
		finish();
	}
	SHOW_TEXT(wait_for(parent));
	open_gate(orphaned);
	SHOW_TEXT(wait_for(-1));
}

static void *churn_files(void *name)
{
	for (int i = 0; i < 50; i++) {
		make_file(name, name);
		if (strcmp(file_text(name) ?: "", name) != 0)
			return "read another thread's file";
		MUST(unlink(name));
	}
	return "done";
}

FILE_CASE(threads_make_file_calls_at_once)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(churn_files, format("file-%d", i));
	for (int i = 0; i < THREADS; i++) {
		void *result;
		pthread_join(threads[i], &result);
		SHOW_TEXT(result);
	}
	SHOW_TEXT(listing("."));
}

static void *stat_for_ever(void *unused)
{
	struct stat st;
	while (stat(".", &st) == 0)
		continue;
	return unused;
}

CASE(exit_ends_threads_in_the_middle_of_calls)
{
	pid_t child = start_child();
	if (child == 0) {
		for (int i = 0; i < 3; i++)
			start_thread(stat_for_ever, NULL);
		sleep_ms(5);
		_exit(9);
	}
	SHOW_TEXT(wait_for(child));
}

static void *outlive_main_thread(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	make_file("f", "text");
	SHOW_TEXT(file_text("f"));
	SHOW_TEXT(describe_fd(open(".", O_RDONLY)));
	SHOW(kill(getpid(), 0));
	_exit(4);
}

CASE(thread_outlives_the_main_thread)
{
	pid_t child = start_child();
	if (child == 0) {
		start_thread(outlive_main_thread, (void *)pthread_self());
		syscall(SYS_exit, 0);
	}
	SHOW_TEXT(wait_for(child));
}

CASE(process_groups)
{
	pid_t leader = start_idle_child(), member = start_idle_child();
	CHECK(getpgid(leader) == getpgrp() && getsid(leader) == getsid(0));
	SHOW(kill(-leader, 0));
	SHOW(setpgid(member, leader));
	SHOW(setpgid(leader, 0));
	SHOW(setpgid(member, leader));
	CHECK(getpgid(member) == leader);
	SHOW(setpgid(member, -1));
	SHOW(setpgid(UNUSED_PID, 0));
	TRY(getpgid(UNUSED_PID));
	TRY(getsid(UNUSED_PID));
	SHOW_TEXT(kill_and_wait(leader));
	SHOW(kill(-leader, SIGTERM));
	SHOW_TEXT(wait_for(-leader));
	SHOW(kill(-leader, 0));
}

CASE(sessions)
{
	pid_t old_group = getpgrp(), child = start_child();
	if (child == 0) {
		CHECK(MUST(setsid()) == getpid());
		CHECK(getsid(0) == getpid() && getpgrp() == getpid());
		TRY(setsid());
		SHOW(setpgid(0, old_group));
		pid_t member = start_idle_child();
		handle_signal(SIGTERM, count_signal, 0);
		SHOW(kill(0, SIGTERM));
		SHOW_TEXT(wait_for(member));
		SHOW(signals_counted);
		finish();
	}
	SHOW_TEXT(wait_for(child));
}

CASE(pidfd_follows_a_child)
{
	siginfo_t info;
	pid_t child = start_idle_child();
	int pidfd = TRY(open_pidfd(child, 0));
	SHOW(fcntl(pidfd, F_GETFD));
	SHOW(ready_events(pidfd, 0));
	SHOW(waitid(P_PIDFD, open_pidfd(child, O_NONBLOCK), &info, WEXITED));
	SHOW(signal_pidfd(pidfd, 1000));
	SHOW(signal_pidfd(pidfd, SIGTERM));
	SHOW(ready_events(pidfd, PATIENCE_MS) & POLLIN);
	SHOW(waitid(P_PIDFD, pidfd, &info, WEXITED));
	CHECK(info.si_pid == child && info.si_status == SIGTERM);
	SHOW(signal_pidfd(pidfd, 0));
	SHOW(signal_pidfd(open_new_file("f", ""), 0));
	TRY(open_pidfd(getpid(), 1));
	TRY(open_pidfd(0, 0));
	TRY(open_pidfd(UNUSED_PID, 0));
}

CASE(pidfd_from_clone)
{
	int pidfd = -1;
	siginfo_t info;
	if (MUST(syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0)) == 0)
		_exit(6);
	SHOW(waitid(P_PIDFD, pidfd, &info, WEXITED));
	SHOW(info.si_status);
}

CASE(folder_in_proc_serves_as_a_pidfd)
{
	pid_t child = start_idle_child();
	int folder = MUST(open(format("/proc/%d", child), O_RDONLY));
	SHOW(signal_pidfd(MUST(open(format("/proc/%d/task", child), O_RDONLY)), 0));
	SHOW(signal_pidfd(MUST(open(format("/proc/%d", child), O_PATH)), 0));
	SHOW(signal_pidfd(MUST(open(".", O_RDONLY)), 0));
	SHOW(signal_pidfd(folder, 1000));
	SHOW(signal_pidfd(folder, SIGTERM));
	SHOW_TEXT(wait_for(child));
	SHOW(signal_pidfd(folder, 0));
	handle_signal(SIGUSR1, count_signal, 0);
	SHOW(signal_pidfd(MUST(open("/proc/self", O_RDONLY)), SIGUSR1));
	SHOW(signals_counted);
}

CASE(own_robust_list_can_be_read)
{
	void *head = NULL;
	size_t size = 0;
	SHOW(syscall(SYS_get_robust_list, 0, &head, &size));
	SHOW(size);
	CHECK(head != NULL);
	SHOW(syscall(SYS_get_robust_list, gettid(), &head, &size));
	SHOW(syscall(SYS_get_robust_list, UNUSED_PID, &head, &size));
}
