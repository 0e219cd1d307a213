/* Transactions on a store's tree. */
#pragma once

#include "vfs/store/store.h"

/* Call before a change, which must be refused if this fails. One that frees space may dip into the reserve.
 */
int store_begin(struct store *store, bool frees_space);
void store_commit(struct store *store);
/* The same, and the transaction is on disk before any body goes. */
int store_commit_durably(struct store *store);
int store_sync(struct store *store);
int store_empty_temporary_layers(struct store *store);
