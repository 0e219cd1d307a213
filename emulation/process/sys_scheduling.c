/*
 * Scheduling, priorities, resource limits and CPU clocks of a task that is named by its id. The supervisor
 * makes the call itself, with no more privilege than the guest has, while the id is sure to be a guest's.
 */
#include <linux/capability.h>
#include <linux/ioprio.h>
#include <linux/sched.h>
#include <sched.h>
#include <time.h>

#include "base/broker.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/process/credentials.h"

#define MAX_CPU_SET_BYTES 1024
#define MIN_SCHEDULING_BYTES 48
#define MAX_SCHEDULING_BYTES 4096
#define CLOCK_TYPE_BITS 3
#define CLOCK_OF_THREAD 4
#define CLOCK_OF_DESCRIPTOR 3

static int find_target(const struct call *call, pid_t tid, bool to_change, struct task **target)
{
	*target = tid ? task_find(sandbox_of(call), pid_on_host(sandbox_of(call), tid)) : call->task;
	if (!*target)
		return -ESRCH;
	bool is_init = tid && (*target)->tid == sandbox_of(call)->init_pid;
	return to_change && (is_init || !task_may_control(call->task, *target, CAP_SYS_NICE)) ? -EPERM : 0;
}

static pid_t target_of(const struct call *call, bool to_change)
{
	struct task *target;
	if (arg_int(call, 0) < 0)
		return -EINVAL;
	return find_target(call, arg_int(call, 0), to_change, &target) ?: target->tid;
}

struct verdict sys_sched_getaffinity(struct call *call)
{
	char set[MAX_CPU_SET_BYTES];
	pid_t tid = target_of(call, false);
	int size = tid < 0 ? -ESRCH
			   : or_errno(syscall(SYS_sched_getaffinity, tid,
					      MIN(arg_flags(call, 1), sizeof(set)), set));
	return reply_result(size < 0 ? size : guest_write(call, call->args[2], set, size) ?: size);
}

struct verdict sys_sched_setaffinity(struct call *call)
{
	cpu_set_t set = {0};
	pid_t tid = target_of(call, true);
	int err = tid < 0 ? tid : guest_read(call, call->args[2], &set, MIN(arg_flags(call, 1), sizeof(set)));
	if (!err)
		CALL_HOOKS(process_restrict_cpus, task_find(sandbox_of(call), tid)->process, &set);
	return reply_result(err ?: broker_set_affinity(tid, &set));
}

struct verdict sys_sched_getparam(struct call *call)
{
	struct sched_param param;
	pid_t tid = call->args[1] ? target_of(call, false) : -EINVAL;
	int err = tid < 0 ? tid : or_errno(sched_getparam(tid, &param));
	return reply_result(err ?: guest_write(call, call->args[1], &param, sizeof(param)));
}

struct verdict sys_sched_setparam(struct call *call)
{
	struct sched_param param;
	pid_t tid = call->args[1] ? target_of(call, true) : -EINVAL;
	int err = tid < 0 ? tid : guest_read(call, call->args[1], &param, sizeof(param));
	return reply_result(
		err ?: broker_set_scheduler(tid, BROKER_SCHEDULER_PRIORITY, 0, param.sched_priority));
}

static int policy_of(const struct call *call, pid_t tid)
{
	int policy = or_errno(sched_getscheduler(tid));
	bool is_ours = (policy & ~SCHED_RESET_ON_FORK) == SCHED_BATCH &&
		       !task_find(sandbox_of(call), tid)->chose_batch_policy;
	return is_ours ? policy & SCHED_RESET_ON_FORK : policy;
}

/* Refused even where the host's limits allow it: a real-time guest could starve its supervisor. */
static bool is_real_time(int policy)
{
	return policy == SCHED_FIFO || policy == SCHED_RR;
}

static int set_policy(const struct call *call, pid_t tid, int with_flag, const struct sched_param *param)
{
	int policy = with_flag & ~SCHED_RESET_ON_FORK;
	if (is_real_time(policy))
		return -EPERM;
	int err = broker_set_scheduler(tid, BROKER_SCHEDULER,
				       with_flag | (policy == SCHED_OTHER ? SCHED_BATCH : 0),
				       param->sched_priority);
	if (!err)
		task_find(sandbox_of(call), tid)->chose_batch_policy = policy == SCHED_BATCH;
	return err;
}

struct verdict sys_sched_getscheduler(struct call *call)
{
	pid_t tid = target_of(call, false);
	return reply_result(tid < 0 ? tid : policy_of(call, tid));
}

struct verdict sys_sched_setscheduler(struct call *call)
{
	struct sched_param param;
	pid_t tid = call->args[2] ? target_of(call, true) : -EINVAL;
	int err = tid < 0 ? tid : guest_read(call, call->args[2], &param, sizeof(param));
	return reply_result(err ?: set_policy(call, tid, arg_int(call, 1), &param));
}

