/* Where a project has been moved to. Snapshots are never rewritten, so their layers are redirected as they
 * are read. */
#pragma once

#include "vfs/store/store.h"

#define RELOCATIONS_NAME "relocations"

/* These two report what fails. */
int relocations_load(struct store *store);
/* For the layers at or below `from`, now and in every snapshot so far. A read-only store only remembers it.
 */
int relocations_add(struct store *store, const char *from, const char *to);
/* Replaces the paths of the layer whose top has that id. */
void relocations_follow(const struct store *store, uint64_t id, char **guest_path, char **host_path);
void relocations_free(struct store *store);
