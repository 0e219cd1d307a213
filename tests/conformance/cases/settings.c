/* What a process can ask and set about itself and its children: limits, scheduling, clocks, prctl, ids. */
#include "case.h"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

/* The kernel's encoding of a process's CPU clock. */
#define CPU_CLOCK_OF(pid) ((clockid_t)(~(unsigned)(pid) << 3 | 2))

CASE(prlimit_on_self_and_a_child)
{
	struct rlimit limit;
	pid_t child = start_idle_child();
	SHOW(prlimit(child, RLIMIT_NOFILE, &(struct rlimit){50, 60}, NULL));
	SHOW(prlimit(child, RLIMIT_NOFILE, &(struct rlimit){40, 60}, &limit));
	SHOW(limit.rlim_cur);
	SHOW(prlimit(child, RLIMIT_NOFILE, &(struct rlimit){40, 61}, NULL));
	SHOW(prlimit(child, RLIMIT_NOFILE, &(struct rlimit){60, 40}, NULL));
	SHOW(prlimit(child, 1000, NULL, &limit));
	SHOW(prlimit(UNUSED_PID, RLIMIT_NOFILE, NULL, &limit));
	SHOW(syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){70, 80}));
	SHOW(prlimit(getpid(), RLIMIT_NOFILE, NULL, &limit));
	SHOW(limit.rlim_max);
	SHOW(syscall(SYS_getrlimit, RLIMIT_NOFILE, bad_pointer));
	SHOW_TEXT(kill_and_wait(child));
}

CASE(scheduling_of_a_child)
{
	struct sched_param param = {0};
	struct timespec slice;
	cpu_set_t own, childs;
	pid_t child = start_idle_child();
	SHOW(sched_getaffinity(0, sizeof(own), &own));
	SHOW(sched_setaffinity(child, sizeof(own), &own));
	SHOW(sched_getaffinity(child, sizeof(childs), &childs));
	CHECK(CPU_EQUAL(&own, &childs) && CPU_ISSET(sched_getcpu(), &own));
	CPU_ZERO(&childs);
	SHOW(sched_setaffinity(child, sizeof(childs), &childs));
	SHOW(sched_setscheduler(child, SCHED_BATCH, &param));
	SHOW(sched_getscheduler(child));
	SHOW(sched_setparam(child, &param));
	SHOW(sched_getparam(child, &param));
	SHOW(sched_rr_get_interval(child, &slice));
	SHOW(sched_get_priority_max(SCHED_FIFO));
	SHOW(sched_yield());
	SHOW(sched_getscheduler(UNUSED_PID));
	SHOW(sched_getscheduler(-1));
	SHOW(sched_getaffinity(UNUSED_PID, sizeof(own), &own));
	SHOW_TEXT(kill_and_wait(child));
}

struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t times[3], clamps, later;
};

static long set_scheduling(pid_t pid, struct scheduling given)
{
	return syscall(SYS_sched_setattr, pid, &given, 0);
}

CASE(scheduling_attributes_of_a_child)
{
	pid_t child = start_idle_child();
	struct scheduling got = {0};
	SHOW(set_scheduling(child, (struct scheduling){.policy = SCHED_OTHER, .nice = 19}));
	SHOW(syscall(SYS_sched_getattr, child, &got, sizeof(got), 0));
	SHOW(got.size);
	SHOW(got.policy);
	SHOW(got.nice);
	SHOW(set_scheduling(child, (struct scheduling){sizeof(got), SCHED_BATCH, .flags = 1, .nice = 100}));
	SHOW(syscall(SYS_sched_getattr, child, &got, 48, 0));
	SHOW(got.size);
	SHOW(got.policy);
	SHOW(got.flags);
	SHOW(got.nice);
	SHOW(set_scheduling(child, (struct scheduling){.policy = 99, .nice = 19}));
	SHOW(set_scheduling(child, (struct scheduling){.priority = 1, .nice = 19}));
	SHOW(set_scheduling(child, (struct scheduling){.flags = 1 << 20, .nice = 19}));
	SHOW(set_scheduling(child, (struct scheduling){.size = 8}));
	SHOW(set_scheduling(child, (struct scheduling){.size = sizeof(got), .later = 1}));
	SHOW(set_scheduling(UNUSED_PID, (struct scheduling){0}));
	SHOW(syscall(SYS_sched_getattr, UNUSED_PID, &got, sizeof(got), 0));
	SHOW(syscall(SYS_sched_getattr, child, &got, 8, 0));
	SHOW(syscall(SYS_sched_getattr, child, NULL, sizeof(got), 0));
	SHOW_TEXT(kill_and_wait(child));
}

CASE(priority_of_a_child)
{
	pid_t child = start_idle_child();
	MUST(setpgid(child, child));
	SHOW(setpriority(PRIO_PROCESS, child, 19));
	SHOW(getpriority(PRIO_PROCESS, child));
	SHOW(getpriority(PRIO_PGRP, child));
	SHOW(setpriority(PRIO_PROCESS, UNUSED_PID, 19));
	SHOW(getpriority(PRIO_PROCESS, UNUSED_PID));
	SHOW(getpriority(100, 0));
	SHOW(setpriority(PRIO_PROCESS, 0, 100));
	SHOW(getpriority(PRIO_PROCESS, 0));
	SHOW_TEXT(kill_and_wait(child));
}

