/*
 * Looks up all of a folder for a process that seems to want much of it. A trap costs as much as several
 * lookups, and a process that has wanted many folders whole is believed sooner. For one that
 * walks a tree, the folders below are done between other requests, so with a core to spare the two run side
 * by side.
 */
#include "emulation/core/events.h"
#include "emulation/core/fd/folders.h"
#include "emulation/fast/cached_listings.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/name_cache.h"

#define MAX_LOOKUPS 4096U
#define LOOKUPS_PER_TRAP 6U
#define MAX_TRUST 256U
#define MAX_TRUST_UNLISTED 12U
#define TRAPS_BEFORE_LISTING 4U
/* For every two folders that it has listed. */
#define FILES_OF_A_WALK 8U
#define FOLDERS_OF_A_WALK 3U
#define MAX_LEVELS_ABOVE 8U
#define FOLDERS_BEFORE_GOING_AHEAD 12U
/* As in slow start, each folder that a guest reaches earns more, so little is done in vain.
 */
#define FIRST_FOLDERS_AHEAD 4
#define FOLDERS_PER_REACHED 3
#define NAMES_OF_A_FOLDER 32 /* a larger one counts as several */
#define MAX_FOLDERS_AHEAD 256
/* Names that a process waits for at each trap of its walk. */
#define HEAD_START 192
#define NAMES_FOR_A_LISTING 8
#define MAX_BYTES_AHEAD (32 << 10)
#define MAX_BYTES_WANTED (256 << 10)
/* For a guess at how many names a folder has. */
#define BYTES_PER_NAME 64

static void begin_counting(const struct task *task, struct vfs_node *dir)
{
	const uint32_t generation = fast_path_of(task->sandbox)->cache->generation;
	if (dir->cached.counted_in == generation)
		return;
	dir->cached.counted_in = generation;
	dir->cached.traps = 0;
	dir->cached.is_filled = false;
	/* Or an interpreter that listed it once would have it filled anew for every cell. */
	dir->cached.listed_by = 0;
}

/* Proxied I/O writes back what was mapped at times of its own. */
static void settle(const struct task *task, struct vfs_node *node)
{
	if (!task->sandbox->relays_files)
		name_cache_settle(node);
}

static void note_progress(const struct sandbox *sandbox)
{
	uint32_t *progress = &fast_path_of(sandbox)->cache->progress;
	if (*progress)
		__atomic_store_n(progress, *progress + 2, __ATOMIC_RELAXED);
}

static void flag_folder(struct vfs_node *dir, uint16_t flag)
{
	const struct name_cache *names = dir->mount->vfs->cache;
	if (name_cache_entry(dir))
		__atomic_or_fetch(&entry_at(&names->memory, name_cache_entry(dir))->flags, flag,
				  __ATOMIC_RELEASE);
}

/* The oldest make way. */
static void expect(struct task *task, struct vfs_node *dir)
{
	struct look_ahead *ahead = &fast_path_of(task->sandbox)->ahead;
	struct waiting_folder *waiting = &ahead->folders[ahead->end++ % MAX_WAITING_FOLDERS];
	vfs_unref(waiting->dir);
	*waiting = (struct waiting_folder){vfs_ref(dir), task->process->pid};
	ahead->count = MIN(ahead->count + 1, MAX_WAITING_FOLDERS);
}

static bool is_far_in_walk(const struct fast_process *learned)
{
	return MAX(learned->folders_listed, learned->folders_filled) >= FOLDERS_BEFORE_GOING_AHEAD;
}

static bool is_walking(const struct fast_process *learned)
{
	return learned->folders_listed >= FOLDERS_OF_A_WALK || is_far_in_walk(learned);
}

