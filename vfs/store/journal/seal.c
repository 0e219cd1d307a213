#include "vfs/store/journal/seal.h"

#include "base/message.h"
#include "vfs/store/format.h"

#define SEAL_MAGIC "trapbox seal "
#define SEAL_VERSION 1
#define HOW_TO_SALVAGE "To open what is left, remove %s/" SEAL_NAME

struct seal seal_new(void)
{
	struct seal seal = {0};
	memcpy(seal.magic, short_printf(SEAL_MAGIC "%d\n", SEAL_VERSION).text, sizeof(seal.magic));
	AUTO_BUFFER struct buffer boot = {0};
	read_file_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot, sizeof(seal.boot_id));
	memcpy(seal.boot_id, buffer_text(&boot), MIN(boot.length, sizeof(seal.boot_id)));
	return seal;
}

static uint32_t seal_checksum(const struct seal *seal)
{
	return checksum_of(seal, offsetof(struct seal, checksum));
}

int seal_write(int fd, struct seal *seal)
{
	seal->checksum = seal_checksum(seal);
	int size = or_errno(pwrite(fd, seal, sizeof(*seal), 0));
	return size == sizeof(*seal) ? 0 : size < 0 ? size : -ENOSPC;
}

int seal_read(const struct store *store, struct seal *seal)
{
	AUTO_BUFFER struct buffer bytes = {0};
	int err = store_entry_read(store->top, SEAL_NAME, &bytes);
	if (err)
		return err == -ENOENT ? err : report_errno(err, "%s/" SEAL_NAME, store->path);
	if (format_version(&bytes, SEAL_MAGIC, &(size_t){0}) > SEAL_VERSION)
		return report_error("%s/" SEAL_NAME ": is damaged, or from a newer trapbox", store->path);
	if (bytes.length == sizeof(*seal))
		memcpy(seal, bytes.data, sizeof(*seal));
	if (bytes.length != sizeof(*seal) || seal->checksum != seal_checksum(seal))
		return report_error("%s/" SEAL_NAME ": damaged; nothing was changed. " HOW_TO_SALVAGE,
				    store->path, store->path);
	return 0;
}

enum seal_verdict seal_judge(const struct seal *seal, const struct found_journal *journal)
{
	const size_t length = journal->length;
	const bool is_same_boot = !memcmp(seal->boot_id, seal_new().boot_id, sizeof(seal->boot_id));
	if (seal->next_serial && journal->serial == seal->next_serial)
		return length >= seal->next_length ? SEAL_INTERRUPTED : SEAL_BROKEN;
	/* A new journal is synced, and the seal is not. */
	if (journal->serial != seal->serial)
		return journal->serial > seal->serial && !is_same_boot ? SEAL_UNSURE : SEAL_BROKEN;
	if (length < seal->written)
		return length >= seal->synced && !is_same_boot ? SEAL_UNSURE : SEAL_BROKEN;
	return seal->is_closed && length == seal->written ? SEAL_CLOSED : SEAL_INTERRUPTED;
}

int seal_report_broken(const struct store *store, const struct seal *seal,
		       const struct found_journal *journal)
{
	struct short_text fault =
		journal->serial != seal->serial && journal->serial != seal->next_serial
			? short_printf("it is not the one that was last written")
			: short_printf("only the first %zu bytes are whole", journal->length);
	return report_error("%s: damaged: %s; nothing was changed. " HOW_TO_SALVAGE, journal->label,
			    fault.text, store->path);
}
