/* Who a signal is from when it is read and not handled, process 1, and the errors of calls on processes. */
#include <linux/capability.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/times.h>

#include "case.h"

#define SYS_MSEAL 462

static void send_in_way(int way, pid_t receiver)
{
	if (way == 0)
		kill(receiver, SIGUSR1);
	else if (way == 1)
		syscall(SYS_tgkill, receiver, receiver, SIGUSR1);
	else if (way == 2)
		sigqueue(receiver, SIGUSR1, (union sigval){.sival_int = 42});
	else if (way == 3)
		kill(0, SIGUSR1);
	else
		syscall(SYS_pidfd_send_signal, syscall(SYS_pidfd_open, receiver, 0), SIGUSR1, NULL, 0);
}

static const char *sender_as_read(int fd, const sigset_t *set, pid_t expected)
{
	struct signalfd_siginfo record;
	siginfo_t info;
	if (fd >= 0) {
		MUST(read(fd, &record, sizeof(record)));
		return format("code %d, value %d, pid %d, uid %d", record.ssi_code,
			      record.ssi_int | record.ssi_status, (pid_t)record.ssi_pid == expected,
			      record.ssi_uid == getuid());
	}
	MUST(TEMP_FAILURE_RETRY(sigwaitinfo(set, &info)));
	return format("code %d, value %d, pid %d, uid %d", info.si_code, info.si_int, info.si_pid == expected,
		      info.si_uid == getuid());
}

static void read_signals(bool by_descriptor)
{
	MUST(setpgid(0, 0));
	const sigset_t set = block_signal(SIGUSR1), children = block_signal(SIGCHLD);
	const int fd = by_descriptor ? signalfd(-1, &set, 0) : -1;
	/* Each way once with the signal pending already, and once with the reader most likely waiting. */
	for (int round = 0; round < 10; round++) {
		const pid_t sender = start_child();
		if (!sender) {
			sleep_ms(round % 2 * 3);
			send_in_way(round / 2, getppid());
			_exit(9);
		}
		if (round % 2 == 0)
			MUST(waitid(P_PID, sender, &(siginfo_t){0}, WEXITED | WNOWAIT));
		SHOW_TEXT(sender_as_read(fd, &set, sender));
		SHOW_TEXT(sender_as_read(-1, &children, sender));
		siginfo_t info;
		MUST(waitid(P_PID, sender, &info, WEXITED));
		CHECK(info.si_code == CLD_EXITED && info.si_pid == sender && info.si_uid == getuid());
	}
	kill(getpid(), SIGUSR1);
	SHOW_TEXT(sender_as_read(fd, &set, getpid()));
	finish();
}

CASE(signal_that_is_read_names_its_sender)
{
	for (int by_descriptor = 0; by_descriptor < 2; by_descriptor++) {
		const pid_t reader = start_child();
		if (!reader)
			read_signals(by_descriptor);
		SHOW_TEXT(wait_for(reader));
	}
}

CASE(process_1_exists)
{
	CHECK(kill(1, 0) == 0 || errno == EPERM);
	CHECK(syscall(SYS_tgkill, 1, 1, 0) == 0 || errno == EPERM);
	TRY(getpgid(1));
	TRY(getsid(1));
	TRY(syscall(SYS_pidfd_open, 1, 0));
	TRY(syscall(SYS_getpriority, PRIO_PROCESS, 1));
	TRY(sched_getscheduler(1));
	TRY(sched_getaffinity(1, sizeof(cpu_set_t), &(cpu_set_t){0}));
	TRY(syscall(SYS_capget, (int[]){_LINUX_CAPABILITY_VERSION_3, 1}, (int[6]){0}));
	SHOW(setpriority(PRIO_PROCESS, 1, 19));
	SHOW(setpgid(1, 1));
	SHOW(waitpid(1, NULL, 0));
	CHECK(strncmp(file_text("/proc/1/stat"), "1 (", 3) == 0);
	CHECK(strstr(file_text("/proc/1/status"), "\nPid:\t1\nPPid:\t0\n"));
	TRY(access("/proc/1/task/1/stat", R_OK));
}

CASE(auxiliary_vector_is_the_programs_own)
{
	unsigned long items[128] = {0};
	MUST(read(MUST(open("/proc/self/auxv", O_RDONLY)), items, sizeof(items)));
	for (const unsigned long *item = items; *item; item += 2)
		CHECK(*item == AT_HWCAP || getauxval(*item) == item[1]);
	CHECK(strcmp((const char *)getauxval(AT_EXECFN), program_path) == 0);
}

CASE(sealed_memory_stays_as_it_is)
{
	char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* Only a kernel or a container that has the call can show anything. */
	const bool is_sealed = syscall(SYS_MSEAL, page, PAGE, 0) == 0;
	CHECK(is_sealed || errno == ENOSYS || errno == EPERM);
	CHECK(!is_sealed || (mprotect(page, PAGE, PROT_WRITE) && munmap(page, PAGE) && errno == EPERM));
}

