#include "vfs/store/journal/migrate.h"

#include "vfs/store/journal/transaction.h"

/* Numbers are unsigned LEB128. Past its end a reader gives zeros and is marked as damaged. */
struct reader {
	struct slice rest;
	bool has_epochs, is_damaged;
};

uint32_t fnv_1a(const void *data, size_t size)
{
	uint32_t hash = 2166136261U;
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const unsigned char *)data)[i]) * 16777619U;
	return hash;
}

static uint64_t get_number(struct reader *in)
{
	uint64_t number = 0;
	for (unsigned shift = 0; shift < 64 && in->rest.size; shift += 7) {
		uint8_t byte = *in->rest.data++;
		in->rest.size--;
		number |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return number;
	}
	in->is_damaged = true;
	return 0;
}

static void get_numbers(struct reader *in, uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		numbers[i] = get_number(in);
}

/* The length is stored plus one. For 0, the result has no data. */
static ProtobufCBinaryData get_bytes(struct reader *in)
{
	uint64_t size = get_number(in);
	in->is_damaged |= size > in->rest.size + 1;
	if (!size-- || in->is_damaged)
		return (ProtobufCBinaryData){0};
	ProtobufCBinaryData bytes = {size, (uint8_t *)in->rest.data};
	in->rest = (struct slice){in->rest.data + size, in->rest.size - size};
	return bytes;
}

static char *get_text(struct reader *in)
{
	ProtobufCBinaryData bytes = get_bytes(in);
	in->is_damaged |= !bytes.data || memchr(bytes.data, 0, bytes.len);
	return xstrndup(bytes.data ? (char *)bytes.data : "", bytes.len);
}

static void migrate_layer(struct reader *in, uint64_t top, struct buffer *out)
{
	Trapbox__Store__Layer *layer = STORE_MESSAGE(Layer, layer, .role = get_number(in));
	layer->guest_path = get_bytes(in);
	layer->host_path = get_bytes(in);
	layer->owners = get_number(in);
	layer->uid = get_number(in);
	layer->gid = get_number(in);
	layer->flags = get_number(in);
	record_append(out, RECORD_KIND(LAYER), top, NULL,
		      &(Record){.value_case = RECORD_VALUE(LAYER), .layer = layer});
}

static void migrate_inode(struct reader *in, UNUSED uint64_t top, struct buffer *out)
{
	uint64_t n[14];
	get_numbers(in, n, ARRAY_SIZE(n));
	Trapbox__Store__Inode *inode =
		STORE_MESSAGE(Inode, inode, n[1], n[2], n[3], n[4], n[5], n[6], n[7], (int64_t)n[8], n[9],
			      (int64_t)n[10], n[11], (int64_t)n[12], n[13], .origin = get_bytes(in));
	inode->has_origin = !!inode->origin.data;
	inode->is_spare = inode->has_origin && S_ISDIR(inode->mode);
	inode->link_target = get_bytes(in);
	inode->epoch = in->has_epochs ? get_number(in) : 0;
	record_append(out, RECORD_KIND(INODE), n[0], NULL,
		      inode->links ? &(Record){.value_case = RECORD_VALUE(INODE), .inode = inode} : NULL);
}

static void migrate_xattr(struct reader *in, UNUSED uint64_t top, struct buffer *out)
{
	uint64_t id = get_number(in);
	AUTO_FREE char *name = get_text(in);
	Record value = {.value_case = RECORD_VALUE(XATTR), .xattr = get_bytes(in)};
	record_append(out, RECORD_KIND(XATTR), id, name, value.xattr.data ? &value : NULL);
}

static void migrate_name(struct reader *in, UNUSED uint64_t top, struct buffer *out)
{
	uint64_t folder = get_number(in);
	AUTO_FREE char *name = get_text(in);
	bool is_stored = get_number(in);
	Record value = {.value_case = RECORD_VALUE(DENTRY), .dentry = get_number(in)};
	record_append(out, RECORD_KIND(DENTRY), folder, name, is_stored ? &value : NULL);
}

static void migrate_link(struct reader *in, uint64_t top, struct buffer *out)
{
	uint64_t n[5];
	get_numbers(in, n, ARRAY_SIZE(n));
	Record value = {.value_case = RECORD_VALUE(LINK), .link = STORE_MESSAGE(Link, link, n[4], n[3], 0)};
	record_append(out, RECORD_KIND(LINK), top,
		      host_link_key(n[0], (struct timespec){(time_t)n[1], (long)n[2]}).text,
		      n[3] || n[4] ? &value : NULL);
}

static void migrate_baseline(struct reader *in, uint64_t top, struct buffer *out)
{
	AUTO_FREE char *path = get_text(in);
	uint64_t n[8];
	get_numbers(in, n, ARRAY_SIZE(n));
	Trapbox__Store__Base *base = STORE_MESSAGE(Base, base, .number = n[0], n[1], n[2], n[3],
						   (int64_t)n[4], n[5], (int64_t)n[6], n[7], 0);
	record_append(out, RECORD_KIND(BASE), top, path,
		      &(Record){.value_case = RECORD_VALUE(VERSION), .version = base});
}

static bool migrate_transaction(struct reader *in, struct buffer *out)
{
	static void (*const by_type[])(struct reader *, uint64_t, struct buffer *) = {
		NULL,         migrate_layer, migrate_inode,   migrate_xattr,
		migrate_name, migrate_link,  migrate_baseline};
	AUTO_BUFFER struct buffer records = {0};
	while (in->rest.size && !in->is_damaged) {
		uint64_t type = get_number(in), top = get_number(in);
		if (!type || type >= ARRAY_SIZE(by_type))
			return false;
		by_type[type](in, top, &records);
	}
	if (records.length)
		transaction_append(out, &records);
	return !in->is_damaged;
}

static bool take_epoch(const struct buffer *bytes, size_t *offset, struct epoch *epoch)
{
	struct reader in = {0};
	if (transaction_take(bytes, offset, fnv_1a, &in.rest) != TRANSACTION_WHOLE)
		return false;
	uint64_t n[5];
	get_numbers(&in, n, ARRAY_SIZE(n));
	*epoch = (struct epoch){n[0], n[1], n[1] ? n[1] - 1 : 0, n[2], n[3], n[4]};
	return !in.is_damaged && !in.rest.size && epoch->number && epoch_is_sound(epoch);
}

bool journal_migrate(struct buffer *bytes, unsigned version, size_t *offset, bool *is_torn)
{
	struct epoch epoch = {0};
	if (version == 2 && !take_epoch(bytes, offset, &epoch))
		return false;
	AUTO_BUFFER struct buffer out = {0};
	heading_append(&out, 0, &epoch);
	for (;;) {
		struct reader in = {.has_epochs = version == 2};
		enum transaction_state state = transaction_take(bytes, offset, fnv_1a, &in.rest);
		if (state == TRANSACTION_MISSING)
			break;
		if (state == TRANSACTION_DAMAGED || !migrate_transaction(&in, &out))
			return false;
	}
	*is_torn = *offset < bytes->length;
	buffer_free(bytes);
	*bytes = out;
	out = (struct buffer){0};
	return true;
}
