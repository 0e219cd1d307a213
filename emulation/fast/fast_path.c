#include "emulation/fast/fast_path.h"

#include <elf.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "emulation/core/arch/addresses.h"
#include "emulation/core/events.h"
#include "emulation/fast/channel.h"
#include "emulation/fast/name_cache.h"
#include "emulation/files/locks.h"
#include "emulation/files/stream_files.h"
#include "emulation/measure/stats.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/lower.h"
#include "vfs/fs/overlay/overlay.h"

#define LOADER_ADDRESS_BITS (LOADER_ADDRESS_RANGE - LOADER_ALIGNMENT)
#define MAPPED_CACHE_BYTES (CACHE_BYTES + CACHE_SLACK)
/* With a page before it, so that no mapping of a guest's ends just where the filter's guard begins. */
#define MAPPED_TABLE_BYTES (LARGEST_PAGE_BYTES + TABLE_BYTES)
#define TABLE_OFFSET (CACHE_OFFSET + MAPPED_CACHE_BYTES + LARGEST_PAGE_BYTES)
#define FILE_BYTES (TABLE_OFFSET + TABLE_BYTES)

_Static_assert(MAPPED_CACHE_BYTES % LARGEST_PAGE_BYTES == 0, "the table must start at a page");
_Static_assert(MARKS_OFFSET + sizeof(struct marks) <= CACHE_OFFSET, "they must not overlap");

struct loader_head {
	Elf64_Ehdr file;
	Elf64_Phdr segments[3], stack;
	struct fast_layout layout;
};

static Elf64_Phdr segment_to_read(uint64_t offset, uint64_t address, uint64_t size)
{
	return (Elf64_Phdr){PT_LOAD, PF_R, offset, address, .p_filesz = size, .p_memsz = size};
}

/*
 * Rewritten sites jump to one address in every process, so it is chosen here, once. The kernel maps the table
 * as a part of the exec, so no code of a guest's ever runs without it.
 */
static int fix_loader(struct fast_path *fast, int loader)
{
	struct loader_head head;
	uint64_t random;
	if (pread(loader, &head, sizeof(head), 0) != sizeof(head) ||
	    getrandom(&random, sizeof(random), 0) < 0)
		return -EIO;
	uint64_t address = fast->sandbox->loader.address =
		LOWEST_LOADER_ADDRESS + (random & LOADER_ADDRESS_BITS);
	fast->layout = head.layout;
	head.file.e_type = ET_EXEC;
	head.file.e_entry += address;
	head.segments[1] = head.segments[0];
	head.segments[1].p_vaddr = address;
	head.segments[0] = segment_to_read(TABLE_OFFSET - LARGEST_PAGE_BYTES,
					   TABLE_ADDRESS - LARGEST_PAGE_BYTES, MAPPED_TABLE_BYTES);
	head.segments[2] = segment_to_read(CACHE_OFFSET, address + CACHE_OFFSET, MAPPED_CACHE_BYTES);
	return or_errno(MIN(pwrite(loader, &head, sizeof(head), 0), 0))
		       ?: or_errno(ftruncate(loader, FILE_BYTES));
}

bool fast_path_lies_within(const struct sandbox *sandbox, uint64_t start, uint64_t end)
{
	const uint64_t loader = sandbox->loader.address;
	return fast_path_of(sandbox) &&
	       ((start < TABLE_ADDRESS + TABLE_BYTES && end > TABLE_ADDRESS - LARGEST_PAGE_BYTES) ||
		(start < loader + CACHE_OFFSET + MAPPED_CACHE_BYTES && end > loader));
}

static dev_t device_of_pipes(void)
{
	int ends[2];
	struct stat st;
	if (pipe2(ends, O_CLOEXEC))
		return 0;
	AUTO_CLOSE int reader = ends[0], writer = ends[1];
	return fstat(reader, &st) ? 0 : st.st_dev;
}

/* `ulimit -f` holds for a memfd too. */
static bool cache_fits_in_a_file(void)
{
	struct rlimit limit;
	return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= FILE_BYTES;
}

int fast_path_start(struct sandbox *sandbox, int loader)
{
	const struct observer *observer = sandbox->observer;
	const bool is_wanted = fast_path_setting(sandbox)->is_wanted && !(observer && observer->wants_looks);
	/* A child has the filter of the outermost, so it must have a table of its own where that trusts one.
	 */
	if (sandbox->parent ? !fast_path_of(sandbox->parent) : !is_wanted || !cache_fits_in_a_file())
		return 0;
	AUTO_FREE struct fast_path *fast = NEW(struct fast_path);
	fast->sandbox = sandbox;
	int err = fix_loader(fast, loader);
	if (err)
		return err;
	fast->cache = mmap(NULL, FILE_BYTES - CACHE_OFFSET, PROT_READ | PROT_WRITE, MAP_SHARED, loader,
			   CACHE_OFFSET);
	/* Init starts as a copy of us, and must not keep a way to write it even until its exec. */
	if (fast->cache == MAP_FAILED || madvise(fast->cache, FILE_BYTES - CACHE_OFFSET, MADV_DONTFORK))
		return or_errno(-1);
	fast->cache->uid = sandbox->uid;
	fast->cache->gid = sandbox->gid;
	fast->cache->counts_hits = stats_of(sandbox);
	fast->cache->has_stream_files = stream_files_of(sandbox)->all;
	fast->cache->pipe_device = device_of_pipes();
	fast->cache->opens_trap = observer && observer->screen;
	err = approvals_start(&fast->approvals, sandbox, fast->cache,
			      (char *)fast->cache + TABLE_OFFSET - CACHE_OFFSET);
	const struct vfs_user user = sandbox_user(sandbox);
	name_cache_start(&sandbox->vfs, fast->cache, &fast->approvals, &user);
	sandbox->loader.extra_bytes = CACHE_OFFSET - PRIVATE_OFFSET + MAPPED_CACHE_BYTES + MAPPED_TABLE_BYTES;
	sandbox->vfs.may_move_on_host = approvals_may_move;
	fast_path_setting(sandbox)->running = TAKE(fast);
	channel_start(sandbox);
	if (!is_wanted)
		fast_path_turn_off(sandbox);
	return err;
}

