/*
 * Answers calls from the cache, without leaving the guest. Whatever is unusual or not known is a miss, and
 * the call then traps as it always would. It does nothing that cannot be done twice or undone, so it can be
 * abandoned at any instruction. It keeps to the general registers.
 */
#include <linux/time.h>

#include "guest/fast.h"
#include "guest/wait_stamp.h"

#define MAX_DEPTH 64
#define MAX_ATTEMPTS 8
#define ACCESS_MODES 7

/* The entry looks here first. */
const bool fast_serves[ROW_LIMIT] = {
#define SERVED(name) [__NR_##name] = true,
#include "guest/served_calls.def"
#undef SERVED
};

static void copy_bytes(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile char *)to)[i] = ((const char *)from)[i];
}

/* For a call that needs no attributes. */
static long resolve_surely(int dir_fd, const char *path, int flags)
{
	struct cache_stat st;
	const long found = resolve(dir_fd, path, flags);
	return found <= 0 || !is_uncertain(found) || host_confirms(found, &st) ? found : 0;
}

static long miss_unless_error(long found)
{
	return found < 0 ? found : FAST_MISS;
}

static bool is_before(struct cache_time a, struct cache_time b)
{
	return a.seconds != b.seconds ? a.seconds < b.seconds : a.nanoseconds < b.nanoseconds;
}

/* Gives the entry of the file's name, 0 if it has none, or FAST_MISS. */
static long stat_descriptor(int fd, struct cache_stat *st)
{
	struct open_file file;
	const long is_known = find_file(fd, st, &file), name = file.name;
	if (is_known < 0 || (cache()->has_stream_files && S_ISFIFO(st->mode) && MAY_BE_OUTPUT_FILE(fd)))
		return FAST_MISS;
	if (is_known ? file.flags & ENTRY_NAMELESS : st->device == cache()->pipe_device) {
		st->uid = cache()->uid;
		st->gid = cache()->gid;
		return 0;
	}
	if (!name || !(entry_at(name)->flags & ENTRY_DESCRIBED))
		return FAST_MISS;
	if (is_uncertain(name))
		return (S_ISDIR(st->mode) ? host_confirms(name, st) : present_uncertain(name, st))
			       ? name
			       : FAST_MISS;
	if ((file.flags & ENTRY_STAND_IN) && !(entry_at(name)->flags & ENTRY_COMPLETE))
		return FAST_MISS;
	const struct cache_stat *known = &attributes_of(name)->st;
	if (type_of(name) != S_IFREG || (file.flags & ENTRY_STAND_IN)) {
		*st = *known;
		return name;
	}
	st->device = known->device;
	st->inode = known->inode;
	st->links = known->links;
	st->mode = known->mode;
	st->uid = known->uid;
	st->gid = known->gid;
	st->born_seconds = known->born_seconds;
	st->born_nanoseconds = known->born_nanoseconds;
	if (is_before(st->changed, known->changed))
		st->changed = known->changed;
	return name;
}

static long stat_at(int dir_fd, const char *path, int flags, struct cache_stat *st)
{
	if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT))
		return FAST_MISS;
	if ((flags & AT_EMPTY_PATH) && (!path || !*path))
		return stat_descriptor(dir_fd, st);
	long found = resolve(dir_fd, path, flags);
	if (found <= 0 || !(entry_at(found)->flags & ENTRY_COMPLETE))
		return miss_unless_error(found);
	if (is_uncertain(found))
		return host_confirms(found, st) ? found : FAST_MISS;
	*st = attributes_of(found)->st;
	return found;
}

static long answer_stat(int dir_fd, const char *path, int flags, struct cache_stat *out)
{
	struct cache_stat st;
	long found = stat_at(dir_fd, path, flags, &st);
	st.born_seconds = st.born_nanoseconds = 0;
	if (found >= 0)
		*out = st;
	return found < 0 ? found : 0;
}

static struct statx_timestamp statx_time(struct cache_time time)
{
	return (struct statx_timestamp){time.seconds, (uint32_t)time.nanoseconds, 0};
}

static uint32_t major_of(uint64_t device)
{
	return (device >> 8 & 0xfff) | (device >> 32 & ~0xfffU);
}

static uint32_t minor_of(uint64_t device)
{
	return (device & 0xff) | (device >> 12 & 0xffffff00);
}

