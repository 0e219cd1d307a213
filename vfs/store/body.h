/*
 * Bodies: the files in a store that hold the contents, size and times of regular files. Guests read and write
 * them at native speed.
 *
 * A body is named by its inode and by the epoch in which it was made, and is frozen when that epoch ends. The
 * first change after that goes to a body of the present epoch. One of the two has to be a copy. While the
 * guest has the file open, the snapshot gets the copy, so that descriptors, mappings and locks from before
 * and after all stay on one file.
 */
#pragma once

#include "vfs/store/journal/segment.h"

/* Such a name is a copy in the making. */
#define BODY_DRAFT_NAME "draft"
/* Of a body that a fork has ever linked to. Another sandbox may have it open even after its link has gone. */
#define SHARED_BODY_MODE 0400

bool body_name_parse(const char *name, struct body *body);
struct short_text body_of(const struct inode *inode);
/* The name that it has, or will get, in the present epoch. */
struct short_text next_body_of(const struct store *store, const struct inode *inode);

/* Whether a snapshot or a fork may have it too. */
static inline bool body_is_frozen(const struct store *store, const struct inode *inode)
{
	return inode->epoch < store->epoch.number;
}

/* These two give descriptors. A body that is missing gives EIO. */
int body_create(struct store *store, struct inode *inode, int flags);
int body_open(const struct store *store, const struct inode *inode, int flags);
/* Makes its body from these bytes. */
int body_write(struct store *store, struct inode *inode, const void *data, size_t size);
void body_remove(struct store *store, struct inode *inode);

/* Takes size and times from the body, which the guest writes without us. */
void body_take_attributes(const struct store *store, struct inode *inode, const struct stat *st);
int body_refresh(const struct store *store, struct inode *inode);

void body_note_writer(struct store *store, struct inode *inode);
void body_forget_writer(struct store *store, struct inode *inode);
/* Whether it is open or mapped for writing anywhere. Where leases are not to be had, any may be. */
bool body_has_writer(struct store *store, struct inode *inode);

int contents_checksum(int fd, uint32_t *checksum);
/* Whether it is a spare that the guest has not written. */
bool body_is_as_its_base(struct store *store, const struct layer *layer, struct inode *inode);

/* A descriptor of a new file among the bodies, in place of any of that name. */
int body_create_named(const struct store *store, const char *name);
/* Makes `name` a copy of `from`, with its times, or leaves nothing. */
int body_copy(const struct store *store, int from, const char *name, bool with_contents);
/* For a frozen one, open as `fd`. Gives a lock if the same host file is to go on as the body, else EBUSY. */
int body_lock_to_thaw(const struct store *store, int fd);
/* With that lock. If the store has snapshots, it has been copied to BODY_DRAFT_NAME for them. */
int body_thaw_in_place(struct store *store, struct inode *inode);
/* For a frozen one that has been copied to next_body_of(). */
void body_thaw_to_copy(struct store *store, struct inode *inode);
/* Just after an epoch has ended: leaves copies in place of the bodies that can still be written. */
int bodies_part_from_writers(struct store *store);
