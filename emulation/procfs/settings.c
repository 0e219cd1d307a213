/* /proc/sys. A limit is the sandbox's own where it has one, and else the host's. */
#include <sys/random.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/files/event_queue.h"
#include "emulation/files/inotify.h"
#include "emulation/ipc/helper.h"
#include "emulation/procfs/files.h"
#include "emulation/procfs/net_folder.h"
#include "vfs/core/watch.h"
#include "vfs/fs/devices/devices.h"

#define TEXT_OF(number) #number
#define NUMBER(called, number) FIXED(called, TEXT_OF(number) "\n")

static void add_uuid(struct buffer *out, uint8_t bytes[16])
{
	bytes[6] = (bytes[6] & 0x0f) | 0x40;
	bytes[8] = (bytes[8] & 0x3f) | 0x80;
	for (int i = 0; i < 16; i++)
		buffer_printf(out, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", bytes[i]);
	buffer_add_text(out, "\n");
}

static int write_uuid(const struct proc_location *location, struct buffer *out)
{
	uint8_t bytes[16];
	if (!ASK_HOOKS(random_instead, location->sandbox, bytes, sizeof(bytes)) &&
	    getrandom(bytes, sizeof(bytes), 0) < 0)
		return or_errno(-1);
	add_uuid(out, bytes);
	return 0;
}

/* The host's would tell two sandboxes that they share a machine. */
static int write_boot_id(const struct proc_location *location, struct buffer *out)
{
	const struct timespec started = location->sandbox->started;
	unsigned short seed[3] = {started.tv_nsec, started.tv_nsec >> 16, started.tv_sec};
	uint8_t bytes[16];
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = nrand48(seed) >> 16;
	ASK_HOOKS(boot_id_instead, location->sandbox, bytes);
	add_uuid(out, bytes);
	return 0;
}

/* A watch on a host file also counts against the host's limit. */
static int write_max_watches(const struct proc_location *location, struct buffer *out)
{
	AUTO_BUFFER struct buffer host = {0};
	const uint64_t of_host =
		read_host_twin(location, &host) ? UINT64_MAX : strtoull(buffer_text(&host), NULL, 10);
	buffer_printf(out, "%lu\n", MIN(of_host, VFS_MAX_WATCHES));
	return 0;
}

/* The last of the four is the number of sets. */
static int write_semaphore_limits(const struct proc_location *location, struct buffer *out)
{
	const int err = read_host_twin(location, out);
	const char *last = err ? NULL : strrchr(buffer_text(out), '\t');
	if (last) {
		buffer_set_length(out, last - out->data);
		buffer_printf(out, "\t%d\n", MAX_OBJECTS_OF_A_KIND);
	}
	return err;
}

/* Open files are not counted. */
static int write_file_count(const struct proc_location *location, struct buffer *out)
{
	buffer_add_text(out, "0\t0\t");
	return read_host_sibling(location, "file-max", out);
}

static const struct entry kernel_settings[] = {
	COPIED("arch"),
	COPIED("cap_last_cap"),
	FIXED("core_pattern", "core\n"),
	NUMBER("core_uses_pid", 0),
	FIXED("domainname", "(none)\n"),
	FIXED("hostname", SANDBOX_HOST_NAME "\n"),
	COPIED("msgmax"),
	COPIED("msgmnb"),
	NUMBER("msgmni", MAX_OBJECTS_OF_A_KIND),
	NUMBER("ngroups_max", MAX_GROUPS),
	COPIED("osrelease"),
	COPIED("ostype"),
	COPIED("overflowgid"),
	COPIED("overflowuid"),
	COPIED("pid_max"),
	FOLDER("pty", ENTRIES(NUMBER("max", VFS_MAX_TERMINALS))),
	FOLDER("random", ENTRIES(MADE("boot_id", write_boot_id), COPIED("entropy_avail"), COPIED("poolsize"),
				 MADE("uuid", write_uuid))),
	COPIED("randomize_va_space"),
	COPIED("sched_rr_timeslice_ms"),
	COPIED("sched_rt_period_us"),
	COPIED("sched_rt_runtime_us"),
	{.name = "sem", .mode = S_IFREG | 0444, .write = write_semaphore_limits, .needs_host_file = true},
	NUMBER("shm_rmid_forced", 0),
	COPIED("shmall"),
	COPIED("shmmax"),
	NUMBER("shmmni", MAX_OBJECTS_OF_A_KIND),
	NUMBER("tainted", 0),
	COPIED("threads-max"),
	COPIED("version"),
	{0},
};

static const struct entry file_settings[] = {
	FOLDER("epoll", ENTRIES(COPIED("max_user_watches"))),
	COPIED("file-max"),
	MADE("file-nr", write_file_count),
	FOLDER("inotify", ENTRIES(NUMBER("max_queued_events", MAX_QUEUED_EVENTS),
				  NUMBER("max_user_instances", INOTIFY_MAX_INSTANCES),
				  MADE("max_user_watches", write_max_watches))),
	COPIED("lease-break-time"),
	NUMBER("leases-enable", 0),
	FOLDER("mqueue",
	       ENTRIES(NUMBER("msg_default", 10), NUMBER("msg_max", 10), NUMBER("msgsize_default", 8192),
		       NUMBER("msgsize_max", 8192), NUMBER("queues_max", 64))),
	COPIED("nr_open"),
	COPIED("overflowgid"),
	COPIED("overflowuid"),
	COPIED("pipe-max-size"),
	COPIED("pipe-user-pages-hard"),
	COPIED("pipe-user-pages-soft"),
	NUMBER("protected_fifos", 0),
	NUMBER("protected_hardlinks", 1),
	NUMBER("protected_regular", 0),
	NUMBER("protected_symlinks", 0),
	NUMBER("suid_dumpable", 0),
	{0},
};

const struct entry setting_entries[] = {
	FOLDER("abi", ENTRIES(COPIED("sme_default_vector_length"), COPIED("sve_default_vector_length"))),
	FOLDER("fs", file_settings),
	FOLDER("kernel", kernel_settings),
	FOLDER("net", network_settings),
	FOLDER("user", ENTRIES(NUMBER("max_user_namespaces", 0))),
	FOLDER("vm", ENTRIES(COPIED("max_map_count"), COPIED("min_free_kbytes"), COPIED("mmap_min_addr"),
			     NUMBER("nr_hugepages", 0), NUMBER("nr_overcommit_hugepages", 0),
			     COPIED("overcommit_kbytes"), COPIED("overcommit_memory"),
			     COPIED("overcommit_ratio"), COPIED("swappiness"))),
	{0},
};
