/*
 * Making and removing a file are the dearest things that the host does for a store. Once a guest has done a
 * few dozen, a helper process makes empty bodies ahead on another core, and removes those that have ended.
 * Nobody waits for it: what it has not done yet is done as if there were none.
 *
 * Only a store without a journal has one, since any other must account for each body after a crash.
 */
#pragma once

#include "vfs/store/store.h"

/* The id for a new regular file, whose empty body is there already. 0 if there is none. */
uint64_t body_helper_take(struct store *store);
/* False if the caller has to remove that body itself. */
bool body_helper_remove(struct store *store, const struct inode *inode);
/* Removes what it has made in vain or left undone. It is not started again. */
void body_helper_stop(struct store *store);