static void look_up(struct task *task, struct vfs_node *dir, const struct vfs_listing *listing,
		    bool only_folders)
{
	const struct fast_process *learned = fast_process(task->process);
	struct look_ahead *ahead = &fast_path_of(task->sandbox)->ahead;
	struct vfs_user user = task_user(task);
	unsigned left = vfs_permission(dir, &user, X_OK) ? 0 : MAX_LOOKUPS;
	AUTO_FREE struct vfs_node **below = NULL;
	size_t below_count = 0;
	bool is_whole = !only_folders;
	/* What a lookup finds hidden here is not the guest's doing. */
	const bool met_hidden = current_request.met_hidden;
	dir->cached.is_filled |= !only_folders;
	ahead->names_done += NAMES_FOR_A_LISTING;
	FOR_EACH_LISTED(entry, listing) {
		struct vfs_node *node;
		if (!left || is_dot_or_dot_dot(entry->d_name) || (only_folders && entry->d_type != DT_DIR))
			continue;
		left--;
		ahead->names_done++;
		note_progress(task->sandbox);
		if (entry->d_type == DT_REG && name_cache_glance(dir, entry->d_name))
			continue;
		const int err = vfs_lookup(dir, entry->d_name, &node);
		is_whole &= !err && name_cache_entry(node);
		if (err)
			continue;
		settle(task, node);
		if (vfs_is_dir(node) && node->cached.listed_by != task->process->pid && is_walking(learned) &&
		    !streq(node->name, ".git"))
			APPEND(below, below_count) = node;
	}
	/* A lookup can empty the cache. */
	if (is_whole && left && dir->cached.counted_in == fast_path_of(task->sandbox)->cache->generation)
		cached_listing_note_filled(dir, listing);
	flag_folder(dir, ENTRY_VISITED);
	while (below_count)
		expect(task, below[--below_count]);
	current_request.met_hidden = met_hidden;
}

static void visit(struct task *task, struct vfs_node *dir, bool is_wanted)
{
	const struct fast_process *learned = fast_process(task->process);
	struct vfs_user user = task_user(task);
	struct vfs_listing listing = {0};
	if (!name_cache_entry(dir) || (!is_wanted && (dir->cached.listed_by == task->process->pid ||
						      dir->attr->st_size > MAX_BYTES_AHEAD)))
		return;
	begin_counting(task, dir);
	dir->cached.listed_by = task->process->pid;
	if (!dir->cached.is_filled && dir->attr->st_size <= MAX_BYTES_WANTED &&
	    vfs_permission(dir, &user, R_OK) == 0 && listing_from_cache(dir, &listing) == 0)
		look_up(task, dir, &listing,
			!learned->uses_what_it_lists && learned->folders_filled < FOLDERS_BEFORE_GOING_AHEAD);
	flag_folder(dir, ENTRY_VISITED);
	buffer_free(&listing.entries);
}

/* False if it has to wait for a trap, or is at the end. */
static void earn(struct look_ahead *ahead, int64_t folders)
{
	ahead->folders_left = (int)MIN(ahead->folders_left + folders, MAX_FOLDERS_AHEAD);
}

/* The folder that a guest is waiting for, if any. */
static struct vfs_node *take_wanted(struct fast_path *fast)
{
	struct look_ahead *ahead = &fast->ahead;
	struct marks *marks = fast->approvals.marks;
	const uint32_t reached = __atomic_load_n(&marks->folders_reached, __ATOMIC_RELAXED);
	earn(ahead, (int64_t)(reached - ahead->reached) * FOLDERS_PER_REACHED);
	ahead->reached = reached;
	const uint32_t number = __atomic_load_n(&marks->wanted_folder, __ATOMIC_RELAXED)
					? __atomic_exchange_n(&marks->wanted_folder, 0, __ATOMIC_RELAXED)
					: 0;
	struct vfs_node *dir = approved_folder(&fast->approvals, number);
	/* Or a guest could keep us at work for nothing. */
	const bool is_done = dir && dir->cached.counted_in == fast->cache->generation &&
			     dir->cached.listed_by == ahead->walker;
	return is_done ? NULL : dir;
}

