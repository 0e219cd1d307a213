#include "vfs/store/journal/transaction.h"
#include "vfs/store/format.h"

void transaction_append(struct buffer *out, const struct buffer *records)
{
	struct transaction_header header = {records->length, ~records->length,
					    checksum_of(records->data, records->length)};
	buffer_add(out, &header, sizeof(header));
	buffer_add(out, records->data, records->length);
}

void heading_append(struct buffer *out, uint64_t serial, const struct epoch *epoch)
{
	AUTO_BUFFER struct buffer heading = {0};
	message_append(&heading,
		       &STORE_MESSAGE(Heading, heading, serial, epoch->number, epoch->has_parent,
				      epoch->parent, epoch->last_id, epoch->weight, epoch->is_restored)
				->base);
	buffer_printf(out, JOURNAL_MAGIC "%d\n", JOURNAL_VERSION);
	transaction_append(out, &heading);
}

static bool is_all_zero(const char *data, size_t size)
{
	return !size || (!data[0] && memcmp(data, data + 1, size - 1) == 0);
}

/* A kill can cut the last write short, and a crash of the host can leave zeros for the end of it. */
static bool is_torn(const struct transaction_header *header, const char *start, size_t size)
{
	size_t claimed = sizeof(*header) + (header->length == ~header->length_inverted ? header->length : 0);
	return claimed > size || is_all_zero(start + claimed - 1, size - claimed + 1);
}

enum transaction_state transaction_take(const struct buffer *bytes, size_t *offset,
					checksum_function *checksum, struct slice *records)
{
	struct transaction_header header;
	const char *start = bytes->data + *offset;
	size_t size = bytes->length - *offset;
	if (size < sizeof(header))
		return TRANSACTION_MISSING;
	memcpy(&header, start, sizeof(header));
	*records = (struct slice){(const uint8_t *)start + sizeof(header), header.length};
	if (header.length != ~header.length_inverted || header.length > size - sizeof(header) ||
	    (checksum && checksum(records->data, records->size) != header.checksum))
		return is_torn(&header, start, size) ? TRANSACTION_MISSING : TRANSACTION_DAMAGED;
	*offset += sizeof(header) + header.length;
	return TRANSACTION_WHOLE;
}

bool epoch_is_sound(const struct epoch *epoch)
{
	return (!epoch->has_parent || epoch->parent < epoch->number) &&
	       !((epoch->number | epoch->last_id) >> STORE_ID_BITS);
}

bool heading_take(const struct buffer *bytes, size_t *offset, uint64_t *serial, struct epoch *epoch)
{
	struct slice rest, message;
	if (transaction_take(bytes, offset, checksum_of, &rest) != TRANSACTION_WHOLE ||
	    !message_take(&rest, &message))
		return false;
	Trapbox__Store__Heading *heading = trapbox__store__heading__unpack(NULL, message.size, message.data);
	if (!heading)
		return false;
	*serial = heading->serial;
	*epoch = (struct epoch){heading->epoch,   heading->has_parent, heading->parent,
				heading->last_id, heading->weight,     heading->is_restored};
	trapbox__store__heading__free_unpacked(heading, NULL);
	return epoch_is_sound(epoch);
}
