/* What the files of the fast path share. An entry is named by its offset in the cache. */
#pragma once

#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <linux/stat.h>

#include "guest/shared_state.h"

#define MAY_READ 4
#define MAY_SEARCH 1

/* The offset may be torn. */
static inline const void *at(long offset)
{
	return (const char *)cache() + (offset & (CACHE_BYTES - 8));
}

static inline const struct cache_entry *entry_at(long offset)
{
	return at(offset);
}

static inline const struct cache_attributes *attributes_of(long entry)
{
	return at(entry_at(entry)->attributes);
}

static inline unsigned type_of(long entry)
{
	return entry_at(entry)->flags & ENTRY_PRESENT ? attributes_of(entry)->st.mode & S_IFMT : 0;
}

static inline bool is_uncertain(long entry)
{
	return entry_at(entry)->flags & ENTRY_UNCERTAIN;
}

static inline bool is_same_time(struct cache_time a, struct cache_time b)
{
	return a.seconds == b.seconds && a.nanoseconds == b.nanoseconds;
}

static inline bool is_host_file_of(long entry, const struct cache_stat *host)
{
	return host->inode == attributes_of(entry)->host_inode &&
	       host->device == attributes_of(entry)->host_device;
}

static inline int open_flags_of(const struct fast_frame *call)
{
	return (int)call->args[call->number == __NR_openat ? 2 : 1];
}

static inline long stat_host(int fd, struct cache_stat *host)
{
	host->device = host->inode = host->mode = 0;
	return SYSCALL(fstat, fd, host, FSTAT_OF_HOST);
}

/* fast_lookup.c */
struct open_file {
	long name; /* 0 if it has none in the cache */
	unsigned flags;
};
long find_own_task(void);
long find_cwd(void);
bool may_lock_on_host(int fd);
/* Fills in what the host says of the descriptor. Gives 1 if the cache knows it, else 0 or a negative errno.
 */
long find_file(int fd, struct cache_stat *host, struct open_file *file);
/* True if the supervisor has just come there, ahead of a walk. */
bool wait_for_visit(long dir);
/* Whether what the cache says of the names in a folder is so on the host. */
bool listing_stands(long dir);
/* Gives an entry, which may be uncertain, or a negative errno, or 0 if the cache cannot tell. */
long resolve(int dir_fd, const char *path, int flags);

/* fast_approved.c */
/* Whether the host agrees with an uncertain entry. If that is present, `st` gets its attributes of now. */
bool host_confirms(long entry, struct cache_stat *st);
/* The same for what the host has said of a descriptor, which `st` comes in as. */
bool present_uncertain(long entry, struct cache_stat *st);

/* These give the result of the call, or FAST_MISS. */
long fast_call(struct fast_frame *call);
/* For a call that has effects, once the cache has told of its entry or listing. */
long open_approved(struct fast_frame *call, uint32_t generation, long entry);
long open_by_channel(struct fast_frame *call, uint64_t folder_inode);
long finish_listing(struct fast_frame *call, uint64_t size);
