/* Starting and ending the limits, and those that need no measuring: time, tasks and the kernel's own. */
#include "emulation/limits/limits.h"

#include "base/broker.h"
#include "base/message.h"
#include "emulation/core/events.h"
#include "emulation/files/output_meter.h"
#include "emulation/limits/meters.h"
#include "emulation/process/jobs.h"

#define MAX_FAILED_MEASUREMENTS 5
#define MAX_PROC_FILE_BYTES (1 << 20)

static const struct {
	const char *option, *reason;
} names[LIMIT_COUNT] = {
	[LIMIT_TIMEOUT] = {"timeout", "timeout"},
	[LIMIT_CPU_TIME] = {"cpu-time", "cpu-time"},
	[LIMIT_MEMORY] = {"memory", "memory"},
	[LIMIT_DISK] = {"disk", "disk"},
	[LIMIT_OUTPUT] = {"max-output", "output"},
	[LIMIT_PIDS] = {"pids", NULL},
	[LIMIT_CPUS] = {"cpus", NULL},
	[LIMIT_FILES] = {"files", NULL},
	[LIMIT_STACK] = {"stack", NULL},
};

const char *limit_option(enum limit limit)
{
	return names[limit].option;
}

static void tell(struct sandbox *sandbox, enum limit limit)
{
	event_tell(sandbox,
		   &(struct event){.kind = EVENT_LIMIT, .target = limit_option(limit), .denied = true});
}

void limit_end_sandbox(struct sandbox *sandbox, enum limit limit)
{
	if (sandbox->end_reason)
		return;
	sandbox_end_for(sandbox, names[limit].reason, limit == LIMIT_TIMEOUT ? EXIT_TIMEOUT : EXIT_LIMIT);
	limits_of(sandbox)->ending_limit = 1U << limit;
	tell(sandbox, limit);
}

void limit_end_job(struct job *job, enum limit limit)
{
	if (job->end_reason)
		return;
	event_tell(job->sandbox, &(struct event){.kind = EVENT_LIMIT,
						 .pid = job->pid,
						 .target = limit_option(limit),
						 .denied = true});
	job_kill(job, names[limit].reason);
}

void limit_note_refusal(struct sandbox *sandbox, enum limit limit)
{
	limits_of(sandbox)->refusing_limits |= 1U << limit;
	tell(sandbox, limit);
}

bool meter_has_failed(struct sandbox *sandbox, enum limit limit, int err)
{
	unsigned *count = &limits_of(sandbox)->failed_measurements[limit];
	*count = err && limits_of(sandbox)->values[limit] ? *count + 1 : 0;
	if (*count == MAX_FAILED_MEASUREMENTS) {
		report_errno(err, "ending the sandbox, since --%s cannot be measured", limit_option(limit));
		sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
	}
	return *count;
}

int meter_read_file(struct sandbox *sandbox, const char *path, struct buffer *text)
{
	struct limits *limits = limits_of(sandbox_outermost(sandbox));
	int err = read_file_at(AT_FDCWD, path, text, MAX_PROC_FILE_BYTES);
	if (err != -EMFILE || limits->spare_fd <= 0)
		return err;
	close(limits->spare_fd);
	err = read_file_at(AT_FDCWD, path, text, MAX_PROC_FILE_BYTES);
	limits->spare_fd = fcntl(sandbox->vfs.run_fd, F_DUPFD_CLOEXEC, 0);
	return err;
}

uint64_t kilobytes_after(const struct buffer *text, const char *title)
{
	return number_after(buffer_text(text), title, 10, 0) * 1024;
}

static void on_deadline(struct timer *timer)
{
	struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, deadline);
	if (!sandbox->ended)
		limit_end_sandbox(sandbox, LIMIT_TIMEOUT);
}

static void on_too_much_output(struct sandbox *sandbox)
{
	limit_end_sandbox(sandbox, LIMIT_OUTPUT);
}

bool limits_forbid_huge_pages(const struct sandbox *sandbox)
{
	const uint64_t smallest_limit_with_them = (uint64_t)2 << 30;
	uint64_t limit = limits_of(sandbox)->values[LIMIT_MEMORY];
	return limit && limit < smallest_limit_with_them;
}

void limits_start_output(struct sandbox *sandbox)
{
	if (!limits_of(sandbox)->values[LIMIT_OUTPUT])
		return;
	output_meter_of(sandbox)->counts_all = true;
	output_meter_of(sandbox)->limit = limits_of(sandbox)->values[LIMIT_OUTPUT];
	output_meter_of(sandbox)->on_exceeded = on_too_much_output;
}