/* False if it has to wait for a trap, or is at the end. */
static bool advance(struct fast_path *fast)
{
	struct look_ahead *ahead = &fast->ahead;
	if (!fast->sandbox->vfs.cache)
		return false;
	struct waiting_folder next = {vfs_ref(take_wanted(fast)), ahead->walker};
	const bool is_wanted = next.dir, met_hidden = current_request.met_hidden;
	if (!is_wanted && (!ahead->count || ahead->folders_left <= 0))
		return false;
	if (!is_wanted) {
		ahead->count--;
		next = ahead->folders[--ahead->end % MAX_WAITING_FOLDERS];
		ahead->folders[ahead->end % MAX_WAITING_FOLDERS].dir = NULL;
	}
	struct task *task = task_find(fast->sandbox, next.pid);
	const unsigned done_before = ahead->names_done;
	if (task)
		visit(task, next.dir, is_wanted);
	if (!is_wanted && ahead->names_done != done_before) {
		ahead->folders_left -= 1 + (int)(ahead->names_done - done_before) / NAMES_OF_A_FOLDER;
		flag_folder(next.dir, ENTRY_GUESSED);
	}
	current_request.met_hidden = met_hidden;
	vfs_unref(next.dir);
	return true;
}

/* The task that was answered wakes on this core, and in a virtual machine Linux is slow to use an idle one.
 */
static bool leave_this_core(void)
{
	cpu_set_t allowed, others;
	const int core = sched_getcpu();
	if (core < 0 || sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) < 2)
		return false;
	others = allowed;
	CPU_CLR(core, &others);
	return sched_setaffinity(0, sizeof(others), &others) == 0 &&
	       sched_setaffinity(0, sizeof(allowed), &allowed) == 0;
}

static void take_turn(struct io_op *op, int result UNUSED)
{
	struct fast_path *fast = CONTAINER_OF(op, struct fast_path, ahead.turn);
	if (fast->cache->progress == PROGRESS_TO_COME)
		fast->cache->progress = leave_this_core() ? PROGRESS_TO_COME + 2 : 0;
	vfs_tidy(&fast->sandbox->vfs);
	if (fast->cache->progress && advance(fast))
		reactor_post(fast->sandbox->reactor, op);
	else
		fast->cache->progress = 0;
}

/* Of "0.20 0.18 0.12 1/80 11206", the tasks that are running. That may still count the one that has trapped.
 */
static bool has_core_to_spare(void)
{
	AUTO_BUFFER struct buffer load = {0};
	cpu_set_t allowed;
	const char *slash = read_file_at(AT_FDCWD, "/proc/loadavg", &load, SMALLEST_PAGE_BYTES)
				    ? NULL
				    : strrchr(buffer_text(&load), '.');
	return slash && sched_getaffinity(0, sizeof(allowed), &allowed) == 0 &&
	       strtol(strchrnul(slash, ' '), NULL, 10) <= CPU_COUNT(&allowed);
}

void prefetch_go_on(struct task *task)
{
	struct fast_path *fast = fast_path_of(task->sandbox);
	struct look_ahead *ahead = &fast->ahead;
	const bool was_beside = fast->cache->progress && task->process->pid == ahead->walker;
	if (ahead->has_new) {
		earn(ahead, ahead->walker == task->process->pid ? 1 : FIRST_FOLDERS_AHEAD);
		ahead->walker = task->process->pid;
	}
	fast->cache->progress = was_beside ? 0 : fast->cache->progress;
	if (!ahead->has_new && !was_beside)
		return;
	const unsigned start = ahead->names_done, names = ahead->has_new ? HEAD_START : 0;
	ahead->has_new = false;
	while (ahead->names_done - start < names && advance(fast))
		;
	if (!ahead->count || ahead->folders_left <= 0 || task->process->thread_count > 1 ||
	    !has_core_to_spare())
		return;
	fast->cache->progress = PROGRESS_TO_COME;
	ahead->turn.done = take_turn;
	if (ahead->turn.state == IO_IDLE)
		reactor_post(task->sandbox->reactor, &ahead->turn);
}

