#include "vfs/journal_reader.h"

#include "base/clock.h"
#include "base/message.h"
#include "vfs/journal.h"

uint64_t get_number(struct reader *in)
{
	uint64_t number = 0;
	for (unsigned shift = 0; shift < 64 && in->next < in->end; shift += 7) {
		unsigned char byte = *in->next++;
		number |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return number;
	}
	in->damaged = true;
	return 0;
}

bool get_bytes(struct reader *in, struct buffer *out)
{
	uint64_t size = get_number(in);
	if (!size--)
		return false;
	if (size > (uint64_t)(in->end - in->next)) {
		in->damaged = true;
		return false;
	}
	if (out)
		buffer_add(out, in->next, size);
	in->next += size;
	return true;
}

char *get_text(struct reader *in)
{
	AUTO_BUFFER struct buffer text = {0};
	if (!get_bytes(in, &text))
		return NULL;
	in->damaged |= strlen(buffer_text(&text)) != text.length;
	return buffer_take(&text);
}

struct timespec get_time(struct reader *in)
{
	time_t seconds = (time_t)get_number(in);
	return (struct timespec){seconds, (long)(get_number(in) % NS_PER_SECOND)};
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

enum transaction_state {
	TRANSACTION_WHOLE,
	TRANSACTION_MISSING, /* or torn */
	TRANSACTION_DAMAGED,
};

static enum transaction_state open_transaction(const struct buffer *bytes, size_t offset, struct reader *in)
{
	struct transaction_header header;
	const char *start = bytes->data + offset;
	size_t size = bytes->length - offset;
	if (size < sizeof(header))
		return TRANSACTION_MISSING;
	memcpy(&header, start, sizeof(header));
	const unsigned char *records = (const unsigned char *)start + sizeof(header);
	if (header.length != ~header.length_inverted || header.length > size - sizeof(header) ||
	    journal_checksum(records, header.length) != header.checksum)
		return is_torn(&header, start, size) ? TRANSACTION_MISSING : TRANSACTION_DAMAGED;
	*in = (struct reader){.next = records, .end = records + header.length};
	return TRANSACTION_WHOLE;
}

static int report_damage(const char *label, size_t offset)
{
	return report_error("%s: damaged at byte %zu; nothing was changed", label, offset);
}

static bool read_epoch(struct reader *in, struct epoch *epoch)
{
	epoch->number = get_number(in);
	uint64_t parent = get_number(in);
	epoch->has_parent = parent;
	epoch->parent = parent ? parent - 1 : 0;
	epoch->last_id = get_number(in);
	epoch->weight = get_number(in);
	epoch->is_restored = get_number(in);
	return !in->damaged && in->next == in->end && epoch->parent < epoch->number &&
	       !((epoch->number | epoch->last_id) >> JOURNAL_ID_BITS);
}

int journal_read_heading(const struct buffer *bytes, const char *label, struct epoch *epoch, size_t *length)
{
	*epoch = (struct epoch){0};
	unsigned long version = format_version(bytes, JOURNAL_MAGIC, length);
	if (!version)
		return report_error("%s: not a trapbox journal", label);
	if (version > JOURNAL_VERSION)
		return report_error("%s: has format %lu, and this trapbox reads up to %d; use a newer one",
				    label, version, JOURNAL_VERSION);
	if (version == JOURNAL_VERSION_WITHOUT_EPOCHS)
		return 0;
	struct reader in;
	if (open_transaction(bytes, *length, &in) != TRANSACTION_WHOLE || !read_epoch(&in, epoch))
		return report_damage(label, *length);
	*length = (const char *)in.end - bytes->data;
	return 0;
}

static bool visit_transaction(struct reader *in, record_visitor *visit, void *context)
{
	while (visit && !in->damaged && in->next < in->end)
		if (!visit(in, context))
			return false;
	return !in->damaged;
}

int journal_visit(const struct buffer *bytes, const char *label, size_t *good_length, record_visitor *visit,
		  void *context)
{
	struct epoch epoch;
	int err = journal_read_heading(bytes, label, &epoch, good_length);
	while (!err) {
		struct reader in = {0};
		enum transaction_state state = open_transaction(bytes, *good_length, &in);
		if (state == TRANSACTION_MISSING)
			break;
		in.names_bodies = epoch.number;
		if (state == TRANSACTION_DAMAGED || !visit_transaction(&in, visit, context))
			return report_damage(label, *good_length);
		*good_length = (const char *)in.end - bytes->data;
	}
	return err;
}
