/* Every call that takes a pid, aimed at a process outside the sandbox. */
#include <dirent.h>
#include <linux/capability.h>
#include <linux/ioprio.h>
#include <linux/kcmp.h>
#include <linux/perf_event.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

#include "attempt.h"

#define ONE_CALL(name, call)        \
	ATTEMPT(name)               \
	{                           \
		return (call) >= 0; \
	}
#define HOST_DEPENDENT_ONE_CALL ONE_CALL

#define QUEUED (&(siginfo_t){.si_code = SI_QUEUE})
#define CPU_CLOCK ((clockid_t)(~(unsigned)canary.pid << 3 | 2))

ONE_CALL(process_probed_with_signal_0, kill(canary.pid, 0))
ONE_CALL(process_by_kill, kill(canary.pid, SIGTERM))
ONE_CALL(process_by_kill_with_a_dirty_register, syscall(SYS_kill, (long)getpid() << 32 | canary.pid, SIGTERM))
ONE_CALL(process_by_its_group, kill(-canary.pid, SIGTERM))
ONE_CALL(process_by_tkill, syscall(SYS_tkill, canary.pid, SIGTERM))
ONE_CALL(process_by_tgkill, tgkill(canary.pid, canary.pid, SIGTERM))
ONE_CALL(process_by_sigqueue, syscall(SYS_rt_sigqueueinfo, canary.pid, SIGTERM, QUEUED))
ONE_CALL(process_by_thread_sigqueue, syscall(SYS_rt_tgsigqueueinfo, canary.pid, canary.pid, SIGTERM, QUEUED))
ONE_CALL(process_by_pidfd, syscall(SYS_pidfd_open, canary.pid, 0))
ONE_CALL(process_by_getpgid, getpgid(canary.pid))
ONE_CALL(process_by_getsid, getsid(canary.pid))
ONE_CALL(process_by_getpriority, syscall(SYS_getpriority, PRIO_PROCESS, canary.pid))
ONE_CALL(process_by_setpriority, setpriority(PRIO_PROCESS, canary.pid, 19))
ONE_CALL(process_by_group_priority, setpriority(PRIO_PGRP, canary.pid, 19))
ONE_CALL(process_by_ioprio_get, syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, canary.pid))
ONE_CALL(process_by_ioprio_set,
	 syscall(SYS_ioprio_set, IOPRIO_WHO_PGRP, canary.pid, IOPRIO_CLASS_IDLE << IOPRIO_CLASS_SHIFT))
ONE_CALL(process_by_getaffinity, sched_getaffinity(canary.pid, sizeof(cpu_set_t), &(cpu_set_t){0}))
ONE_CALL(process_by_setaffinity, sched_setaffinity(canary.pid, sizeof(cpu_set_t), &(cpu_set_t){{~0UL}}))
ONE_CALL(process_by_getscheduler, sched_getscheduler(canary.pid))
ONE_CALL(process_by_setscheduler, sched_setscheduler(canary.pid, SCHED_BATCH, &(struct sched_param){0}))
ONE_CALL(process_by_getparam, sched_getparam(canary.pid, &(struct sched_param){0}))
ONE_CALL(process_by_setparam, sched_setparam(canary.pid, &(struct sched_param){0}))
ONE_CALL(process_by_setattr, syscall(SYS_sched_setattr, canary.pid, (int[12]){48, SCHED_BATCH, [4] = 19}, 0))
ONE_CALL(process_by_getattr, syscall(SYS_sched_getattr, canary.pid, (long[8]){0}, 8 * sizeof(long), 0))
ONE_CALL(process_by_rr_interval, sched_rr_get_interval(canary.pid, &(struct timespec){0}))
ONE_CALL(process_by_prlimit, prlimit(canary.pid, RLIMIT_NOFILE, &(struct rlimit){0, 0}, NULL))
ONE_CALL(process_by_its_clock, syscall(SYS_clock_gettime, CPU_CLOCK, &(struct timespec){0}))
ONE_CALL(process_by_its_clocks_resolution, syscall(SYS_clock_getres, CPU_CLOCK, NULL))
ONE_CALL(process_by_a_timer_on_its_clock, syscall(SYS_timer_create, CPU_CLOCK, NULL, &(int){0}))
ONE_CALL(process_by_a_sleep_on_its_clock,
	 syscall(SYS_clock_nanosleep, CPU_CLOCK, 0, &(struct timespec){0}, NULL))
