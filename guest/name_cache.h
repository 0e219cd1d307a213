/*
 * The cache of names and attributes that the supervisor writes and the fast path reads.
 *
 * It is part of the loader's file, so every exec maps it, read-only and private. The supervisor never reads
 * anything there that a guest could have written. Offsets count from its start, and 0 means none.
 *
 * Readers take no lock. A new entry is complete before its bucket points to it. Any other change is made
 * while `sequence` is odd, and a reader that sees it move throws away what it has read.
 */
#pragma once

#include <stdbool.h>

#include "guest/approved.h"

#define CACHE_BYTES (8U << 20)
/* Mapped past the end, so that a torn read of the last entry stays inside. */
#define CACHE_SLACK 65536U
#define MAX_CACHE_BUCKETS 65536U
/* A key is in one of this many buckets, from where its hash points. Those that are made to collide are left
 * out. */
#define MAX_PROBES 64
/* A bucket has the upper bits of the hash above the offset. */
#define OFFSET_BITS (CACHE_BYTES - 1)
#define MAX_CACHED_LISTING_BYTES 32768U

/* With this in its third register, fstat passes, and tells the fast path which host file a descriptor is. */
#define FSTAT_OF_HOST 0x74726170626f7866ULL
/* With this in its fourth register, F_SETLK passes. */
#define LOCK_ON_HOST 0x74726170626f786bULL
/* In the first register of a gettid, with the number of a call that the cache answered in the second. */
#define GETTID_TELLS_OF_HIT 0x74726170626f7868ULL

/* The old entries are still there, but what is opened now would be missed by the last reading of the marks.
 */
#define IS_BEING_EMPTIED(generation) ((generation) % 2 == 0)

/* The supervisor is on its way to another core. */
#define PROGRESS_TO_COME 1

/* The `parent` of the entries that are not names. */
enum {
	KEY_IS_FILE = 1, /* a host device and inode; `target` is the name's entry */
	KEY_IS_TASK,     /* a thread id; `target` is the entry of its working folder, if that has one */
};

enum {
	ENTRY_ABSENT = 1 << 0,
	ENTRY_PRESENT = 1 << 1,   /* the type is right, and so is a link's text */
	ENTRY_DESCRIBED = 1 << 2, /* so are the attributes that only the supervisor changes, and `granted` */
	ENTRY_COMPLETE = 1 << 3,  /* so are the size and the times: nobody can have it open for writing */
	ENTRY_MOUNT_ROOT = 1 << 4,
	ENTRY_NAMELESS = 1 << 5,  /* of a file: it is as the host says, but for its owner */
	ENTRY_EXHAUSTED = 1 << 6, /* of an open folder: its listing has been read to the end */
	ENTRY_STAND_IN = 1 << 7,  /* of a file: its size and times are not those of the name */
	/* Of an open folder: it has been read if the host's position is not 0. Whoever reads it moves that
	 * on. */
	ENTRY_UNREAD = 1 << 8,
	ENTRY_UNCERTAIN =
		1 << 9,         /* it is in a write-through mount, so the host has to confirm it each time */
	ENTRY_STORED = 1 << 10, /* its host file is the sandbox's own */
	ENTRY_FILLED = 1 << 11, /* of a folder: each of its names has an entry, so any other is absent */
	ENTRY_HAS_ONE_BODY = ENTRY_FILLED, /* of a file: the host alone can tell whether a lock is free */
	ENTRY_HAS_LOCKS = ENTRY_FILLED,    /* of a task: its process has set a record lock */
	ENTRY_GONE = 1 << 12,              /* it says nothing, but keeps its bucket */
	/* Of a folder: the supervisor has been there ahead of a walk, so nothing more will come. */
	ENTRY_VISITED = 1 << 13,
	ENTRY_IS_PARENT = 1 << 14, /* of another entry */
	ENTRY_GUESSED = 1 << 15,   /* of a folder: no guest had asked for that visit */
};

/* Of an uncertain folder: the supervisor has a descriptor of it, and so cannot lose it if the host moves it.
 */
#define IS_PINNED 8

struct cache_attributes {
	struct cache_stat st;
	uint64_t host_device, host_inode; /* of the file that the entry's slot should lead to */
};

struct cache_entry {
	uint32_t parent;
	uint32_t target; /* for a link, its text; for a folder, its listing, if that is known */
	uint32_t attributes;
	uint32_t slot;     /* in the table of approved paths */
	uint16_t approval; /* its number, if it may be opened with no trap */
	uint16_t mount_id;
	uint16_t flags;
	uint8_t granted; /* R_OK, W_OK, X_OK and IS_PINNED */
	uint8_t key_length;
	char key[];
};

struct cache_listing {
	uint64_t size;
	struct cache_time changed; /* of the folder */
	char entries[];            /* as getdents64 gives them */
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): `progress` has a cache line to itself
struct cache_header {
	uint32_t sequence;
	uint32_t generation; /* moves on when emptying begins, and again when it ends */
	uint32_t root;
	uint32_t uid, gid;
	uint64_t pipe_device;
	uint64_t channel_device, channel_inode; /* 0 if there is no descriptor channel */
	bool is_off;
	bool has_stream_files; /* a pipe on stdout or stderr may stand for a file */
	bool has_lockers;      /* some task has ENTRY_HAS_LOCKS */
	bool counts_hits;      /* for --stats */
	bool opens_trap;       /* someone wants to know even of those that fail */
	bool checks_tasks; /* some task has other ids or another root, and only those that do not have entries
			    */
	uint32_t placeholder_count;
	uint64_t placeholder_device;
	struct {
		uint64_t inode;
		uint32_t slot; /* 0 while no folder is approved */
	} placeholders[SHARED_PLACEHOLDERS];
	uint32_t bucket_mask;
	/* 0 unless the supervisor is going ahead of a walk, and then it moves on with each name. */
	_Alignas(64) uint32_t progress;
	_Alignas(64) uint32_t buckets[MAX_CACHE_BUCKETS];
};

static inline uint32_t cache_bucket(const struct cache_header *cache, uint32_t hash, unsigned probe)
{
	return ((hash >> 7) + probe) & cache->bucket_mask & (MAX_CACHE_BUCKETS - 1);
}

static inline uint32_t cache_hash(uint32_t parent, const char *key, unsigned length)
{
	uint32_t hash = parent * 0x9e3779b1U;
	for (unsigned i = 0; i < length; i++)
		// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the bytes of a number
		hash = (hash ^ (uint8_t)key[i]) * 0x01000193U;
	return (hash ^ hash >> 15) * 0x2c1b3c6dU;
}
