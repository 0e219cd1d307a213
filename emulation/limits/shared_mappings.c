/*
 * Shared anonymous memory is a file in the kernel that lasts while any page of it is mapped. No counter shows
 * the pages that are not, so each is charged at its full size. maps calls them all /dev/zero, each with its
 * own inode.
 */
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/host_task.h"
#include "emulation/core/table.h"
#include "emulation/limits/meters.h"

#define MAX_MAPS_BYTES (32 << 20)
#define MIN_MAPPINGS_BEFORE_RESCAN 256
#define ZERO_DEVICE makedev(1, 5)

struct shared_mapping {
	uint64_t inode, size, writer;
	bool seen;
	UT_hash_handle hh;
};

uint64_t shared_mappings_bytes(const struct sandbox *sandbox)
{
	return limits_of(sandbox)->shared_mapping_bytes;
}

void shared_mappings_charge(struct sandbox *sandbox, job_charger *charge)
{
	FOR_EACH_IN_TREE(member, sandbox)
		for (const struct shared_mapping *each = limits_of(member)->shared_mappings; each;
		     each = each->hh.next) {
			struct job *job = writer_job(sandbox, member, each->writer);
			if (job)
				charge(job, each->size);
		}
}

/*
 * Another thread may have cut a new mapping short before we look, so it is taken for the largest under way.
 */
static uint64_t largest_under_way(const struct sandbox *sandbox)
{
	uint64_t largest = 0;
	FOR_EACH_TASK(task, sandbox)
		largest = MAX(largest, limited_task(task)->mapping_size);
	return largest;
}

static bool note_mapping(const struct task *task, uint64_t inode, uint64_t extent)
{
	struct sandbox *sandbox = task->sandbox;
	struct limits *limits = limits_of(sandbox);
	struct shared_mapping *mapping;
	HASH_FIND(hh, limits->shared_mappings, &inode, sizeof(inode), mapping);
	bool is_new = !mapping;
	if (is_new) {
		mapping = NEW(struct shared_mapping);
		*mapping = (struct shared_mapping){.inode = inode,
						   .size = largest_under_way(sandbox) ?: extent,
						   .writer = writer_of(task)};
		HASH_ADD(hh, limits->shared_mappings, inode, sizeof(inode), mapping);
		limits->shared_mapping_bytes += mapping->size;
	}
	mapping->seen = true;
	return is_new;
}

/* 1 if it has one that was not known, 0 if not, or a negative errno. */
static int scan(const struct task *task)
{
	AUTO_BUFFER struct buffer maps = {0};
	int err =
		read_file_at(AT_FDCWD, short_printf("/proc/%d/maps", task->tid).text, &maps, MAX_MAPS_BYTES);
	bool found_new = false;
	FOR_EACH_LINE(line, &maps) {
		const char *name = strpbrk(line, "/[");
		if (!name || !(streq(name, "/dev/zero (deleted)") || starts_with(name, "[anon_shmem:")))
			continue;
		char *next;
		uint64_t start = strtoull(line, &next, 16), end = strtoull(next + 1, &next, 16);
		uint64_t offset = strtoull(strchrnul(next + 1, ' '), &next, 16);
		uint64_t inode = strtoull(strchrnul(next + 1, ' '), NULL, 10);
		found_new |= note_mapping(task, inode, offset + end - start);
	}
	return err && !means_task_is_leaving(err) ? err : found_new;
}

void shared_mappings_rescan(struct sandbox *sandbox)
{
	struct limits *limits = limits_of(sandbox);
	struct shared_mapping *mapping, *next;
	HASH_ITER(hh, limits->shared_mappings, mapping, next)
		mapping->seen = false;
	bool saw_all = true;
	FOR_EACH_PROCESS(process, sandbox)
		if (process->thread_count)
			saw_all &= scan(process_any_task(process)) >= 0;
	HASH_ITER(hh, limits->shared_mappings, mapping, next) {
		if (mapping->seen || !saw_all)
			continue;
		limits->shared_mapping_bytes -= mapping->size;
		HASH_DEL(limits->shared_mappings, mapping); // NOLINT(clang-analyzer-unix.Malloc)
		free(mapping);
	}
	limits->rescan_threshold = 2 * (size_t)HASH_COUNT(limits->shared_mappings);
}

void shared_mappings_prune(struct sandbox *sandbox)
{
	if (limits_of(sandbox)->shared_mappings)
		shared_mappings_rescan(sandbox);
}

void shared_mappings_destroy(struct sandbox *sandbox)
{
	HASH_FREE_ALL(limits_of(sandbox)->shared_mappings, free);
	limits_of(sandbox)->shared_mapping_bytes = 0;
}

void limits_note_stop(struct task *task)
{
	if (!limited_task(task)->mapping_size)
		return;
	const struct limits *limits = limits_of(task->sandbox);
	/* If the new mapping is gone from here already, a child may have it. */
	if (scan(task) <= 0 ||
	    HASH_COUNT(limits->shared_mappings) > MAX(limits->rescan_threshold, MIN_MAPPINGS_BEFORE_RESCAN))
		shared_mappings_rescan(task->sandbox);
	limited_task(task)->mapping_size = 0;
}

static bool maps_zero_device(const struct call *call)
{
	struct descriptor descriptor;
	return descriptor_find(call->task, arg_int(call, 4), &descriptor) == 0 &&
	       S_ISCHR(descriptor.host.st_mode) && descriptor.host.st_rdev == ZERO_DEVICE;
}

/* As on a host with no huge pages, no allowance of locked memory, and no persistent memory. */
static int refusal_of(int flags)
{
	return flags & MAP_HUGETLB  ? -ENOMEM
	       : flags & MAP_LOCKED ? -EPERM
	       : flags & MAP_SYNC   ? -EOPNOTSUPP
				    : -EINVAL;
}

/* Continuing is harmless: mmap grants nothing that the descriptor does not. It is only being counted. */
struct verdict sys_mmap(struct call *call)
{
	struct sandbox *sandbox = sandbox_of(call);
	const uint64_t size = roundup(MIN(call->args[1], (uint64_t)1 << 56), page_bytes());
	const int flags = arg_int(call, 3);
	if (flags & ~ALLOWED_MAP_FLAGS)
		return reply_error(refusal_of(flags));
	if (!sandbox->vfs.quota || !(flags & MAP_SHARED) ||
	    !((flags & MAP_ANONYMOUS) || maps_zero_device(call)))
		return reply_continue_at_once();
	if (!memory_meter_admit(sandbox, size)) {
		limit_note_refusal(sandbox, LIMIT_MEMORY);
		return reply_error(-ENOMEM);
	}
	limited_task(call->task)->mapping_size = size;
	/* It stops as the call returns, and then the mapping has an inode. */
	call->transport->interrupt(call);
	return reply_continue_at_once();
}