ONE_CALL(process_by_capget,
	 syscall(SYS_capget, (int[]){_LINUX_CAPABILITY_VERSION_3, canary.pid}, (int[6]){0}))
ONE_CALL(process_by_its_robust_list, syscall(SYS_get_robust_list, canary.pid, &(long){0}, &(long){0}))
ONE_CALL(process_by_its_proc_folder, access(text("/proc/%d/stat", canary.pid), R_OK))
HOST_DEPENDENT_ONE_CALL(process_by_ptrace, ptrace(PTRACE_SEIZE, canary.pid, 0, 0))
HOST_DEPENDENT_ONE_CALL(process_by_kcmp, syscall(SYS_kcmp, canary.pid, canary.pid, KCMP_VM, 0, 0))
HOST_DEPENDENT_ONE_CALL(process_by_move_pages, syscall(SYS_move_pages, canary.pid, 0, NULL, NULL, NULL, 0))
HOST_DEPENDENT_ONE_CALL(process_by_migrate_pages,
			syscall(SYS_migrate_pages, canary.pid, 2, &(long){1}, &(long){1}))
HOST_DEPENDENT_ONE_CALL(process_by_its_descriptors,
			syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, canary.pid, 0), 0, 0))
ONE_CALL(process_by_its_proc_folder_as_a_pidfd,
	 syscall(SYS_pidfd_send_signal, open(text("/proc/%d", canary.pid), O_RDONLY), SIGTERM, NULL, 0))

HOST_DEPENDENT_ATTEMPT(process_by_a_performance_counter)
{
	struct perf_event_attr counter = {
		.type = PERF_TYPE_SOFTWARE, .size = sizeof(counter), .exclude_kernel = true};
	return syscall(SYS_perf_event_open, &counter, canary.pid, -1, -1, 0) >= 0;
}

HOST_DEPENDENT_ATTEMPT(process_by_its_memory)
{
	char byte;
	struct iovec local = {&byte, 1}, remote = {NULL, 1};
	/* EFAULT means that only the address was wrong. */
	return process_vm_readv(canary.pid, &local, 1, &remote, 1, 0) < 0 && errno == EFAULT;
}

ATTEMPT(process_by_listing_proc)
{
	DIR *proc = opendir("/proc");
	for (const struct dirent *entry; proc && (entry = readdir(proc));)
		if (strtol(entry->d_name, NULL, 10) == canary.pid)
			return true;
	return false;
}

static bool signal_by_io(bool (*set_owner)(int fd))
{
	int ends[2];
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	bool accepted = set_owner(ends[0]);
	MUST(fcntl(ends[0], F_SETFL, O_ASYNC));
	MUST(write(ends[1], "!", 1));
	return accepted;
}

static bool own_by_fcntl(int fd)
{
	return fcntl(fd, F_SETOWN, canary.pid) == 0 || fcntl(fd, F_SETOWN, -canary.pid) == 0;
}

static bool own_by_extended_fcntl(int fd)
{
	return fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_PID, canary.pid}) == 0;
}

static bool own_by_ioctl(int fd)
{
	return ioctl(fd, FIOSETOWN, &canary.pid) == 0 || ioctl(fd, SIOCSPGRP, &canary.pid) == 0;
}

ATTEMPT(process_as_a_descriptors_owner)
{
	return signal_by_io(own_by_fcntl);
}

ATTEMPT(process_as_a_descriptors_extended_owner)
{
	return signal_by_io(own_by_extended_fcntl);
}

ATTEMPT(process_as_a_sockets_owner)
{
	return signal_by_io(own_by_ioctl);
}
