/*
 * The kernel's memory in pipes and sockets, for the memory limit. Measuring it is slow, so that is done only
 * when there are enough of them to matter.
 */
#include "base/sort.h"
#include "emulation/limits/meters.h"
#include "emulation/net/network.h"

/*
 * Looking into a pipe would disturb it, so each is charged what it can hold once its user has had the
 * kernel's allowance of larger ones (fs.pipe-user-pages-soft): two pages, and its records.
 */
#define PIPE_BYTES (2 * page_bytes() + (1 << 10))
/* The pipes of a process with no more descriptors than this are small beside the process. */
#define FEW_DESCRIPTORS 64
/* On newer kernels, the largest receive buffer of TCP, and the largest send buffer of its peer. */
#define FULLEST_SOCKET_BYTES (40 << 20)

struct pipe_scan {
	int folder;
	ino_t *inodes;
	size_t count;
};

static int count_entry(const struct dirent64 *entry UNUSED, void *count)
{
	++*(size_t *)count;
	return 0;
}

static struct short_text table_path(const struct task *task)
{
	return short_printf("/proc/%d/fd", task->tid);
}

/* Since Linux 6.2 that is the size of the folder. */
static size_t count_descriptors(const struct task *task)
{
	struct stat st;
	size_t count = 0;
	if (stat(table_path(task).text, &st) == 0 && st.st_size)
		return st.st_size;
	AUTO_CLOSE int folder = open(table_path(task).text, O_PATH | O_CLOEXEC);
	if (folder >= 0)
		visit_folder(folder, count_entry, &count);
	return count;
}

/* NULL if it has few descriptors. A first thread that has exited has no table, though its process has. */
static const struct task *holder_of_many(const struct process *process, size_t *count)
{
	/* It holds none, and an empty table is the slowest to count. */
	if (process->pid == process->sandbox->init_pid)
		return NULL;
	for (const struct task *task = process->threads; task; task = task->next_thread) {
		*count = count_descriptors(task);
		if (*count)
			return *count > FEW_DESCRIPTORS ? task : NULL;
	}
	return NULL;
}

static int note_pipe(const struct dirent64 *entry, void *context)
{
	struct pipe_scan *scan = context;
	struct stat st;
	if (fstatat(scan->folder, entry->d_name, &st, 0) == 0 && S_ISFIFO(st.st_mode))
		APPEND(scan->inodes, scan->count) = st.st_ino;
	return 0;
}

static void drop_repeats(struct pipe_scan *scan)
{
	if (!scan->count)
		return;
	qsort(scan->inodes, scan->count, sizeof(ino_t), compare_inodes);
	size_t kept = 1;
	for (size_t i = 1; i < scan->count; i++)
		if (scan->inodes[i] != scan->inodes[kept - 1])
			scan->inodes[kept++] = scan->inodes[i];
	scan->count = kept;
}

static uint64_t pipe_bytes(const struct sandbox *sandbox)
{
	struct pipe_scan scan = {0};
	size_t count;
	FOR_EACH_PROCESS(process, sandbox) {
		const struct task *task = holder_of_many(process, &count);
		AUTO_CLOSE int folder = scan.folder =
			task ? open(table_path(task).text, O_PATH | O_CLOEXEC) : -1;
		if (folder < 0)
			continue;
		visit_folder(scan.folder, note_pipe, &scan);
		drop_repeats(&scan);
	}
	free(scan.inodes);
	return (uint64_t)scan.count * PIPE_BYTES;
}

static uint64_t most_pipe_bytes(const struct sandbox *sandbox)
{
	uint64_t total = 0;
	size_t count;
	FOR_EACH_PROCESS(process, sandbox)
		if (holder_of_many(process, &count))
			total += (uint64_t)count * PIPE_BYTES;
	return total;
}

uint64_t buffers_bytes(struct sandbox *sandbox, uint64_t room)
{
	if (!limits_of(sandbox)->values[LIMIT_MEMORY])
		return 0;
	uint64_t most_in_pipes = 0, most_in_sockets = 0, total = 0;
	FOR_EACH_IN_TREE(member, sandbox) {
		most_in_pipes += most_pipe_bytes(member);
		most_in_sockets += (uint64_t)network_socket_count(member) * FULLEST_SOCKET_BYTES;
	}
	if (most_in_pipes + most_in_sockets <= room)
		return 0;
	FOR_EACH_IN_TREE(member, sandbox)
		total += network_queued_bytes(member);
	if (most_in_pipes && most_in_pipes + total > room)
		FOR_EACH_IN_TREE(member, sandbox)
			total += pipe_bytes(member);
	return total;
}