/* The kernel's sched_attr, whose header clashes with libc's. Later versions are longer. */
union scheduling {
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
		uint32_t least_use, most_use;
	} known;
	char bytes[MAX_SCHEDULING_BYTES];
};

struct verdict sys_sched_getattr(struct call *call)
{
	const unsigned size = arg_flags(call, 2);
	if (!call->args[1] || size < MIN_SCHEDULING_BYTES || size > MAX_SCHEDULING_BYTES ||
	    arg_flags(call, 3))
		return reply_error(-EINVAL);
	pid_t tid = target_of(call, false);
	int policy = tid < 0 ? tid : policy_of(call, tid);
	if (policy < 0)
		return reply_error(policy);
	union scheduling out = {.bytes = {0}};
	out.known.size = MIN(size, sizeof(out.known));
	out.known.policy = policy & ~SCHED_RESET_ON_FORK;
	out.known.flags = policy & SCHED_RESET_ON_FORK ? SCHED_FLAG_RESET_ON_FORK : 0;
	out.known.nice = getpriority(PRIO_PROCESS, tid);
	return reply_result(guest_write(call, call->args[1], &out, size));
}

static int read_scheduling(const struct call *call, union scheduling *given)
{
	int err = guest_read(call, call->args[1], given, sizeof(given->known.size));
	const uint32_t size = given->known.size ?: MIN_SCHEDULING_BYTES, our_size = sizeof(given->known);
	bool fits = size >= MIN_SCHEDULING_BYTES && size <= MAX_SCHEDULING_BYTES;
	err = err ?: fits ? guest_read(call, call->args[1], given, size) : 0;
	for (uint32_t i = our_size; fits && i < size; i++)
		fits = !given->bytes[i];
	if (err || fits)
		return err;
	guest_write(call, call->args[1], &our_size, sizeof(our_size));
	return -E2BIG;
}

/* The time slice stays as it is, as before Linux 6.12: a short one would let a guest preempt its supervisor.
 */
static int set_scheduling(const struct call *call, pid_t tid, const union scheduling *given)
{
	const uint64_t flags = given->known.flags;
	int policy = flags & SCHED_FLAG_KEEP_POLICY ? policy_of(call, tid) : (int)given->known.policy;
	const int plain = flags & SCHED_FLAG_KEEP_POLICY ? policy & ~SCHED_RESET_ON_FORK : policy;
	if (is_real_time(plain) || plain == SCHED_DEADLINE)
		return -EPERM;
	if ((plain != SCHED_OTHER && plain != SCHED_BATCH && plain != SCHED_IDLE) || flags & ~SCHED_FLAG_ALL)
		return -EINVAL;
	if (flags & (SCHED_FLAG_UTIL_CLAMP | SCHED_FLAG_KEEP_PARAMS))
		return -EOPNOTSUPP;
	if (given->known.priority)
		return -EINVAL;
	const int err = plain == SCHED_IDLE ? 0 : broker_tune(tid, BROKER_NICE, given->known.nice);
	if (err)
		return err == -EACCES ? -EPERM : err;
	if (flags & SCHED_FLAG_RESET_ON_FORK && !(flags & SCHED_FLAG_KEEP_POLICY))
		policy |= SCHED_RESET_ON_FORK;
	return set_policy(call, tid, policy, &(struct sched_param){0});
}

struct verdict sys_sched_setattr(struct call *call)
{
	union scheduling given = {.bytes = {0}};
	int err = !call->args[1] || arg_flags(call, 2) ? -EINVAL : read_scheduling(call, &given);
	pid_t tid = err ?: target_of(call, true);
	return reply_result(tid < 0 ? tid : set_scheduling(call, tid, &given));
}

struct verdict sys_sched_rr_get_interval(struct call *call)
{
	struct timespec interval;
	pid_t tid = target_of(call, false);
	int err = tid < 0 ? tid : or_errno(sched_rr_get_interval(tid, &interval));
	return reply_result(err ?: guest_write(call, call->args[1], &interval, sizeof(interval)));
}

static bool priority_applies(const struct call *call, const struct task *task)
{
	int who = arg_int(call, 1);
	switch (arg_int(call, 0)) {
	case PRIO_PROCESS:
		return task->tid == (pid_on_host(task->sandbox, who) ?: call->task->tid);
	case PRIO_PGRP:
		return task->tid != task->sandbox->init_pid &&
		       getpgid(task->tid) == (who ?: getpgid(call->task->tid));
	default:
		return task->tid != task->sandbox->init_pid &&
		       task->credentials->uid.real == ((uid_t)who ?: call->task->credentials->uid.real);
	}
}

struct verdict sys_getpriority(struct call *call)
{
	if (arg_flags(call, 0) > PRIO_USER)
		return reply_error(-EINVAL);
	long highest = -ESRCH;
	FOR_EACH_TASK(task, sandbox_of(call)) {
		long priority =
			priority_applies(call, task) ? syscall(SYS_getpriority, PRIO_PROCESS, task->tid) : -1;
		if (priority > 0 && priority > highest)
			highest = priority;
	}
	return reply_result(highest);
}