CASE(cpu_clocks)
{
	struct timespec before, after;
	struct rusage usage;
	clockid_t clock;
	pid_t child = start_idle_child();
	SHOW(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before));
	SHOW(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &after));
	CHECK(after.tv_sec * 1000000000 + after.tv_nsec >= before.tv_sec * 1000000000 + before.tv_nsec);
	SHOW(pthread_getcpuclockid(pthread_self(), &clock));
	SHOW(clock_gettime(clock, &after));
	SHOW(clock_gettime(CPU_CLOCK_OF(0), &after));
	SHOW(clock_gettime(CPU_CLOCK_OF(child), &after));
	SHOW(clock_getres(CPU_CLOCK_OF(child), &after));
	SHOW_TEXT(kill_and_wait(child));
	SHOW(clock_gettime(CPU_CLOCK_OF(child), &after));
	SHOW(clock_gettime(100, &after));
	SHOW(getrusage(RUSAGE_CHILDREN, &usage));
}

CASE(prctl_basics)
{
	int value = 0;
	SHOW(prctl(PR_SET_PDEATHSIG, SIGTERM));
	SHOW(prctl(PR_GET_PDEATHSIG, &value));
	SHOW(value);
	SHOW(prctl(PR_SET_PDEATHSIG, 1000));
	SHOW(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	SHOW(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
	SHOW(prctl(PR_SET_TIMERSLACK, 1234));
	SHOW(prctl(PR_GET_TIMERSLACK));
	SHOW(prctl(PR_GET_KEEPCAPS));
	SHOW(prctl(PR_SET_NAME, bad_pointer));
	SHOW(prctl(100000, 0, 0, 0, 0));
}

CASE(file_calls_work_when_not_dumpable)
{
	SHOW(prctl(PR_GET_DUMPABLE));
	SHOW(prctl(PR_SET_DUMPABLE, 2));
	SHOW(prctl(PR_SET_DUMPABLE, 0));
	SHOW(prctl(PR_GET_DUMPABLE));
	make_file("f", "text");
	SHOW_TEXT(describe("f"));
	pid_t child = start_child();
	if (child == 0)
		_exit(prctl(PR_GET_DUMPABLE));
	SHOW_TEXT(wait_for(child));
}

CASE(ids_agree)
{
	uid_t real, effective, saved;
	CHECK(getuid() != 0 && getuid() == geteuid() && getgid() == getegid());
	SHOW(getresuid(&real, &effective, &saved));
	CHECK(real == getuid() && effective == real && saved == real);
	SHOW(getresgid(&real, &effective, &saved));
	CHECK(real == getgid() && effective == real && saved == real);
	SHOW(getresuid(bad_pointer, &effective, &saved));
	TRY(getgroups(0, NULL));
	SHOW(syscall(SYS_getgroups, -1, NULL));
}

CASE(ids_cannot_change)
{
	SHOW(setuid(getuid()));
	SHOW(setgid(getgid()));
	SHOW(setuid(0));
	SHOW(setgid(OTHER_ID));
	SHOW(setuid(-1));
	SHOW(setreuid(-1, getuid()));
	SHOW(setregid(OTHER_ID, -1));
	SHOW(setresuid(-1, -1, -1));
	SHOW(setresuid(-1, 0, -1));
	SHOW(setresgid(getgid(), getgid(), getgid()));
	SHOW(setgroups(0, NULL));
	CHECK((uid_t)setfsuid(0) == getuid() && (uid_t)setfsuid(-1) == getuid());
	CHECK((gid_t)setfsgid(OTHER_ID) == getgid());
}

CASE(capabilities_are_empty)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[2];
	SHOW(syscall(SYS_capget, &header, sets));
	SHOW_HEX(sets[0].effective | sets[0].permitted | sets[1].effective | sets[1].permitted);
	SHOW(syscall(SYS_capset, &header, sets));
	sets[0].effective = sets[0].permitted = 1 << CAP_CHOWN;
	SHOW(syscall(SYS_capset, &header, sets));
	header.version = 0;
	SHOW(syscall(SYS_capget, &header, NULL));
	SHOW_HEX(header.version);
}

CASE(system_information)
{
	struct utsname names;
	struct sysinfo info;
	SHOW(uname(&names));
	SHOW_TEXT(names.sysname);
	SHOW_TEXT(names.machine);
	SHOW(sysinfo(&info));
	CHECK(info.totalram > 0 && info.freeram <= info.totalram);
}

static void lower_for_good(int resource, rlim_t soft, rlim_t hard, const char *title)
{
	struct rlimit limit;
	heading(title);
	SHOW(setrlimit(resource, &(struct rlimit){soft, hard}));
	SHOW(setrlimit(resource, &(struct rlimit){soft, hard + 1}));
	SHOW(getrlimit(resource, &limit));
	CHECK(limit.rlim_cur == soft && limit.rlim_max == hard);
	SHOW_TEXT(strtok(strstr(file_text("/proc/self/limits"), title), "\n"));
}

CASE(limits_that_leave_room_for_the_loader_still_hold)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	lower_for_good(RLIMIT_NOFILE, 5, 6, "Max open files");
	SHOW(dup2(STDOUT_FILENO, 5));
	lower_for_good(RLIMIT_AS, 32 << 20, 64 << 20, "Max address space");
	TRY(mmap(NULL, 32 << 20, PROT_NONE, flags, -1, 0));
	TRY(mmap(NULL, 26 << 20, PROT_NONE, flags, -1, 0));
}
