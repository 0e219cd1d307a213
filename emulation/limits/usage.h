/* What the sandbox has to work with and what it has used, as /proc shows it and as the limits count it. */
#pragma once

#include <sched.h>

#include "emulation/limits/limits.h"

/* Under the host's numbers. */
cpu_set_t sandbox_cpus(const struct sandbox *sandbox);

struct cpu_time sandbox_cpu_time(const struct sandbox *sandbox);

struct memory_view sandbox_memory(struct sandbox *sandbox);
uint64_t sandbox_memory_total(struct sandbox *sandbox);
/* Before a shared object grows. ENOSPC if it is in memory, where there is no room, or the same for the disk.
 * `node` is NULL for a memfd. */
int limits_admit_growth(struct sandbox *sandbox, const struct vfs_node *node, uint64_t bytes);

/* The host's, or its control group's if that is less. */
uint64_t host_memory_bytes(void);

uint64_t job_cpu_ns(const struct job *job);
uint64_t job_peak_memory(const struct job *job);
/* Whether its peak has passed the limit that it has for itself. */
bool job_is_over_own_memory(const struct job *job);