struct verdict sys_setpriority(struct call *call)
{
	if (arg_flags(call, 0) > PRIO_USER)
		return reply_error(-EINVAL);
	int result = -ESRCH;
	FOR_EACH_TASK(task, sandbox_of(call)) {
		struct task *target;
		if (!priority_applies(call, task))
			continue;
		int err = find_target(call, task->tid, true, &target)
				  ?: broker_tune(task->tid, BROKER_NICE, arg_int(call, 2));
		if (err || result == -ESRCH)
			result = err;
	}
	return reply_result(result);
}

static struct verdict io_priority_call(const struct call *call, bool to_change)
{
	struct task *target;
	int err = arg_int(call, 0) == IOPRIO_WHO_PROCESS
			  ? find_target(call, arg_int(call, 1), to_change, &target)
			  : -EINVAL;
	return reply_result(err
				    ?: to_change
				       ? broker_tune(target->tid, BROKER_IO_PRIORITY, arg_int(call, 2))
				       : or_errno(syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, target->tid)));
}

struct verdict sys_ioprio_get(struct call *call)
{
	return io_priority_call(call, false);
}

struct verdict sys_ioprio_set(struct call *call)
{
	return io_priority_call(call, true);
}

static struct verdict swap_limit(const struct call *call, pid_t tid, int resource, uint64_t new_address,
				 uint64_t old_address)
{
	struct rlimit given, old, *new = new_address ? &given : NULL;
	struct task *target;
	int err = (new ? guest_read(call, new_address, new, sizeof(*new)) : 0)
			  ?: find_target(call, tid, new, &target);
	err = err ?: rlimit_swap(target, resource, new, &old);
	return reply_result(err ?: old_address ? guest_write(call, old_address, &old, sizeof(old)) : 0);
}

struct verdict sys_prlimit64(struct call *call)
{
	return swap_limit(call, arg_int(call, 0), arg_int(call, 1), call->args[2], call->args[3]);
}

struct verdict sys_getrlimit(struct call *call)
{
	return call->args[1] ? swap_limit(call, 0, arg_int(call, 0), 0, call->args[1]) : reply_error(-EFAULT);
}

struct verdict sys_setrlimit(struct call *call)
{
	return call->args[1] ? swap_limit(call, 0, arg_int(call, 0), call->args[1], 0) : reply_error(-EFAULT);
}

/* The guest whose CPU clock the first argument names, or NULL. */
static const struct task *owner_of_clock(const struct call *call)
{
	clockid_t clock = arg_int(call, 0);
	bool is_cpu_clock = (clock & ((1 << CLOCK_TYPE_BITS) - 1)) < CLOCK_OF_DESCRIPTOR;
	return is_cpu_clock ? task_find(sandbox_of(call), ~(clock >> CLOCK_TYPE_BITS)) : NULL;
}

static struct verdict read_clock(const struct call *call, clockid_t clock,
				 int (*read)(clockid_t, struct timespec *))
{
	struct timespec time;
	int err = or_errno(read(clock, &time));
	return reply_result(err ?: call->args[1] ? guest_write(call, call->args[1], &time, sizeof(time)) : 0);
}

struct verdict sys_clock_gettime(struct call *call)
{
	return owner_of_clock(call) ? read_clock(call, arg_int(call, 0), clock_gettime)
				    : reply_error(-EINVAL);
}

/* Whether a CPU clock has no id, or that of a thread of the caller's process. */
static bool is_within_process(const struct call *call, clockid_t clock)
{
	const pid_t id = ~(clock >> CLOCK_TYPE_BITS);
	if ((clock & CLOCK_OF_DESCRIPTOR) == CLOCK_OF_DESCRIPTOR)
		return false;
	if (!id)
		return true;
	const struct task *owner = task_find(sandbox_of(call), id);
	return owner && owner->process == call->task->process && (clock & CLOCK_OF_THREAD);
}

struct verdict sys_clock_getres(struct call *call)
{
	const clockid_t clock = arg_int(call, 0);
	/* Such a clock is as fine as ours of the same type. */
	if (clock < 0 && is_within_process(call, clock))
		return read_clock(call, clock | -(1 << CLOCK_TYPE_BITS), clock_getres);
	return clock >= 0 || owner_of_clock(call) ? read_clock(call, clock, clock_getres)
						  : reply_error(-EINVAL);
}

static bool is_own_clock(const struct call *call)
{
	const struct task *owner = owner_of_clock(call);
	return owner && owner->tid == call->task->process->pid;
}

struct verdict sys_clock_nanosleep(struct call *call)
{
	/* The caller's own pid cannot become another's while it is in the call. */
	return is_own_clock(call) ? reply_continue() : reply_error(-EINVAL);
}

struct verdict sys_timer_create(struct call *call)
{
	/* As above. */
	return is_own_clock(call) ? reply_continue_at_once() : reply_error(-EINVAL);
}
