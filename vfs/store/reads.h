/*
 * Which version of each host file the guest has last seen. A guest that then writes what it made of an older
 * version would undo the host's edit, so that is a conflict.
 *
 * Only hashes are kept, and outside the journal: a read changes no file. A snapshot has a link to the
 * file as it was, since its files may have been made from what had been read by then.
 */
#pragma once

#include "vfs/store/store.h"

/* Past this, reads of further files are not noted, and any that the host then changes may have been read. */
#define MAX_READS_NOTED (1U << 21)

/* `path` is below the mount whose top is `top` on the host. With no version, the read is forgotten. */
void reads_note(struct store *store, const char *top, const char *path, const struct version *version);
/* Whether the guest has last seen another version than this. */
bool reads_differ(const struct store *store, const char *top, const char *path,
		  const struct version *version);
bool reads_have(const struct store *store, const char *top, const char *path, const struct version *version);

void reads_load(struct store *store);
/* To and from another process. */
void reads_export(const struct store *store, struct buffer *out);
void reads_import(struct store *store, const char *bytes, size_t size);
/* Adds to the store's file what has been noted since the last call. */
void reads_save(struct store *store);
/* For a tag that is about to be made, and one that has gone. */
void reads_save_for_snapshot(struct store *store, const char *tag);
void reads_forget_snapshot(const struct store *store, const char *tag);
/* What had been read at that snapshot of `from` counts as last read. */
void reads_restore(struct store *store, const struct store *from, const char *tag);
void reads_free(struct store *store);