static long answer_statx(int dir_fd, const char *path, int flags, unsigned mask, struct statx *out)
{
	struct cache_stat st;
	long found = mask & STATX__RESERVED ? FAST_MISS : stat_at(dir_fd, path, flags, &st);
	if (found < 0)
		return found;
	for (size_t i = 0; i < sizeof(*out) / sizeof(long); i++)
		((volatile long *)out)[i] = 0;
	__asm__ volatile("" ::: "memory");
	out->stx_mask = STATX_BASIC_STATS | STATX_MNT_ID;
	out->stx_blksize = st.block_size;
	out->stx_attributes =
		found && (entry_at(found)->flags & ENTRY_MOUNT_ROOT) ? STATX_ATTR_MOUNT_ROOT : 0;
	out->stx_attributes_mask = STATX_ATTR_MOUNT_ROOT;
	out->stx_nlink = st.links;
	out->stx_uid = st.uid;
	out->stx_gid = st.gid;
	out->stx_mode = st.mode;
	out->stx_ino = st.inode;
	out->stx_size = st.size;
	out->stx_blocks = st.blocks;
	out->stx_atime = statx_time(st.accessed);
	out->stx_ctime = statx_time(st.changed);
	out->stx_mtime = statx_time(st.modified);
	if ((mask & STATX_BTIME) && st.born_seconds) {
		out->stx_mask |= STATX_BTIME;
		out->stx_btime = statx_time((struct cache_time){st.born_seconds, st.born_nanoseconds});
	}
	out->stx_rdev_major = major_of(st.special_device);
	out->stx_rdev_minor = minor_of(st.special_device);
	out->stx_dev_major = major_of(st.device);
	out->stx_dev_minor = minor_of(st.device);
	out->stx_mnt_id = found ? entry_at(found)->mount_id : 0;
	return 0;
}

static long answer_access(int dir_fd, const char *path, int mask, int flags)
{
	if ((mask & ~ACCESS_MODES) || (flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW)))
		return FAST_MISS;
	long found = resolve_surely(dir_fd, path, flags);
	/* There it is the host that decides. */
	if (found > 0 && mask && is_uncertain(found))
		return FAST_MISS;
	return found > 0 && type_of(found) && !(mask & ~entry_at(found)->granted) ? 0
										  : miss_unless_error(found);
}

static long answer_readlink(int dir_fd, const char *path, char *out, int size)
{
	long found = size > 0 ? resolve_surely(dir_fd, path, AT_SYMLINK_NOFOLLOW) : 0;
	if (found <= 0 || !type_of(found))
		return miss_unless_error(found);
	if (type_of(found) != S_IFLNK)
		return -EINVAL;
	const char *text = at(entry_at(found)->target);
	int length = 0;
	while (length < size && length < PATH_MAX && text[length])
		length++;
	copy_bytes(out, text, length);
	return length;
}

/* Gives the entry of a file that may have been approved. */
static long answer_open(int dir_fd, const char *path, int flags)
{
	if (cache()->opens_trap || (flags & (O_CREAT | __O_TMPFILE)))
		return FAST_MISS;
	long found = resolve(dir_fd, path, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0);
	return found > 0 && (entry_at(found)->granted & MAY_READ) ? found : miss_unless_error(found);
}

static long answer_getcwd(char *out, size_t room)
{
	long cwd = find_cwd(), step = cwd;
	size_t size = 1;
	for (int depth = 0; step && step != cache()->root; step = entry_at(step)->parent) {
		if (!type_of(step) || ++depth > MAX_DEPTH)
			return FAST_MISS;
		size += 1 + entry_at(step)->key_length;
	}
	if (!step || size == 1 || size > room || size > PATH_MAX)
		return FAST_MISS;
	size_t end = size - 1;
	out[end] = '\0';
	for (step = cwd; end; step = entry_at(step)->parent) {
		size_t length = __atomic_load_n(&entry_at(step)->key_length, __ATOMIC_RELAXED);
		if (length >= end)
			return FAST_MISS;
		end -= length + 1;
		out[end] = '/';
		copy_bytes(out + end + 1, entry_at(step)->key, length);
	}
	return (long)size;
}

/* Gives the size of a listing that has been copied out, but does not yet count as read. */
static long answer_getdents(int fd, uint64_t *out, unsigned room)
{
	struct cache_stat st;
	struct open_file file;
	find_file(fd, &st, &file);
	if (!file.name || type_of(file.name) != S_IFDIR || !(file.flags & (ENTRY_EXHAUSTED | ENTRY_UNREAD)))
		return FAST_MISS;
	if ((file.flags & ENTRY_EXHAUSTED) || SYSCALL(lseek, fd, 0, SEEK_CUR) > 0)
		return 0;
	const struct cache_entry *entry = entry_at(file.name);
	if (!entry->target)
		wait_for_visit(file.name);
	if (!entry->target && entry->approval)
		SYSCALL(prctl, PRCTL_TRAPBOX, REQUEST_LISTING, entry->approval);
	uint32_t place = __atomic_load_n(&entry->target, __ATOMIC_ACQUIRE);
	const struct cache_listing *listing = at(place);
	uint64_t size = __atomic_load_n(&listing->size, __ATOMIC_RELAXED);
	if (!place || !size || size > room || size > MAX_CACHED_LISTING_BYTES)
		return FAST_MISS;
	if (!listing_stands(file.name))
		return FAST_MISS;
	for (size_t i = 0; i < size / sizeof(*out); i++)
		((volatile uint64_t *)out)[i] = ((const uint64_t *)listing->entries)[i];
	return (long)size;
}

