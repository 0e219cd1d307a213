/* Opening a journal. Nothing on disk is changed until all of it has been found whole. */
#include <time.h>

#include "base/message.h"
#include "vfs/store/body.h"
#include "vfs/store/journal/journal.h"
#include "vfs/store/snapshot.h"

/* With no lock, the owner may be writing the seal or replacing the journal while they are read. */
#define MAX_READS 8
/* More than a kill can have left beyond the journal of an earlier version, which has no seal. */
#define MAX_STRAY_BODIES 16

struct reading {
	struct segment *present;
	enum seal_verdict verdict;
	uint64_t synced;
};

static void reading_free(struct reading *reading)
{
	segment_free(&reading->present);
}

/* Leaves `present` NULL for a store that has never had a journal. */
static int read_sealed(struct store *store, struct reading *reading)
{
	struct seal seal = {0};
	int err = seal_read(store, &seal);
	if (err && err != -ENOENT)
		return err;
	const bool has_seal = !err;
	if (!seal.serial && !store_entry_exists(store->top, JOURNAL_NAME) &&
	    store_folder_is_empty(store->bodies, ".") && !store_entry_exists(store->top, HISTORY_FOLDER))
		return 0;
	err = segment_read_present(store, &reading->present);
	if (err)
		return err;
	const struct segment *present = reading->present;
	const struct found_journal found = {present->label, present->serial, present->bytes.length};
	reading->verdict = has_seal          ? seal_judge(&seal, &found)
			   : present->serial ? SEAL_UNSURE
					     : SEAL_INTERRUPTED;
	reading->synced = seal.serial == present->serial ? MIN(seal.synced, present->bytes.length) : 0;
	return reading->verdict == SEAL_BROKEN ? seal_report_broken(store, &seal, &found) : 0;
}

static int read_until_steady(struct store *store, struct reading *reading)
{
	for (int reads = 1; store->read_only && reads < MAX_READS; reads++) {
		AUTO_STRINGS struct strings unsaid = {0};
		MESSAGES_TO(&unsaid);
		struct stat before = {0}, after = {0};
		store_entry_stat(store->top, SEAL_NAME, &before);
		if (read_sealed(store, reading) == 0)
			return 0;
		reading_free(reading);
		store_entry_stat(store->top, SEAL_NAME, &after);
		if (time(NULL) - after.st_mtime > 1 && before.st_mtime == after.st_mtime)
			break;
	}
	return read_sealed(store, reading);
}

struct strays {
	uint64_t last_id;
	size_t count;
};

static int count_stray(const struct dirent64 *entry, void *context)
{
	struct strays *strays = context;
	struct body body;
	strays->count += body_name_parse(entry->d_name, &body) && body.id > strays->last_id;
	return 0;
}

static int check_unsealed_is_whole(const struct store *store, const struct segment *present)
{
	struct strays strays = {store->last_id, 0};
	store->bodies.ops->visit(store->bodies, ".", count_stray, &strays);
	if (strays.count <= MAX_STRAY_BODIES)
		return 0;
	return report_error(
		"%s: damaged: it is cut short, and has no names for %zu files; nothing was changed. "
		"To open what is left, take those above number %lu out of %s",
		present->label, strays.count, store->last_id, store->files_path);
}

static int begin_writing(struct store *store, const struct reading *reading)
{
	const struct segment *present = reading->present;
	/* What follows the damage may yet be of use to somebody. */
	if (present && present->has_damaged_tail && !store->is_foreign) {
		AUTO_CLOSE int from = store_entry_open(store->top, JOURNAL_NAME, O_RDONLY);
		copy_to_new_file(from, store->top.fd, JOURNAL_NAME ".damaged", true);
	}
	int err = present ? journal_resume(store, present, reading->synced) : journal_compact(store);
	if (err)
		return report_errno(err, "%s/" JOURNAL_NAME, store->path);
	snapshots_note(store);
	if (!present || reading->verdict == SEAL_CLOSED)
		return 0;
	store->may_have_garbage = true;
	/* A damaged snapshot is reported, but does not keep the sandbox from running. */
	if (!store->is_foreign)
		store_sweep(store, SWEEP_SETS_ASIDE);
	return 0;
}

int journal_open(struct store *store)
{
	CLEANUP(reading_free) struct reading reading = {0};
	int err = read_until_steady(store, &reading);
	const struct segment *present = reading.present;
	if (!err && present) {
		err = segment_find_parent(store, reading.present) ?: segment_replay(store, present);
		err = err ?: present->serial ? 0 : check_unsealed_is_whole(store, present);
		store->is_just_restored =
			present->epoch.is_restored && present->bytes.length == present->heading_length;
	}
	segments_free(store);
	if (!err && reading.verdict == SEAL_UNSURE)
		notice("%s may lack its last changes. Files that have lost their names go to %s/" LOST_FOLDER,
		       present->label, store->path);
	return err ?: store->read_only ? 0 : begin_writing(store, &reading);
}