void prefetch_stop(struct fast_path *fast)
{
	reactor_cancel(fast->sandbox->reactor, &fast->ahead.turn);
	for (size_t i = 0; i < MAX_WAITING_FOLDERS; i++)
		vfs_unref(TAKE(fast->ahead.folders[i].dir));
}

/* The walk will come back to the folders that it listed before it was known for one. */
static void expect_siblings(struct task *task, const struct vfs_node *dir, unsigned levels)
{
	struct vfs_node *above = dir->parent;
	if (!levels || !above || above->cached.listed_by != task->process->pid ||
	    above->attr->st_size > MAX_BYTES_WANTED)
		return;
	expect_siblings(task, above, levels - 1);
	struct vfs_listing listing = {0};
	if (name_cache_entry(above) && listing_from_cache(above, &listing) == 0)
		look_up(task, above, &listing, true);
	buffer_free(&listing.entries);
}

void prefetch_note_listing(struct task *task, struct vfs_node *dir, const struct vfs_listing *listing)
{
	struct fast_process *learned = fast_process(task->process);
	if (!name_cache_entry(dir))
		return;
	begin_counting(task, dir);
	dir->cached.listed_by = task->process->pid;
	const bool has_descended = dir->parent && dir->parent->cached.listed_by == task->process->pid;
	learned->folders_listed += has_descended;
	if (has_descended && learned->folders_listed == FOLDERS_OF_A_WALK)
		expect_siblings(task, dir, MAX_LEVELS_ABOVE);
	if (learned->folders_listed < FOLDERS_OF_A_WALK || dir->cached.is_filled)
		return;
	look_up(task, dir, listing, !learned->uses_what_it_lists);
	fast_path_of(task->sandbox)->ahead.has_new = is_far_in_walk(learned);
}

static unsigned count_names(const struct vfs_listing *listing)
{
	unsigned count = 0;
	FOR_EACH_LISTED(entry, listing)
		count++;
	return count;
}

void prefetch_note_use(struct task *task, struct vfs_node *node)
{
	struct fast_process *learned = fast_process(task->process);
	struct vfs_node *dir = node->parent;
	if (!dir || !name_cache_entry(dir))
		return;
	settle(task, node);
	begin_counting(task, dir);
	if (dir->cached.is_filled || dir->cached.traps == UINT16_MAX)
		return;
	const unsigned traps = ++dir->cached.traps;
	const bool is_listed = dir->cached.listed_by == task->process->pid;
	learned->files_of_walk += is_listed && !vfs_is_dir(node);
	learned->uses_what_it_lists |=
		learned->folders_listed >= FOLDERS_OF_A_WALK &&
		learned->files_of_walk >= FILES_OF_A_WALK * learned->folders_listed / 2;
	const unsigned trust = is_listed && learned->uses_what_it_lists
				       ? MAX_TRUST
				       : MIN(1 + learned->folders_filled * learned->folders_filled / 16,
					     MAX_TRUST_UNLISTED),
		       worth = traps * trust * LOOKUPS_PER_TRAP;
	/* It is listed for nothing only at each doubling. */
	const bool is_due = !(traps & (traps - 1)) || trust == MAX_TRUST;
	if (!is_due || worth < TRAPS_BEFORE_LISTING * LOOKUPS_PER_TRAP ||
	    dir->attr->st_size > (off_t)SMALLEST_PAGE_BYTES + (off_t)worth * BYTES_PER_NAME)
		return;
	struct vfs_listing listing = {0};
	const bool met_hidden = current_request.met_hidden;
	if (listing_from_cache(dir, &listing) == 0 && MIN(count_names(&listing), MAX_LOOKUPS) <= worth) {
		look_up(task, dir, &listing, false);
		fast_path_of(task->sandbox)->ahead.has_new = is_far_in_walk(learned);
		learned->folders_filled = MIN(learned->folders_filled + 1, MAX_TRUST);
		learned->uses_what_it_lists |= is_listed && is_far_in_walk(learned) && !vfs_is_dir(node);
	}
	current_request.met_hidden = met_hidden;
	buffer_free(&listing.entries);
}
