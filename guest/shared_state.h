/*
 * How code in the guest reaches the cache and the descriptor channel. These are inline because the tracer
 * takes any instruction of fast_*.c to be part of a fast call, so the loader needs copies of its own.
 */
#pragma once

#include "guest/channel.h"
#include "guest/fast_frame.h"
#include "guest/guest.h"
#include "guest/name_cache.h"

#define MSG_DONTWAIT 0x40
#define MSG_CMSG_CLOEXEC 0x40000000

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

static inline const struct cache_header *cache(void)
{
	uintptr_t address = (uintptr_t)__ehdr_start + CACHE_OFFSET;
	return (const struct cache_header *)address;
}

/* Without one the loader is mapped as it was built, with nothing behind it. */
static inline bool has_fast_path(void)
{
	return ((const Elf64_Ehdr *)__ehdr_start)->e_type == ET_EXEC;
}

#define REMEMBERED_FDS 128

/* Each process has its own, which starts as zeros. */
struct fast_private {
	bool has_marks;
	bool next_open_traps;               /* so that the supervisor sees that it is crowded */
	bool leaves_numbers_alone;          /* it has had a standard stream closed */
	union claim opened[REMEMBERED_FDS]; /* a hint of what that descriptor is */
};

static inline struct fast_private *own_state(void)
{
	return (struct fast_private *)((uintptr_t)__ehdr_start + PRIVATE_OFFSET);
}

static inline struct marks *marks(void)
{
	return (struct marks *)((uintptr_t)__ehdr_start + MARKS_OFFSET);
}

/* 0 if the descriptor channel cannot be used. */
static inline uint64_t channel_mark(void)
{
	if (!has_fast_path() || !cache()->channel_inode || cache()->is_off || cache()->checks_tasks)
		return 0;
	struct cache_stat st;
	st.device = st.inode = 0;
	if (SYSCALL(fstat, CHANNEL_FD, &st, FSTAT_OF_HOST))
		return CHANNEL_MARK_LACKING;
	return st.device == cache()->channel_device && st.inode == cache()->channel_inode ? CHANNEL_MARK : 0;
}

/* Descriptors that could not be taken stay in `rights` as they were. */
static inline void channel_receive(struct channel_rights *rights, bool close_on_exec)
{
	char byte;
	long data[] = {(long)&byte, 1};
	long message[] = {0, 0, (long)data, 1, (long)rights, sizeof(*rights), 0}; /* struct msghdr */
	SYSCALL(recvmsg, CHANNEL_FD, message, MSG_DONTWAIT | (close_on_exec ? MSG_CMSG_CLOEXEC : 0),
		CHANNEL_MARK);
}
