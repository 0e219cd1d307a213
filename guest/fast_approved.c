/*
 * Opening and looking at the paths that the supervisor has approved; see approved.h.
 *
 * An approval can be withdrawn at any moment. The supervisor withdraws and then reads the marks, and we open,
 * mark and then see whether it still stands. So it either knows of the descriptor, or we give that up.
 */
#include "guest/fast.h"

#define LAST_STREAM_FD 2
#define PLACEHOLDERS_TO_TRY 3
#define LOCK_AT_ONCE 6 /* LOCK_EX | LOCK_NB */
#define APPROVED_FLAGS (O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_DIRECTORY | O_NOCTTY | KERNEL_O_LARGEFILE)

static long open_slot(uint32_t slot, unsigned how)
{
	return slot ? fast_open(TABLE_ADDRESS + slot % TABLE_BYTES / SLOT_ALIGNMENT * SLOT_ALIGNMENT,
				TABLE_ADDRESS + how * SLOT_ALIGNMENT)
		    : -EPERM;
}

static bool stands(uint32_t slot)
{
	return __atomic_load_n((const char *)TABLE_ADDRESS + slot % TABLE_BYTES, __ATOMIC_ACQUIRE);
}

bool present_uncertain(long entry, struct cache_stat *st)
{
	const struct cache_stat *known = &attributes_of(entry)->st;
	/* A link's text is in the cache, and a file's other names may have been given another owner. */
	if (!is_host_file_of(entry, st) || st->mode != known->mode ||
	    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the kernel filled it
	    (!S_ISDIR(st->mode) && st->links != 1) ||
	    (S_ISLNK(st->mode) && !is_same_time(st->changed, known->changed)))
		return false;
	st->device = known->device;
	st->inode = known->inode;
	st->uid = known->uid;
	st->gid = known->gid;
	st->born_seconds = known->born_seconds;
	st->born_nanoseconds = known->born_nanoseconds;
	return true;
}

bool host_confirms(long entry, struct cache_stat *st)
{
	const uint32_t slot = entry_at(entry)->slot;
	const long fd = own_state()->leaves_numbers_alone ? -EPERM : open_slot(slot, HOW_TO_LOOK);
	/* Another thread may be about to put a stream there, or have done so just now. */
	if (fd >= 0 && fd <= LAST_STREAM_FD) {
		own_state()->leaves_numbers_alone = true;
		if (SYSCALL(fcntl, fd, F_GETFL) & O_PATH)
			fast_close();
		else
			fast_forget();
		return false;
	}
	if (fd < 0)
		return fd == -ENOENT && (entry_at(entry)->flags & ENTRY_ABSENT) && stands(slot);
	const bool is_confirmed =
		type_of(entry) && stat_host((int)fd, st) == 0 && present_uncertain(entry, st);
	fast_close();
	return is_confirmed;
}

/* A host file that has changed goes the slow way, so that stat agrees with what is read. */
static bool is_as_approved(long entry, struct cache_stat *st)
{
	const struct cache_stat *known = &attributes_of(entry)->st;
	if (is_uncertain(entry))
		return present_uncertain(entry, st);
	return is_host_file_of(entry, st) &&
	       ((entry_at(entry)->flags & ENTRY_STORED) ||
		(is_same_time(st->changed, known->changed) && st->size == known->size));
}

static bool could_be_lost(long entry)
{
	return is_uncertain(entry) && type_of(entry) == S_IFDIR &&
	       !(__atomic_load_n(&entry_at(entry)->granted, __ATOMIC_SEQ_CST) & IS_PINNED);
}

static bool is_still_approved(union claim claim, uint32_t generation)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return __atomic_load_n(&entry_at(claim.entry)->approval, __ATOMIC_SEQ_CST) == claim.approval &&
	       !could_be_lost(claim.entry) &&
	       __atomic_load_n(&cache()->generation, __ATOMIC_SEQ_CST) == generation;
}

static bool take_file(int fd, union claim claim)
{
	struct cache_stat st;
	if (stat_host(fd, &st) || !is_as_approved(claim.entry, &st))
		return false;
	__atomic_store_n(&own_state()->opened[(unsigned)fd % REMEMBERED_FDS].word, claim.word,
			 __ATOMIC_RELAXED);
	__atomic_store_n(&marks()->files[claim.approval], MARK_OF_OPENING, __ATOMIC_RELAXED);
	__atomic_store_n(&marks()->groups[claim.approval / MARKS_PER_GROUP], MARK_OF_OPENING,
			 __ATOMIC_SEQ_CST);
	return true;
}

static long open_file(union claim claim, unsigned how)
{
	const long task = cache()->has_lockers ? find_own_task() : 0;
	if (cache()->has_lockers && (!task || (entry_at(task)->flags & ENTRY_HAS_LOCKS)))
		return -EBUSY;
	const long fd = how & HOW_DIRECTORY ? -ENOTDIR : open_slot(entry_at(claim.entry)->slot, how);
	if (fd < 0 || take_file((int)fd, claim))
		return fd;
	fast_close();
	return -ESTALE;
}

/* As the supervisor does: a placeholder is free if it can be locked. */
static long open_folder(union claim claim, unsigned how)
{
	struct cache_stat st;
	const uint32_t count = cache()->placeholder_count;
	if (!count || could_be_lost(claim.entry) ||
	    (is_uncertain(claim.entry) && !host_confirms(claim.entry, &st)))
		return -ESTALE;
	for (int attempt = 0; attempt < PLACEHOLDERS_TO_TRY; attempt++) {
		const uint32_t number =
			__atomic_fetch_add(&marks()->next_placeholder, 1, __ATOMIC_RELAXED) % count;
		const long fd = open_slot(cache()->placeholders[number].slot, how | HOW_DIRECTORY);
		if (fd < 0)
			return fd;
		if (stat_host((int)fd, &st) == 0 && st.inode == cache()->placeholders[number].inode &&
		    SYSCALL(flock, fd, LOCK_AT_ONCE, FLOCK_OF_PLACEHOLDER) == 0) {
			__atomic_store_n(&marks()->claims[number].word, claim.word, __ATOMIC_SEQ_CST);
			return fd;
		}
		fast_close();
	}
	return -EBUSY;
}

long open_approved(struct fast_frame *call, uint32_t generation, long entry)
{
	const int flags = open_flags_of(call);
	const union claim claim = {.entry = entry, entry_at(entry)->approval, generation};
	if (!claim.approval || IS_BEING_EMPTIED(generation) || (flags & ~APPROVED_FLAGS) ||
	    !own_state()->has_marks)
		return FAST_MISS;
	const unsigned how = (flags & O_CLOEXEC ? HOW_CLOEXEC : 0) | (flags & O_NONBLOCK ? HOW_NONBLOCK : 0) |
			     (flags & O_NOFOLLOW ? HOW_NOFOLLOW : 0) |
			     (flags & O_DIRECTORY ? HOW_DIRECTORY : 0);
	const long fd = type_of(entry) == S_IFDIR ? open_folder(claim, how) : open_file(claim, how);
	if (fd < 0)
		return FAST_MISS;
	if (!is_still_approved(claim, generation)) {
		fast_close();
		return FAST_MISS;
	}
	__atomic_store_n(&call->rights.fds[0], (int)fd, __ATOMIC_RELAXED);
	return fd;
}
