#include "vfs/store/transfer.h"

#include "base/message.h"
#include "vfs/store/commit.h"
#include "vfs/store/journal/journal.h"
#include "vfs/store/journal/segment.h"
#include "vfs/store/reads.h"
#include "vfs/store/relocations.h"
#include "vfs/store/tree.h"

#define LABEL "the changes that the supervisor has sent"

/* A journal, the reads, and the length of the journal. */
void store_export(struct store *store, bool only_mounted, struct buffer *out)
{
	journal_export(store, only_mounted, out);
	const uint64_t length = out->length;
	reads_export(store, out);
	buffer_add(out, &length, sizeof(length));
}

int store_import(struct store *store, struct buffer *bytes)
{
	uint64_t length = UINT64_MAX;
	const size_t end = bytes->length - MIN(bytes->length, sizeof(length));
	if (end)
		memcpy(&length, bytes->data + end, sizeof(length));
	if (length > end)
		return report_error(LABEL ": cut short; nothing was changed");
	reads_import(store, bytes->data + length, end - length);
	buffer_set_length(bytes, length);
	/* The sender has followed them already. */
	relocations_free(store);
	AUTO_SEGMENT struct segment *segment = NULL;
	return segment_parse(bytes, LABEL, &segment) ?: segment_replay(store, segment);
}

/* Its two paths follow, each with a NUL. */
struct sent_move {
	uint64_t layer, number;
};

void store_export_moves(const struct store *store, struct buffer *out)
{
	FOR_EACH_LAYER(layer, store)
		for (const struct move *move = layer->moves; move; move = move->hh.next) {
			buffer_add(out, &(struct sent_move){layer->top->id, move->number},
				   sizeof(struct sent_move));
			buffer_add(out, move->from, strlen(move->from) + 1);
			buffer_add(out, move->to, strlen(move->to) + 1);
		}
}

static int import_move(struct store *store, const struct buffer *bytes, size_t *at)
{
	struct sent_move move;
	if (bytes->length - *at <= sizeof(move))
		return -EINVAL;
	memcpy(&move, bytes->data + *at, sizeof(move));
	const char *from = bytes->data + *at + sizeof(move), *to = strchr(from, '\0') + 1;
	const struct inode *top = inode_find(store, move.layer);
	if (to >= bytes->data + bytes->length || *from != '/' || *to != '/' || !top || !top->layer)
		return -EINVAL;
	move_set(store, top->layer, from, to, move.number);
	*at = strchr(to, '\0') + 1 - bytes->data;
	return 0;
}

int store_import_moves(struct store *store, const struct buffer *bytes)
{
	int err = store_begin(store, true);
	for (size_t at = 0; !err && at < bytes->length;)
		err = import_move(store, bytes, &at);
	return err ?: store_commit_durably(store);
}
