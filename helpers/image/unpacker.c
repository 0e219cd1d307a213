#include "helpers/image/unpacker.h"

#include <archive.h>
#include <archive_entry.h>

#define BLOCK_BYTES 512
#define READ_BYTES (256 << 10)

/* Two readers, one on the other, so that the plain tar can be hashed between them. */
struct unpacking {
	int fd;
	FILE *out;
	struct archive *decompressor, *tar;
	struct sha256_ctx hash;
	uint64_t size, max_bytes;
	bool is_empty, has_ended;
	char *failure;
	char compressed[READ_BYTES];
};

static bool fail(struct unpacking *unpacking, const char *path, const char *why)
{
	unpacking->failure =
		unpacking->failure
			?: xprintf("%.200s%s%.200s", path, *path ? ": " : "", why ?: "it is damaged");
	return false;
}

static bool refuse_bomb(struct unpacking *unpacking, const char *path)
{
	AUTO_FREE char *why = xprintf("it unpacks to more than the %lu MiB that its size allows; if you "
				      "trust it, raise " SPARE_BYTES_VARIABLE,
				      unpacking->max_bytes >> 20);
	return fail(unpacking, path, why);
}

static la_ssize_t read_compressed(struct archive *reader, void *context, const void **bytes)
{
	struct unpacking *unpacking = context;
	*bytes = unpacking->compressed;
	const ssize_t count = read(unpacking->fd, unpacking->compressed, READ_BYTES);
	if (count < 0)
		archive_set_error(reader, errno, "%s", strerror(errno));
	return count;
}

static la_ssize_t read_plain(UNUSED struct archive *reader, void *context, const void **bytes)
{
	static const char zeros[BLOCK_BYTES];
	struct unpacking *unpacking = context;
	size_t count = 0;
	if (unpacking->has_ended)
		return 0;
	const int result = unpacking->is_empty ? ARCHIVE_EOF
					       : archive_read_data_block(unpacking->decompressor, bytes,
									 &count, &(la_int64_t){0});
	unpacking->has_ended = result == ARCHIVE_EOF;
	/* Some tools leave the last file's block unfilled, and Go's reader lets them. */
	if (unpacking->has_ended) {
		*bytes = zeros;
		return (la_ssize_t)(-unpacking->size % BLOCK_BYTES);
	}
	if (result != ARCHIVE_OK)
		fail(unpacking, "", archive_error_string(unpacking->decompressor));
	else if ((unpacking->size += count) > unpacking->max_bytes)
		refuse_bomb(unpacking, "");
	else
		sha256_update(&unpacking->hash, count, *bytes);
	return unpacking->failure ? ARCHIVE_FATAL : (la_ssize_t)count;
}

static bool open_readers(struct unpacking *unpacking)
{
	struct archive *outer = unpacking->decompressor, *tar = unpacking->tar;
	struct archive_entry *whole;
	archive_read_support_filter_gzip(outer);
	archive_read_support_filter_zstd(outer);
	archive_read_support_format_raw(outer);
	archive_read_support_format_empty(outer);
	const int result = archive_read_open(outer, unpacking, NULL, read_compressed, NULL)
				   ?: archive_read_next_header(outer, &whole);
	unpacking->is_empty = result == ARCHIVE_EOF;
	if (result < ARCHIVE_OK)
		return fail(unpacking, "", archive_error_string(outer));
	if (archive_filter_count(outer) > 2)
		return fail(unpacking, "", "it is compressed twice");
	archive_read_support_format_tar(tar);
	archive_read_support_format_empty(tar);
	return archive_read_open(tar, unpacking, NULL, read_plain, NULL) == ARCHIVE_OK ||
	       fail(unpacking, "", "it is not a tar archive, plain or in gzip or zstd");
}

/* A guest can have no others. */
static void add_user_xattrs(struct archive_entry *entry, struct buffer *out)
{
	const char *name;
	const void *value;
	size_t size;
	archive_entry_xattr_reset(entry);
	while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
		if (starts_with(name, "user.")) {
			buffer_add(out, name, strlen(name) + 1);
			buffer_add(out, &(uint32_t){size}, sizeof(uint32_t));
			buffer_add(out, value ?: "", size);
		}
}

static bool is_id(la_int64_t id)
{
	return id >= 0 && id < UINT32_MAX;
}

