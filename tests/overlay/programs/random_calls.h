/*
 * Makes seeded random file calls below the current folder and prints each result, so that two runs can be
 * compared line by line. No path or link that it makes can lead out of that folder.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
/* Times that a call has set are below this. Any other is printed as "now". */
#define MAX_SET_TIME 1000000

/* The sorted names in a folder, as scandirat gives them. */
struct names {
	struct dirent **entries;
	int count;
};

struct names names_in(int dir_fd, const char *path);
void names_free(struct names names);
uint32_t checksum(const void *data, size_t size);
void print_attributes(const struct stat *st, bool exact);
void print_xattrs(const char *path);
/* Without `exact`, leaves out times and which names are one file. Makes all that it meets readable. */
void print_tree(bool exact);