CASE(errors_of_calls_that_signal)
{
	const pid_t child = start_idle_child();
	const int pidfd = (int)MUST(syscall(SYS_pidfd_open, child, 0));
	siginfo_t queued = {.si_signo = SIGURG, .si_code = SI_QUEUE}, posing = {.si_signo = SIGURG};
	SHOW(syscall(SYS_tkill, 0, 0));
	SHOW(syscall(SYS_tkill, UNUSED_PID, 0));
	SHOW(syscall(SYS_tkill, child, 65));
	SHOW(syscall(SYS_tgkill, child, getpid(), 0));
	SHOW(syscall(SYS_tgkill, child, -1, 0));
	SHOW(syscall(SYS_rt_sigqueueinfo, child, 65, &queued));
	SHOW(syscall(SYS_rt_sigqueueinfo, child, -1, &queued));
	SHOW(syscall(SYS_rt_sigqueueinfo, child, SIGURG, &posing));
	SHOW(syscall(SYS_rt_sigqueueinfo, child, SIGURG, bad_pointer));
	SHOW(syscall(SYS_rt_sigqueueinfo, UNUSED_PID, SIGURG, &queued));
	SHOW(syscall(SYS_rt_sigqueueinfo, 0, SIGURG, &queued));
	SHOW(syscall(SYS_rt_tgsigqueueinfo, child, 0, SIGURG, &queued));
	SHOW(syscall(SYS_rt_tgsigqueueinfo, child, getpid(), SIGURG, &queued));
	SHOW(syscall(SYS_rt_tgsigqueueinfo, child, child, SIGURG, &posing));
	SHOW(syscall(SYS_pidfd_send_signal, CLOSED_FD, 0, NULL, 0));
	SHOW(syscall(SYS_pidfd_send_signal, 1, 0, NULL, 0));
	SHOW(syscall(SYS_pidfd_send_signal, pidfd, 65, NULL, 0));
	SHOW(syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 1 << 20));
	SHOW(syscall(SYS_pidfd_send_signal, pidfd, SIGWINCH, &queued, 0));
	SHOW(syscall(SYS_pidfd_send_signal, pidfd, SIGURG, &posing, 0));
	SHOW(syscall(SYS_pidfd_send_signal, pidfd, SIGURG, bad_pointer, 0));
	sigset_t none;
	sigemptyset(&none);
	SHOW(syscall(SYS_rt_sigpending, &none, 9));
	SHOW(syscall(SYS_rt_sigpending, bad_pointer, 8));
	SHOW(syscall(SYS_rt_sigsuspend, &none, 4));
	SHOW(syscall(SYS_rt_sigsuspend, bad_pointer, 8));
	SHOW(syscall(SYS_rt_sigtimedwait, &none, &queued, &(struct timespec){0}, 8));
	SHOW(syscall(SYS_rt_sigtimedwait, &none, &queued, &(struct timespec){0, -1}, 8));
	SHOW(syscall(SYS_rt_sigtimedwait, bad_pointer, &queued, NULL, 8));
	SHOW(signalfd(CLOSED_FD, &none, 0));
	SHOW(signalfd(pidfd, &none, 0));
	SHOW(signalfd(-1, &none, 1));
	SHOW_TEXT(kill_and_wait(child));
	SHOW(syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0));
}

CASE(errors_of_calls_on_processes)
{
	siginfo_t info;
	SHOW(waitid(P_ALL, 0, &info, WEXITED));
	SHOW(waitid(P_ALL, 0, &info, 0));
	SHOW(waitid(77, 0, &info, WEXITED));
	SHOW(waitid(P_PID, 0, &info, WEXITED));
	SHOW(syscall(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0));
	SHOW(syscall(SYS_clone, CLONE_THREAD | CLONE_VM, 0, 0, 0, 0));
	SHOW(syscall(SYS_clone, CLONE_UNTRACED | CLONE_SIGHAND, 0, 0, 0, 0));
	SHOW(syscall(SYS_clone, CLONE_PIDFD | CLONE_PARENT_SETTID, 0, &info, 0, 0));
	SHOW(getpgid(-1));
	SHOW(getsid(UNUSED_PID));
	SHOW(setpgid(0, -1));
	SHOW(setpgid(-1, 0));
	SHOW(setpgid(0, UNUSED_PID));
	SHOW(setpgid(getppid(), 0));
	SHOW(syscall(SYS_pidfd_open, 0, 0));
	SHOW(syscall(SYS_pidfd_open, getpid(), 1));
	SHOW(syscall(SYS_pidfd_open, UNUSED_PID, 0));
	SHOW(syscall(SYS_get_robust_list, UNUSED_PID, &info, &info));
	SHOW(syscall(SYS_get_robust_list, 0, bad_pointer, &info));
	SHOW(syscall(SYS_times, bad_pointer));
	SHOW(prctl(0x7777));
	SHOW(prctl(PR_SET_DUMPABLE, 2));
	SHOW(prctl(PR_GET_NAME, bad_pointer));
	SHOW(syscall(SYS_prlimit64, 0, 99, NULL, &info));
	SHOW(syscall(SYS_prlimit64, UNUSED_PID, RLIMIT_CPU, NULL, &info));
	SHOW(syscall(SYS_prlimit64, 0, RLIMIT_CPU, bad_pointer, NULL));
	SHOW(syscall(SYS_prlimit64, 0, RLIMIT_CPU, &(struct rlimit){2, 1}, NULL));
	SHOW(syscall(SYS_getpriority, 9, 0));
	SHOW(setpriority(PRIO_PROCESS, UNUSED_PID, 0));
	SHOW(sched_getscheduler(-1));
	SHOW(sched_getparam(UNUSED_PID, &(struct sched_param){0}));
	SHOW(syscall(SYS_sched_getparam, 0, NULL));
	SHOW(syscall(SYS_sched_setscheduler, 0, 77, &(struct sched_param){0}));
	SHOW(syscall(SYS_sched_setparam, 0, &(struct sched_param){5}));
	SHOW(syscall(SYS_sched_getaffinity, 0, 1, &info));
	SHOW(sched_setaffinity(0, sizeof(cpu_set_t), &(cpu_set_t){0}));
	SHOW(sched_get_priority_max(77));
	SHOW(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0));
	SHOW(timerfd_create(CLOCK_MONOTONIC, 1));
}
