/* What makes the files of /proc, for its tables. Each function appends to `out`. */
#pragma once

#include "emulation/procfs/tree.h"

#define TICKS_PER_SECOND 100

/* process_folder.c: the entries of /proc/PID, and from the second on, of /proc/PID/task/TID. */
extern const struct entry process_entries[];

/* net_folder.c */
extern const struct entry network_entries[];

/* status.c */
entry_writer write_status, write_stat, write_comm, write_limits;

/* maps.c, which also serves smaps, and mounts.c */
entry_writer write_maps, write_mounts, write_mountinfo;

/* machine.c */
entry_writer write_cpuinfo, write_meminfo, write_machine_stat, write_uptime, write_loadavg, write_version;

/* locks.c */
struct descriptor;
entry_writer write_locks;
/* For a "lock:" line of the host's fdinfo. */
void write_fdinfo_lock(const struct descriptor *descriptor, const char *line, struct buffer *out);

/* settings.c: the entries of /proc/sys. */
extern const struct entry setting_entries[];

/* names.c */
int open_comm_for_writing(const struct proc_location *location);