void limits_start(struct sandbox *sandbox)
{
	struct limits *limits = limits_of(sandbox);
	sandbox->deadline.fire = on_deadline;
	if (limits->values[LIMIT_TIMEOUT])
		timer_arm(sandbox->reactor, &sandbox->deadline,
			  MIN(limits->values[LIMIT_TIMEOUT], INT64_MAX));
	limits_start_output(sandbox);
	cpu_meter_start(sandbox);
	disk_meter_start(sandbox);
	memory_meter_start(sandbox);
	if (sandbox->vfs.quota && !sandbox->parent)
		limits->spare_fd = fcntl(sandbox->vfs.run_fd, F_DUPFD_CLOEXEC, 0);
}

static void move_deadline(struct sandbox *sandbox, uint64_t timeout_ms)
{
	timer_disarm(sandbox->reactor, &sandbox->deadline);
	if (timeout_ms)
		timer_arm(sandbox->reactor, &sandbox->deadline,
			  MIN(excess_of(timeout_ms, sandbox_uptime_ms(sandbox)), INT64_MAX));
}

void limit_change(struct sandbox *sandbox, enum limit limit, uint64_t value)
{
	struct limits *limits = limits_of(sandbox);
	if (limits->values[limit] == value)
		return;
	limits->values[limit] = value;
	if (limit == LIMIT_TIMEOUT) {
		move_deadline(sandbox, value);
	} else if (limit == LIMIT_CPU_TIME) {
		timer_disarm(sandbox->reactor, &limits->cpu_tick);
		if (value)
			timer_arm(sandbox->reactor, &limits->cpu_tick, 0);
	} else if (limit == LIMIT_MEMORY) {
		limits->memory.forgiven = 0;
		memory_meter_check(sandbox);
	} else if (limit == LIMIT_DISK) {
		disk_meter_change(sandbox);
	}
}

static int set_kernel_limit(pid_t pid, int resource, uint64_t value)
{
	return value ? broker_set_rlimit(pid, resource, &(struct rlimit){value, value}) : 0;
}

int limits_confine(const struct sandbox *sandbox, pid_t pid)
{
	const struct limits *limits = limits_of(sandbox);
	int err = limits->values[LIMIT_CPUS] ? broker_set_affinity(pid, &limits->cpus) : 0;
	return err
	    ?: set_kernel_limit(pid, RLIMIT_STACK, limits->values[LIMIT_STACK])
	    ?: set_kernel_limit(pid, RLIMIT_NOFILE, limits->values[LIMIT_FILES]);
}

int limits_finish(struct sandbox *sandbox, int exit_status)
{
	timer_disarm(sandbox->reactor, &sandbox->deadline);
	cpu_meter_finish(sandbox);
	memory_meter_finish(sandbox);
	disk_meter_finish(sandbox);
	if (limits_of(sandbox)->spare_fd > 0)
		close_fd(&limits_of(sandbox)->spare_fd);
	return sandbox->end_reason ? sandbox->end_status : exit_status;
}

/* Init is not the guest's. A zombie keeps its pid, and a fork that is under way has been promised one. */
static bool has_room_for_task(const struct sandbox *sandbox, const struct task *parent)
{
	const uint64_t limit = limits_of(sandbox)->values[LIMIT_PIDS], tasks = tasks_in_tree(sandbox) - 1;
	uint64_t taken = tasks;
	FOR_EACH_IN_TREE(member, sandbox)
		taken += member->zombie_count;
	if (taken + tasks < limit)
		return true;
	FOR_EACH_IN_TREE(member, sandbox)
		FOR_EACH_TASK(task, member)
			taken += limited_task(task)->is_forking && task != parent;
	return taken < limit;
}

static int admit_task(struct sandbox *sandbox, struct task *parent)
{
	if (!limits_of(sandbox)->values[LIMIT_PIDS] ||
	    (parent->tid == sandbox->init_pid && !jobs_of(sandbox)) || has_room_for_task(sandbox, parent))
		return 0;
	FOR_EACH_IN_TREE(member, sandbox)
		processes_prune(member);
	if (has_room_for_task(sandbox, parent))
		return 0;
	limited_task(parent)->is_forking = false;
	limit_note_refusal(sandbox, LIMIT_PIDS);
	return -EAGAIN;
}

int limits_admit_task(struct task *parent)
{
	limited_task(parent)->is_forking = true;
	int err = 0;
	FOR_SELF_AND_ANCESTORS(sandbox, parent->sandbox)
		err = err ?: admit_task(sandbox, parent);
	return err;
}
