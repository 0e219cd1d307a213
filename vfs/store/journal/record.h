/* The records of proto/store.proto: from the tree into the open transaction, and back into the tree. */
#pragma once

#include "proto/store.pb-c.h"
#include "vfs/store/store.h"

typedef Trapbox__Store__Record Record;

#define RECORD_KIND(name) TRAPBOX__STORE__RECORD__KIND__##name
#define RECORD_VALUE(name) TRAPBOX__STORE__RECORD__VALUE_##name
#define STORE_MESSAGE(Type, type, ...)                                                             \
	(&(Trapbox__Store__##Type){PROTOBUF_C_MESSAGE_INIT(&trapbox__store__##type##__descriptor), \
				   __VA_ARGS__})

/* A run of bytes inside a journal. */
struct slice {
	const uint8_t *data;
	size_t size;
};

/* record.c. A message in a transaction comes after its length. */
void message_append(struct buffer *out, const ProtobufCMessage *message);
/* Takes the next from `rest`. False if that is cut short. */
bool message_take(struct slice *rest, struct slice *message);
/* `value` is a record with only its value set, or NULL. */
void record_append(struct buffer *out, Trapbox__Store__Record__Kind kind, uint64_t id, const char *name,
		   const Record *value);
/* Calls `use` with the record, which lasts only that long. False if it is not one, or `use` says so. */
bool record_decode(struct slice bytes, bool (*use)(const Record *record, void *context), void *context);

/* These do nothing for a store that has no journal. With `exists` false, they record that it has gone. */
void record_layer(struct store *store, const struct layer *layer, bool exists);
void record_inode(struct store *store, const struct inode *inode, bool with_xattrs);
void record_end_of_inode(struct store *store, const struct inode *inode);
void record_xattr(struct store *store, const struct inode *inode, const char *name,
		  const struct buffer *value);
void record_dentry(struct store *store, const struct dentry *dentry, bool exists);
void record_link(struct store *store, const struct layer *layer, const struct host_link *link, bool exists);
void record_base(struct store *store, const struct layer *layer, const struct base *base, bool exists);
void record_move(struct store *store, const struct layer *layer, const struct move *move, bool exists);

/* replay.c. Nothing in a record is taken on trust. Layers come before what they hold; no other order matters.
 */
void replay_begin(struct store *store);
/* With `removes`, only its key counts. False if it makes no sense. */
bool replay_record(struct store *store, struct slice bytes, bool removes);
/* False if the records did not add up to a tree. What was wrong has been cut off, so that it is safe to use.
 */
bool replay_end(struct store *store);
