#include "vfs/store/journal/record.h"

#include <endian.h>

#include "vfs/store/birth.h"
#include "vfs/store/journal/journal.h"

#define VALUE(NAME, field, ...) (&(Record){.value_case = RECORD_VALUE(NAME), .field = __VA_ARGS__})

void message_append(struct buffer *out, const ProtobufCMessage *message)
{
	const size_t size = protobuf_c_message_get_packed_size(message);
	buffer_add(out, &(uint32_t){htole32(size)}, sizeof(uint32_t));
	protobuf_c_message_pack(message, (uint8_t *)buffer_reserve(out, size));
	buffer_set_length(out, out->length + size);
}

bool message_take(struct slice *rest, struct slice *message)
{
	uint32_t size;
	if (rest->size < sizeof(size))
		return false;
	memcpy(&size, rest->data, sizeof(size));
	*message = (struct slice){rest->data + sizeof(size), le32toh(size)};
	if (message->size > rest->size - sizeof(size))
		return false;
	*rest = (struct slice){message->data + message->size, rest->size - sizeof(size) - message->size};
	return true;
}

static ProtobufCBinaryData bytes_of(const char *text)
{
	return (ProtobufCBinaryData){text ? strlen(text) : 0, (uint8_t *)text};
}

void record_append(struct buffer *out, Trapbox__Store__Record__Kind kind, uint64_t id, const char *name,
		   const Record *value)
{
	Record record = value ? *value : (Record){0};
	record.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&trapbox__store__record__descriptor);
	record.kind = kind;
	record.id = id;
	record.name = bytes_of(name);
	message_append(out, &record.base);
}

/* Most records fit, and then decoding takes nothing from the heap. */
struct arena {
	size_t used;
	_Alignas(16) char bytes[2048];
};

static void *arena_take(void *data, size_t size)
{
	struct arena *arena = data;
	if (size >= sizeof(arena->bytes) - arena->used)
		return xalloc(size + 1);
	void *taken = arena->bytes + arena->used;
	arena->used += roundup(size, 16);
	return taken;
}

static void arena_return(void *data, void *taken)
{
	const struct arena *arena = data;
	if ((uintptr_t)taken - (uintptr_t)arena->bytes >= sizeof(arena->bytes))
		free(taken);
}

bool record_decode(struct slice bytes, bool (*use)(const Record *record, void *context), void *context)
{
	struct arena arena;
	arena.used = 0;
	ProtobufCAllocator allocator = {arena_take, arena_return, &arena};
	Record *record = trapbox__store__record__unpack(&allocator, bytes.size, bytes.data);
	bool is_good = record && use(record, context);
	trapbox__store__record__free_unpacked(record, &allocator);
	return is_good;
}

static bool is_recording(const struct store *store)
{
	return store->journal && !store->is_replaying;
}

static void add(struct store *store, Trapbox__Store__Record__Kind kind, uint64_t id, const char *name,
		const Record *value)
{
	record_append(journal_transaction(store->journal), kind, id, name, value);
}

void record_layer(struct store *store, const struct layer *layer, bool exists)
{
	if (!is_recording(store))
		return;
	const struct layer_spec *spec = &layer->spec;
	const Record *value = VALUE(LAYER, layer,
				    STORE_MESSAGE(Layer, layer, spec->role, bytes_of(spec->guest_path),
						  bytes_of(spec->host_path), spec->flags, spec->owners,
						  spec->uid, spec->gid));
	add(store, RECORD_KIND(LAYER), layer->top->id, NULL, exists ? value : NULL);
}

void record_inode(struct store *store, const struct inode *inode, bool with_xattrs)
{
	if (!is_recording(store))
		return;
	const struct stat *attr = &inode->attr;
	add(store, RECORD_KIND(INODE), inode->id, NULL,
	    VALUE(INODE, inode,
		  STORE_MESSAGE(Inode, inode, attr->st_mode, attr->st_uid, attr->st_gid, attr->st_nlink,
				attr->st_ino, attr->st_rdev, attr->st_size, attr->st_atim.tv_sec,
				attr->st_atim.tv_nsec, attr->st_mtim.tv_sec, attr->st_mtim.tv_nsec,
				attr->st_ctim.tv_sec, attr->st_ctim.tv_nsec, !!inode->origin,
				bytes_of(inode->origin), inode->is_opaque, bytes_of(inode->link_target),
				inode->epoch, inode->is_spare, inode->has_checksum, inode->checksum,
				birth_of(attr).tv_sec, birth_of(attr).tv_nsec, inode->loses_set_id)));
	const struct xattr *xattr;
	LL_FOREACH(with_xattrs ? inode->xattrs : NULL, xattr)
		record_xattr(store, inode, xattr->name, &xattr->value);
}

void record_end_of_inode(struct store *store, const struct inode *inode)
{
	if (!is_recording(store))
		return;
	const struct xattr *xattr;
	LL_FOREACH(inode->xattrs, xattr)
		record_xattr(store, inode, xattr->name, NULL);
	add(store, RECORD_KIND(INODE), inode->id, NULL, NULL);
}

void record_xattr(struct store *store, const struct inode *inode, const char *name,
		  const struct buffer *value)
{
	if (is_recording(store))
		add(store, RECORD_KIND(XATTR), inode->id, name,
		    value ? VALUE(XATTR, xattr, {value->length, (uint8_t *)buffer_text(value)}) : NULL);
}

void record_dentry(struct store *store, const struct dentry *dentry, bool exists)
{
	if (is_recording(store))
		add(store, RECORD_KIND(DENTRY), dentry->folder->id, dentry->name,
		    exists ? VALUE(DENTRY, dentry, dentry->inode ? dentry->inode->id : 0) : NULL);
}

void record_link(struct store *store, const struct layer *layer, const struct host_link *link, bool exists)
{
	if (!is_recording(store))
		return;
	const Record *value = VALUE(LINK, link,
				    STORE_MESSAGE(Link, link, link->inode ? link->inode->id : 0,
						  link->names_removed, link->host_links));
	add(store, RECORD_KIND(LINK), layer->top->id, link->key.text, exists ? value : NULL);
}

void record_base(struct store *store, const struct layer *layer, const struct base *base, bool exists)
{
	if (!is_recording(store))
		return;
	const struct version *version = &base->version;
	const Record *value = VALUE(
		VERSION, version,
		STORE_MESSAGE(Base, base, version->number, version->size, version->links, version->mode,
			      version->modified.tv_sec, version->modified.tv_nsec, version->changed.tv_sec,
			      version->changed.tv_nsec, base->copy ? base->copy->id : 0, version->checksum));
	add(store, RECORD_KIND(BASE), layer->top->id, base->path, exists ? value : NULL);
}

void record_move(struct store *store, const struct layer *layer, const struct move *move, bool exists)
{
	if (is_recording(store))
		add(store, RECORD_KIND(MOVE), layer->top->id, move->from,
		    exists ? VALUE(MOVE, move, STORE_MESSAGE(Move, move, bytes_of(move->to), move->number))
			   : NULL);
}