void fast_path_turn_off(struct sandbox *sandbox)
{
	name_cache_stop(&sandbox->vfs);
}

void fast_path_destroy(struct sandbox *sandbox)
{
	if (!fast_path_of(sandbox))
		return;
	prefetch_stop(fast_path_of(sandbox));
	approvals_destroy(&fast_path_of(sandbox)->approvals);
	name_cache_stop(&sandbox->vfs);
	channel_destroy(sandbox);
	munmap(fast_path_of(sandbox)->cache, FILE_BYTES - CACHE_OFFSET);
	fast_path_free_images(fast_path_of(sandbox));
	free(TAKE(fast_path_setting(sandbox)->running));
}

static bool all_are(const struct id_set *ids, uint32_t id)
{
	return ids->real == id && ids->effective == id && ids->fs == id;
}

static bool has_usual_groups(const struct task *task)
{
	const size_t count = task->credentials->group_count;
	return count == task->sandbox->group_count &&
	       (!count ||
		memcmp(task->credentials->groups, task->sandbox->groups, count * sizeof(gid_t)) == 0);
}

/* Whether it sees files as the cache shows them. */
static bool is_usual(const struct task *task)
{
	const struct sandbox *sandbox = task->sandbox;
	const struct credentials *ids = task->credentials;
	return all_are(&ids->uid, sandbox->uid) && all_are(&ids->gid, sandbox->gid) &&
	       task->fs->root == sandbox->vfs.root &&
	       (sandbox->uid == 0 ? task_has_capability(task, CAP_DAC_OVERRIDE) : has_usual_groups(task));
}

void fast_path_note_seen(struct task *task)
{
	if (fast_path_of(task->sandbox))
		fast_task(task)->seen_in = fast_path_of(task->sandbox)->approvals.table.era;
}

void fast_path_forget_task(const struct task *task)
{
	channel_recall(task);
	name_cache_unset(&task->sandbox->vfs, KEY_IS_TASK, &task->tid, sizeof(task->tid));
}

void fast_path_note_task(struct task *task)
{
	struct sandbox *sandbox = task->sandbox;
	if (!sandbox->vfs.cache)
		return;
	if (is_usual(task)) {
		name_cache_set(&sandbox->vfs, KEY_IS_TASK, &task->tid, sizeof(task->tid), task->fs->cwd,
			       fast_process(task->process)->has_record_locks ? ENTRY_HAS_LOCKS : 0);
		return;
	}
	/* What has been approved is for the usual ones. */
	if (!fast_path_of(sandbox)->cache->checks_tasks) {
		fast_path_of(sandbox)->cache->checks_tasks = true;
		TELL_CACHE(&sandbox->vfs, empty, &sandbox->vfs);
	}
	name_cache_unset(&sandbox->vfs, KEY_IS_TASK, &task->tid, sizeof(task->tid));
}

void fast_path_forget_file(struct sandbox *sandbox, struct file_id id)
{
	name_cache_unset(&sandbox->vfs, KEY_IS_FILE, &id, sizeof(id));
}

void fast_path_note_stream_files(struct sandbox *sandbox, bool has_any)
{
	if (fast_path_of(sandbox))
		fast_path_of(sandbox)->cache->has_stream_files = has_any;
}

void fast_path_note_file(struct sandbox *sandbox, const struct guest_file *file)
{
	if (!sandbox->vfs.cache)
		return;
	struct vfs_node *node = file->node;
	unsigned flags = (node ? 0 : ENTRY_NAMELESS) | (file->is_exhausted ? ENTRY_EXHAUSTED : 0) |
			 (file->is_read_by_guest ? ENTRY_UNREAD : 0);
	const struct vfs_node *source = node ? lower_source(node) : NULL;
	bool is_own_body = node && same_file(file->id, source->inode ? source->inode->file : source->host);
	if (node && !is_own_body)
		flags |= ENTRY_STAND_IN;
	if (is_own_body && vfs_type(node) == S_IFREG && !locks_may_lie_elsewhere(sandbox, file))
		flags |= ENTRY_HAS_ONE_BODY;
	/* One from before a copy-up has the old size and the new mode, so it has to trap. */
	bool is_old_reader = node && vfs_type(node) == S_IFREG && source->inode && !is_own_body;
	if (is_old_reader || (!node && file->kind->is_placeholder))
		fast_path_forget_file(sandbox, file->id);
	else
		name_cache_set(&sandbox->vfs, KEY_IS_FILE, &file->id, sizeof(file->id), node, flags);
}
