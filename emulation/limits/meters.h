/* The three limits that are measured on timers. limits.c starts and finishes each. */
#pragma once

#include "base/clock.h"
#include "emulation/limits/job_usage.h"
#include "emulation/limits/limits.h"

struct memory_sum;

struct limited_process {
	struct address_space *address_space; /* NULL for a zombie */
	pid_t session;                       /* of the last setsid that it or an ancestor asked for, or 0 */
	bool spares_a_cpu;                   /* see crowd.c */
};

struct limited_task {
	bool is_forking;       /* it has been promised room for one more task */
	uint64_t mapping_size; /* of the shared anonymous memory that it is mapping, or 0 */
};

PROCESS_STATE(limited_process, limited_process, limits_part)
TASK_STATE(limited_task, limited_task, limits_part)

static inline uint64_t excess_of(uint64_t bytes, uint64_t over)
{
	return bytes - MIN(bytes, over);
}

/* A long-lived sandbox with no job. Nothing grows there unasked, so its meters rest. */
static inline bool is_vacant(const struct sandbox *sandbox)
{
	return jobs_of(sandbox) && !jobs_of(sandbox)->all;
}

static inline uint64_t monotonic_us(void)
{
	return monotonic_ns() / 1000;
}

void cpu_meter_start(struct sandbox *sandbox);
void cpu_meter_finish(struct sandbox *sandbox);
/* Holds each job to its own limit, from now on. */
void cpu_meter_check_jobs(struct sandbox *sandbox);
void disk_meter_start(struct sandbox *sandbox);
/* At the start and the end of a job, so that each answers for what it wrote and not for what came before. */
void disk_meter_note_start(struct sandbox *sandbox);
void disk_meter_note_end(const struct job *job);
void disk_meter_change(struct sandbox *sandbox);
void disk_meter_finish(struct sandbox *sandbox);
void memory_meter_start(struct sandbox *sandbox);
/* Measures now. */
void memory_meter_check(struct sandbox *sandbox);
void memory_meter_note_start(struct sandbox *sandbox);
void memory_meter_finish(struct sandbox *sandbox);

/* After each measurement. The ceilings are the limits, but for what a sandbox is excused. */
void memory_judge_jobs(struct sandbox *sandbox, const struct memory_sum *sum);
void disk_judge(struct sandbox *sandbox);
uint64_t memory_ceiling(const struct sandbox *sandbox);
uint64_t disk_ceiling(const struct sandbox *sandbox);

/* writers.c. A writer is a number by which a sandbox knows a job, or 0. */
typedef void job_charger(struct job *job, uint64_t bytes);
uint64_t writer_of(const struct task *task);
/* Of the call that is being served. */
uint64_t writer_find(struct vfs *vfs);
/* The job of `sandbox` that answers for a writer of `member`. May be NULL. */
struct job *writer_job(const struct sandbox *sandbox, const struct sandbox *member, uint64_t writer);
/* For each file that counts against that limit, by its size when last measured. */
void writers_charge(struct sandbox *sandbox, enum limit limit, job_charger *charge);

/* A file of the host's /proc. A guest can make us use up our descriptors, which does not stop this. */
int meter_read_file(struct sandbox *sandbox, const char *path, struct buffer *text);
/* In bytes; 0 if there is no such line. */
uint64_t kilobytes_after(const struct buffer *text, const char *title);

#define METER_RETRY_MS 10
/* After each measurement, with its error or 0. True if it has to be made again; a few in a row end the
 * sandbox. */
bool meter_has_failed(struct sandbox *sandbox, enum limit limit, int err);

/* Whether `bytes` more would fit now. If so, they are expected, and the next measurement comes sooner. */
bool memory_meter_admit(struct sandbox *sandbox, uint64_t bytes);

/* How long the guest's CPUs need to use up `room`, each at the fastest that one can. */
uint64_t time_to_fill_ms(const struct sandbox *sandbox, uint64_t room, uint64_t per_cpu_and_ms);
/* The supervisor's own CPU time, to keep measuring from taking it all. */
uint64_t own_time_us(void);

/* crowd.c: stops all but a few of the busy tasks, until the tracer next looks. */
void crowd_hold(struct sandbox *sandbox);
/* Lets the supervisor move between CPUs again, once a crowd of sessions has gone. */
void crowd_note_process_end(struct sandbox *sandbox);

/* buffers.c: the kernel's memory in pipes and sockets. Not measured, and 0, if it cannot be above `room`. */
uint64_t buffers_bytes(struct sandbox *sandbox, uint64_t room);

/*
 * shared_mappings.c: memory from mmap(MAP_SHARED | MAP_ANONYMOUS), which is charged in full until it is gone.
 */
uint64_t shared_mappings_bytes(const struct sandbox *sandbox);
void shared_mappings_charge(struct sandbox *sandbox, job_charger *charge);
void shared_mappings_rescan(struct sandbox *sandbox);
/* The same, if any is on record. */
void shared_mappings_prune(struct sandbox *sandbox);
void shared_mappings_destroy(struct sandbox *sandbox);

/* Before a fork or clone. EAGAIN if there is no room for one more task. */
int limits_admit_task(struct task *parent);
/* Before a setsid. */
void limits_note_new_session(struct process *process);
/* Takes out of `cpus` the one that this process has to leave to the supervisor, if any. */
void limits_spare_cpu(const struct process *process, cpu_set_t *cpus);
/* Before a new task first runs. */
void limits_note_birth(const struct task *task);
/* When a task has stopped on request. */
void limits_note_stop(struct task *task);
/* When a process has ended, before it is reaped. */
void limits_note_process_end(const struct process *process);
/* While the task waits: before it unmaps much, before it exits or runs another program, and before a signal.
 */
void limits_note_unmapping(const struct task *task);
void limits_note_leaving(const struct task *task);
void limits_note_signal(const struct task *task, int signal);
