#include "vfs/store/relocations.h"

#include "base/message.h"
#include "vfs/store/commit.h"
#include "vfs/store/format.h"
#include "vfs/store/journal/transaction.h"
#include "vfs/store/tree.h"

#define RELOCATIONS_HEADING "trapbox relocations 1\n"
#define MAX_RELOCATIONS 256

struct relocation {
	char *from, *to;
	uint64_t last_id; /* later layers are of another folder at the old path */
	struct relocation *next;
};

static bool remember(struct store *store, char *from, char *to, uint64_t last_id)
{
	struct relocation *relocation = NEW(struct relocation);
	*relocation = (struct relocation){from, to, last_id, NULL};
	LL_APPEND(store->relocations, relocation);
	size_t count;
	LL_COUNT(store->relocations, relocation, count);
	return *from == '/' && *to == '/' && MAX(strlen(from), strlen(to)) < PATH_MAX &&
	       count <= MAX_RELOCATIONS;
}

static bool take_record(const Record *record, void *store)
{
	return record->value_case == RECORD_VALUE(MOVE) && record->name.len && record->move->to.len &&
	       remember(store, xstrndup((char *)record->name.data, record->name.len),
			xstrndup((char *)record->move->to.data, record->move->to.len), record->id);
}

int relocations_load(struct store *store)
{
	AUTO_BUFFER struct buffer bytes = {0};
	int err = store_entry_read(store->top, RELOCATIONS_NAME, &bytes);
	if (err)
		return err == -ENOENT ? 0 : report_errno(err, "%s/" RELOCATIONS_NAME, store->path);
	size_t offset = strlen(RELOCATIONS_HEADING);
	struct slice rest, record;
	bool is_good = starts_with(buffer_text(&bytes), RELOCATIONS_HEADING) &&
		       transaction_take(&bytes, &offset, checksum_of, &rest) == TRANSACTION_WHOLE;
	while (is_good && rest.size)
		is_good = message_take(&rest, &record) && record_decode(record, take_record, store);
	return is_good ? 0
		       : report_error("%s/" RELOCATIONS_NAME ": damaged; nothing was changed", store->path);
}

static int save(const struct store *store)
{
	AUTO_BUFFER struct buffer records = {0}, bytes = {0};
	for (const struct relocation *each = store->relocations; each; each = each->next)
		record_append(&records, RECORD_KIND(MOVE), each->last_id, each->from,
			      &(Record){.value_case = RECORD_VALUE(MOVE),
					.move = STORE_MESSAGE(
						Move, move, .to = {strlen(each->to), (uint8_t *)each->to})});
	buffer_add_text(&bytes, RELOCATIONS_HEADING);
	transaction_append(&bytes, &records);
	return store_entry_replace(store->top, RELOCATIONS_NAME, &bytes, true);
}

void relocations_follow(const struct store *store, uint64_t id, char **guest_path, char **host_path)
{
	for (const struct relocation *each = store->relocations; each && **host_path; each = each->next) {
		if (id > each->last_id || strlen(*host_path) >= PATH_MAX)
			continue;
		if (streq(*guest_path, *host_path))
			path_relocate(guest_path, each->from, each->to);
		path_relocate(host_path, each->from, each->to);
	}
}

int relocations_add(struct store *store, const char *from, const char *to)
{
	if (!remember(store, xstrdup(from), xstrdup(to), store->last_id))
		return report_error("a project can be moved at most %d times", MAX_RELOCATIONS);
	int err = store->read_only ? 0 : save(store);
	if (err)
		return report_errno(err, "%s/" RELOCATIONS_NAME, store->path);
	FOR_EACH_LAYER(layer, store) {
		struct layer_spec spec = layer->spec;
		spec.guest_path = xstrdup(spec.guest_path);
		spec.host_path = xstrdup(spec.host_path);
		relocations_follow(store, layer->top->id, &spec.guest_path, &spec.host_path);
		layer_set(store, layer->top, &spec);
		free(spec.guest_path);
		free(spec.host_path);
	}
	store_commit(store);
	return 0;
}

void relocations_free(struct store *store)
{
	while (store->relocations) {
		struct relocation *relocation = store->relocations;
		store->relocations = relocation->next;
		free(relocation->from);
		free(relocation->to);
		free(relocation);
	}
}
