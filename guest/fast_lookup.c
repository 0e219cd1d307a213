/* Finding paths and descriptors in the cache. */
#include "guest/fast.h"

#define MAX_NESTED_LINKS 3
#define MAX_LINKS 32
/* Of the processor's time stamps: some tens of microseconds, and a few milliseconds. */
#define TICKS_WITHOUT_PROGRESS 150000
#define MAX_TICKS_OF_WAITING 8000000

/* 0 if it has never had an entry. */
static long find(uint32_t parent, const void *key, unsigned length)
{
	const uint32_t hash = cache_hash(parent, key, length);
	for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
		const uint32_t bucket = __atomic_load_n(&cache()->buckets[cache_bucket(cache(), hash, probe)],
							__ATOMIC_ACQUIRE);
		const struct cache_entry *entry = entry_at(bucket);
		unsigned same = 0;
		if (!bucket)
			break;
		if (((bucket ^ hash) & ~OFFSET_BITS) || entry->parent != parent ||
		    entry->key_length != length)
			continue;
		// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the bytes of a number
		while (same < length && entry->key[same] == ((const char *)key)[same])
			same++;
		if (same == length)
			return bucket & OFFSET_BITS;
	}
	return 0;
}

static long find_unless_gone(uint32_t kind, const void *key, unsigned length)
{
	const long found = find(kind, key, length);
	return found && !(entry_at(found)->flags & ENTRY_GONE) ? found : 0;
}

long find_own_task(void)
{
	int tid = (int)SYSCALL(gettid, 0);
	return find_unless_gone(KEY_IS_TASK, &tid, sizeof(tid));
}

long find_cwd(void)
{
	long task = find_own_task();
	return task ? entry_at(task)->target : 0;
}

static bool is_current(union claim claim)
{
	return claim.word && claim.generation == (uint16_t)cache()->generation && type_of(claim.entry);
}

/* What has been opened with no trap, and the supervisor may not know of yet. */
static union claim find_claim(int fd, const struct cache_stat *host)
{
	union claim claim = {0};
	if (S_ISREG(host->mode)) {
		claim.word = __atomic_load_n(&own_state()->opened[(unsigned)fd % REMEMBERED_FDS].word,
					     __ATOMIC_RELAXED);
		return is_current(claim) && is_host_file_of(claim.entry, host) ? claim : (union claim){0};
	}
	if (S_ISDIR(host->mode) && own_state()->has_marks && host->device == cache()->placeholder_device)
		for (unsigned i = 0; i < SHARED_PLACEHOLDERS; i++)
			if (cache()->placeholders[i].inode == host->inode)
				claim.word = __atomic_load_n(&marks()->claims[i].word, __ATOMIC_ACQUIRE);
	return claim;
}

long find_file(int fd, struct cache_stat *host, struct open_file *file)
{
	*file = (struct open_file){0};
	const long err = fd == CHANNEL_FD ? -EBADF : stat_host(fd, host);
	if (err)
		return err;
	const union claim claim = find_claim(fd, host);
	if (claim.word) {
		*file = (struct open_file){is_current(claim) ? claim.entry : 0, ENTRY_UNREAD};
		return 1;
	}
	const long found = find_unless_gone(KEY_IS_FILE, host, 2 * sizeof(uint64_t));
	if (found)
		*file = (struct open_file){entry_at(found)->target, entry_at(found)->flags};
	return found != 0;
}

bool may_lock_on_host(int fd)
{
	struct cache_stat host;
	const long task = find_own_task();
	if (!task || !(entry_at(task)->flags & ENTRY_HAS_LOCKS))
		return false;
	const long found =
		stat_host(fd, &host) ? 0 : find_unless_gone(KEY_IS_FILE, &host, 2 * sizeof(uint64_t));
	return found && (entry_at(found)->flags & ENTRY_HAS_ONE_BODY) && entry_at(found)->target &&
	       type_of(entry_at(found)->target) == S_IFREG;
}

/* The last name of a path is confirmed by its whole path on the host, so only these need it on the way. */
static __attribute__((noinline)) bool is_sure(long entry)
{
	struct cache_stat st;
	return !is_uncertain(entry) || host_confirms(entry, &st);
}