static bool send_entry(struct unpacking *unpacking, struct archive_entry *entry, const char *path)
{
	const char *linked = archive_entry_hardlink(entry), *target = linked ?: archive_entry_symlink(entry) ?: "";
	AUTO_BUFFER struct buffer bytes = {0};
	if (strlen(path) >= PATH_MAX || strlen(target) >= PATH_MAX)
		return fail(unpacking, path, "a path or a link's target is over the limit of 4095 bytes");
	if (!is_id(archive_entry_uid(entry)) || !is_id(archive_entry_gid(entry)) ||
	    archive_entry_size(entry) < 0)
		return fail(unpacking, path, "its owner or its size is out of range");
	if (!archive_entry_sparse_count(entry) && (uint64_t)archive_entry_size(entry) > unpacking->max_bytes)
		return refuse_bomb(unpacking, path);
	buffer_add(&bytes, path, strlen(path) + 1);
	buffer_add(&bytes, target, strlen(target) + 1);
	const size_t names_length = bytes.length;
	add_user_xattrs(entry, &bytes);
	if (bytes.length - names_length > MAX_XATTR_BYTES_OF_ENTRY)
		return fail(unpacking, path, "its extended attributes are over the limit of 256 KiB");
	const struct piece_heading heading = {
		.kind = linked ? PIECE_HARD_LINK : PIECE_ENTRY,
		.mode = archive_entry_mode(entry) & (S_IFMT | ALLPERMS),
		.uid = archive_entry_uid(entry),
		.gid = archive_entry_gid(entry),
		.nanoseconds = archive_entry_mtime_nsec(entry),
		.seconds = archive_entry_mtime(entry),
		.size = archive_entry_size(entry),
		.device = archive_entry_rdev(entry),
	};
	piece_write(unpacking->out, heading, bytes.data, bytes.length);
	return true;
}

static bool send_data(struct unpacking *unpacking, const char *path)
{
	const void *bytes;
	size_t count;
	la_int64_t offset;
	for (int result;
	     (result = archive_read_data_block(unpacking->tar, &bytes, &count, &offset)) != ARCHIVE_EOF;) {
		if (result != ARCHIVE_OK || (count && unpacking->has_ended))
			return fail(unpacking, path,
				    result ? archive_error_string(unpacking->tar)
					   : "the archive is cut short");
		for (size_t done = 0; done < count; done += MAX_PIECE_BYTES)
			piece_write(unpacking->out, (struct piece_heading){PIECE_DATA, .size = offset + done},
				    (const char *)bytes + done, MIN(count - done, MAX_PIECE_BYTES));
	}
	return true;
}

static bool send_all(struct unpacking *unpacking)
{
	struct archive_entry *entry;
	for (int result; (result = archive_read_next_header(unpacking->tar, &entry)) != ARCHIVE_EOF;) {
		/* That is a name which the C locale cannot spell, and its bytes are taken as they are. */
		if (result != ARCHIVE_OK &&
		    !(result == ARCHIVE_WARN && archive_errno(unpacking->tar) == EILSEQ))
			return fail(unpacking, "", archive_error_string(unpacking->tar));
		const char *path = archive_entry_pathname(entry) ?: "";
		const bool has_data = S_ISREG(archive_entry_mode(entry)) && !archive_entry_hardlink(entry);
		if (!send_entry(unpacking, entry, path) || (has_data && !send_data(unpacking, path)))
			return false;
	}
	/* What follows the end of the archive is hashed too. */
	for (const void *rest; !unpacking->has_ended && !unpacking->failure;)
		read_plain(NULL, unpacking, &rest);
	return !unpacking->failure;
}

void unpack_into_pieces(int archive, FILE *out, uint64_t max_bytes)
{
	AUTO_FREE struct unpacking *unpacking = NEW(struct unpacking);
	unpacking->fd = archive;
	unpacking->out = out;
	unpacking->max_bytes = max_bytes;
	unpacking->decompressor = archive_read_new();
	unpacking->tar = archive_read_new();
	sha256_init(&unpacking->hash);
	if (open_readers(unpacking) && send_all(unpacking)) {
		const struct digest digest = digest_finish(&unpacking->hash);
		piece_write(out, (struct piece_heading){PIECE_END, .size = unpacking->size}, digest.hex,
			    strlen(digest.hex));
	} else {
		piece_write(out, (struct piece_heading){.kind = PIECE_FAILURE}, unpacking->failure,
			    strlen(unpacking->failure));
	}
	(void)fflush(out);
	archive_read_free(unpacking->tar);
	archive_read_free(unpacking->decompressor);
	free(unpacking->failure);
}