static long answer(const struct fast_frame *call)
{
	void *const *pointers = (void *const *)call->args;
	int first = (int)call->args[0], second = (int)call->args[1], third = (int)call->args[2],
	    fourth = (int)call->args[3];
	switch (call->number) {
	case __NR_newfstatat:
		return answer_stat(first, pointers[1], fourth, pointers[2]);
	case __NR_stat:
		return answer_stat(AT_FDCWD, pointers[0], 0, pointers[1]);
	case __NR_lstat:
		return answer_stat(AT_FDCWD, pointers[0], AT_SYMLINK_NOFOLLOW, pointers[1]);
	case __NR_fstat:
		return answer_stat(first, NULL, AT_EMPTY_PATH, pointers[1]);
	case __NR_statx:
		return answer_statx(first, pointers[1], third, fourth, pointers[4]);
	case __NR_openat:
		return answer_open(first, pointers[1], third);
	case __NR_open:
		return answer_open(AT_FDCWD, pointers[0], second);
	case __NR_access:
		return answer_access(AT_FDCWD, pointers[0], second, 0);
	case __NR_faccessat:
		return answer_access(first, pointers[1], third, 0);
	case __NR_faccessat2:
		return answer_access(first, pointers[1], third, fourth);
	case __NR_readlink:
		return answer_readlink(AT_FDCWD, pointers[0], pointers[1], third);
	case __NR_readlinkat:
		return answer_readlink(first, pointers[1], pointers[2], fourth);
	case __NR_getcwd:
		return answer_getcwd(pointers[0], call->args[1]);
	case __NR_getdents64:
		return answer_getdents(first, pointers[1], third);
	case __NR_fcntl:
		return may_lock_on_host(first) ? 1 : FAST_MISS;
	case __NR_getuid:
	case __NR_geteuid:
		return cache()->uid;
	case __NR_getgid:
	case __NR_getegid:
		return cache()->gid;
	default:
		return FAST_MISS;
	}
}

/* The supervisor would need several microseconds to find this out. */
static long inode_of_folder(const struct fast_frame *call)
{
	struct cache_stat host;
	struct open_file file;
	int fd = (int)call->args[0];
	bool is_known = call->number == __NR_openat && fd != AT_FDCWD && find_file(fd, &host, &file) > 0 &&
			S_ISDIR(host.mode);
	return is_known ? (long)host.inode : 0;
}

static bool is_open(const struct fast_frame *call)
{
	return call->number == __NR_openat || call->number == __NR_open;
}

static long answer_consistently(const struct fast_frame *call, uint32_t *generation)
{
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		uint32_t sequence = __atomic_load_n(&cache()->sequence, __ATOMIC_ACQUIRE);
		*generation = cache()->generation;
		long result = sequence % 2 ? FAST_MISS : answer(call);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (sequence % 2 == 0 && __atomic_load_n(&cache()->sequence, __ATOMIC_RELAXED) == sequence)
			return result;
	}
	return FAST_MISS;
}

/* The call is then made from its own site, with that register. */
static long stamp_wait(struct fast_frame *call)
{
	const int timeout = (int)call->args[WAIT_TIMEOUT_ARGUMENT];
	struct __kernel_timespec now = {0};
	if (timeout >= SHORTEST_STAMPED_WAIT && SYSCALL(clock_gettime, CLOCK_MONOTONIC, &now) == 0)
		call->args[WAIT_TIMEOUT_ARGUMENT] =
			wait_stamped(timeout, now.tv_sec * 1000 + now.tv_nsec / 1000000 + 1);
	return FAST_MISS;
}

static long serve(struct fast_frame *call)
{
	if (!cache()->is_off && (call->number == __NR_epoll_wait || call->number == __NR_epoll_pwait))
		return stamp_wait(call);
	if (call->number == __NR_fcntl && (int)call->args[1] != F_SETLK)
		return FAST_MISS;
	if (cache()->is_off || (cache()->checks_tasks && !find_own_task()))
		return FAST_MISS;
	uint32_t generation;
	long result = answer_consistently(call, &generation);
	if (result > 0 && is_open(call))
		result = open_approved(call, generation, result);
	else if (result > 0 && call->number == __NR_getdents64)
		result = finish_listing(call, result);
	else if (result > 0 && call->number == __NR_fcntl) /* to set a lock twice is to set it once */
		result = SYSCALL(fcntl, call->args[0], F_SETLK, call->args[2], LOCK_ON_HOST);
	if (result == FAST_MISS)
		return is_open(call) ? open_by_channel(call, inode_of_folder(call)) : FAST_MISS;
	if (cache()->counts_hits)
		SYSCALL(gettid, GETTID_TELLS_OF_HIT, call->number);
	return result;
}

long fast_call(struct fast_frame *call)
{
	if (!is_open(call))
		return serve(call);
	const long fd = own_state()->next_open_traps ? FAST_MISS : serve(call);
	const bool is_crowded = fd >= CROWDED_FD && fd < CHANNEL_FD;
	/* A needless write would cost each process a page. */
	if (own_state()->next_open_traps != is_crowded)
		own_state()->next_open_traps = is_crowded;
	return fd;
}
