/* The beginning and the end of a store. */
#pragma once

#include "vfs/store/store.h"

/*
 * The caller has locked the folder, unless it only looks. Reports what fails, and changes nothing in a store
 * that is damaged. Whatever the result, end with store_close().
 */
int store_open(struct store *store, const char *folder, enum store_mode mode);
/* The same in two steps, for a folder of another kind. Takes over both. */
void store_init(struct store *store, const char *path, struct store_folder top, struct store_folder bodies);
int store_load(struct store *store, enum store_mode mode);
/* For one who is less confined than the last to write its folder: from now on it opens only plain files. */
void store_distrust(struct store *store);
/* Writes a journal for a scratch store, which is a kept one from then on. */
int store_keep(struct store *store);
/* An error means that the last changes are not on disk. */
int store_finish(struct store *store);
void store_close(struct store *store);