/* Waking a core that has gone idle can take a millisecond in a virtual machine, so this does not sleep. */
bool wait_for_visit(long dir)
{
	uint32_t progress = __atomic_load_n(&cache()->progress, __ATOMIC_RELAXED);
	if (!progress || (entry_at(dir)->flags & ENTRY_VISITED) || !entry_at(dir)->approval ||
	    !own_state()->has_marks)
		return false;
	__atomic_store_n(&marks()->wanted_folder, entry_at(dir)->approval, __ATOMIC_RELAXED);
	const uint64_t began = time_stamp();
	for (uint64_t now = began, moved = began; progress && now - began < MAX_TICKS_OF_WAITING;
	     now = time_stamp()) {
		if (__atomic_load_n(&entry_at(dir)->flags, __ATOMIC_ACQUIRE) & ENTRY_VISITED)
			return true;
		spin_once();
		if (now - moved < TICKS_WITHOUT_PROGRESS)
			continue;
		const uint32_t before = progress;
		progress = __atomic_load_n(&cache()->progress, __ATOMIC_RELAXED);
		progress = progress == before && progress != PROGRESS_TO_COME ? 0 : progress;
		moved = now;
	}
	return false;
}

bool listing_stands(long dir)
{
	struct cache_stat st;
	const struct cache_listing *listing = at(entry_at(dir)->target);
	return !is_uncertain(dir) || (entry_at(dir)->target && host_confirms(dir, &st) &&
				      is_same_time(st.changed, listing->changed));
}

/* Some file systems take several spellings of a letter that is not ASCII for the same. */
static bool is_missing_from(long dir, const char *name, unsigned length)
{
	while (length && !(name[length - 1] & 0x80))
		length--;
	return !length && listing_stands(dir);
}

/* So that the supervisor learns whether going ahead pays. */
static void note_reached(long dir)
{
	const uint16_t approval = entry_at(dir)->approval;
	const uint8_t reached = MARK_OF_REACHING(cache()->generation);
	if (!(entry_at(dir)->flags & ENTRY_GUESSED) || !approval || !own_state()->has_marks)
		return;
	uint8_t mark = __atomic_load_n(&marks()->files[approval], __ATOMIC_RELAXED);
	/* The number may have gone to a file meanwhile. */
	if (mark != reached && mark != MARK_OF_OPENING &&
	    __atomic_compare_exchange_n(&marks()->files[approval], &mark, reached, false, __ATOMIC_RELAXED,
					__ATOMIC_RELAXED))
		__atomic_fetch_add(&marks()->folders_reached, 1, __ATOMIC_RELAXED);
}

/* Gives an entry, a negative errno, or 0 if the cache cannot tell. */
static long walk(long dir, const char *path, bool follow_last, int nesting, int *links)
{
	for (dir = *path == '/' ? cache()->root : dir; dir;) {
		while (*path == '/')
			path++;
		note_reached(dir);
		if (!*path)
			return dir;
		unsigned length = 0;
		while (path[length] && path[length] != '/' && length <= NAME_MAX)
			length++;
		if (type_of(dir) != S_IFDIR || !(entry_at(dir)->granted & MAY_SEARCH) || length > NAME_MAX)
			return 0;
		/* First, since the folder may be filled while we look. */
		const bool is_filled =
			__atomic_load_n(&entry_at(dir)->flags, __ATOMIC_ACQUIRE) & ENTRY_FILLED;
		long next = dir;
		if (path[0] != '.' || length > 2 || (length == 2 && path[1] != '.'))
			next = find(dir, path, length);
		else if (length == 2)
			next = entry_at(dir)->parent ?: dir;
		if (!next && !is_filled && wait_for_visit(dir))
			continue;
		if (!next)
			return is_filled && is_missing_from(dir, path, length) ? -ENOENT : 0;
		/* The name is also missing if the host has moved its folder, in which a guest may be. */
		if (!type_of(next))
			return (entry_at(next)->flags & ENTRY_ABSENT) && is_sure(next) && is_sure(dir)
				       ? -ENOENT
				       : 0;
		path += length;
		if (type_of(next) == S_IFLNK && (*path || follow_last)) {
			bool is_too_much = nesting == MAX_NESTED_LINKS || ++*links > MAX_LINKS;
			next = is_too_much || !is_sure(next)
				       ? 0
				       : walk(dir, at(entry_at(next)->target), true, nesting + 1, links);
		}
		if (next <= 0 || (*path && type_of(next) != S_IFDIR))
			return next <= 0 ? next : is_uncertain(next) ? 0 : -ENOTDIR;
		dir = next;
	}
	return 0;
}

static __attribute__((noinline)) long find_start(int dir_fd)
{
	struct cache_stat host;
	struct open_file file;
	if (dir_fd == AT_FDCWD)
		return find_cwd();
	find_file(dir_fd, &host, &file);
	return file.name;
}

long resolve(int dir_fd, const char *path, int flags)
{
	size_t length = 0;
	while (path && length < PATH_MAX && path[length])
		length++;
	if (!length || length == PATH_MAX)
		return 0;
	int links = 0;
	return walk(*path == '/' ? 0 : find_start(dir_fd), path, !(flags & AT_SYMLINK_NOFOLLOW), 0, &links);
}
