/*
 * The owners, modes and link counts of an image's files, which are never put on the host. They are in a hash
 * table, by path, in a file at the top of the tree. Only the slots that are needed are read, so it costs
 * nothing at the start.
 */
#pragma once

#include "base/files.h"

/* In a layer that would be a whiteout, so no image has a file of this name. */
#define RECORDS_NAME ".wh..records"

struct file_record {
	uint64_t key; /* 0 in a free slot */
	uint32_t mode, uid, gid, device;
	uint32_t links;  /* of a folder: how many of its names are devices, or have other names */
	uint32_t number; /* of a file with several names. The host's would change with a copy of the cache */
};

struct records_heading {
	char first_line[48];
	uint64_t seed, slot_count;
};

struct records {
	struct records_heading heading;
	int fd;
	const char *map; /* or NULL */
};

/* Takes over `fd`, which may be an error. Gives EPROTO for a format that is not ours. A guest's file is not
 * mapped, since it may shrink. */
int records_open(int fd, bool is_guests, struct records **records);
void records_close(struct records **records);
/* Turns the host's attributes of "" or "/a/b" into the image's. */
void records_present(const struct records *records, const char *path, struct stat *st);

/* Whether the host lists all in that folder with the types and numbers that the image has. */
bool records_are_plain_in(const struct records *records, const char *folder);

/* These make the file. The seed keeps an image from choosing paths that collide. */
void records_begin(struct buffer *table, size_t count, uint64_t seed);
int records_add(struct buffer *table, const char *path, struct file_record record);
