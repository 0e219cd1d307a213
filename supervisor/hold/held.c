/* The steps of an apply that change the store, done for whoever holds the supervisor. */
#include "base/features.h"
#include "base/message.h"
#include "supervisor/hold/orders.h"
#include "vfs/store/transfer.h"

/* The store of a child sandbox is only a copy here too, and has no moves. */
static int follow_moves(const struct apply_owner *owner)
{
	return owner->scope.store->read_only ? 0 : apply_follow_moves(&owner->scope);
}

/* Landlock's rule for a mounted file is for its inode, so we could not read the one that takes its place. */
static void keep_mounted_files(const struct store *store)
{
	FOR_EACH_LAYER(layer, store)
		layer->top->is_busy |= !inode_is_folder(layer->top) && feature_allowed(FEATURE_LANDLOCK);
}

static int begin(struct apply_owner *owner, struct buffer *reply)
{
	struct store *store = owner->scope.store;
	int err = follow_moves(owner) ?: owner->begin(owner);
	if (err)
		return err;
	if (!store->read_only)
		keep_mounted_files(store);
	store_export(store, owner->scope.only_mounted, reply);
	return !store->read_only;
}

static int record_moves(struct store *store, const struct buffer *moves)
{
	int err = store_import_moves(store, moves);
	return err ? report_errno(err, "%s", store->path) : 0;
}

static int carry_out(struct apply_owner *owner, int order, const struct buffer *bytes, struct buffer *reply)
{
	switch (order) {
	case HOLD_BEGIN:
		return begin(owner, reply);
	case HOLD_COPY_FOLDERS:
		return owner->copy_folders(owner, (const void *)bytes->data,
					   bytes->length / sizeof(uint64_t));
	case HOLD_RECORD_MOVES:
		return record_moves(owner->scope.store, bytes);
	case HOLD_SETTLE:
		return follow_moves(owner) ?: owner->settle(owner, bytes);
	default:
		return -EPROTO;
	}
}

static int answer(int fd, struct apply_owner *owner, int order, const struct buffer *bytes)
{
	AUTO_BUFFER struct buffer reply = {0};
	AUTO_STRINGS struct strings said = {0};
	MESSAGES_TO(&said);
	const int result = carry_out(owner, order, bytes, &reply);
	if (result < 0)
		hold_add_lines(&reply, &said);
	return hold_send(fd, result, &reply);
}

static int take_orders(int in_fd, int out_fd, struct apply_owner *owner, struct hold_outcome *outcome)
{
	AUTO_BUFFER struct buffer bytes = {0};
	int order, err;
	while (!(err = hold_receive(in_fd, &order, &bytes)) && order != HOLD_RELEASE)
		if ((err = answer(out_fd, owner, order, &bytes)))
			return err;
	if (err || bytes.length < sizeof(outcome->sent))
		return err ?: -EPROTO;
	memcpy(&outcome->sent, bytes.data, sizeof(outcome->sent));
	hold_take_lines(&bytes, sizeof(outcome->sent), &outcome->said);
	return 0;
}

static bool has_moves(const struct store *store)
{
	FOR_EACH_LAYER(layer, store)
		if (layer->moves)
			return true;
	return false;
}

int hold_obey(int in_fd, int out_fd, struct apply_owner *owner, struct hold_outcome *outcome)
{
	int err = take_orders(in_fd, out_fd, owner, outcome);
	/* Before a guest looks for a folder that the holder had renamed when it died. */
	if (has_moves(owner->scope.store) && follow_moves(owner) == 0)
		owner->settle(owner, &(struct buffer){0});
	return err;
}
