/*
 * The apply of a running sandbox. A guest may have taken its supervisor over, so the change tree that comes
 * from there is believed no more than a guest is: the mounts and the hide rules are the charter's, conflicts
 * and risks are judged here, and no link in the store's folder is followed.
 */
#include <sys/file.h>

#include "base/message.h"
#include "supervisor/hold/orders.h"
#include "supervisor/state/review.h"
#include "vfs/store/open.h"
#include "vfs/store/transfer.h"

struct holder {
	struct apply_owner owner;
	int fd;
	bool is_kept;
};

static struct holder *holder_of(struct apply_owner *owner)
{
	return CONTAINER_OF(owner, struct holder, owner);
}

static int ask(struct apply_owner *owner, enum hold_order order, const struct buffer *bytes,
	       struct buffer *reply)
{
	const int fd = holder_of(owner)->fd;
	int result = 0, err = hold_send(fd, order, bytes) ?: hold_receive(fd, &result, reply);
	if (err)
		return report_errno(err, "lost touch with the sandbox's supervisor");
	AUTO_STRINGS struct strings said = {0};
	if (result < 0)
		hold_take_lines(reply, 0, &said);
	for (size_t i = 0; i < said.count; i++)
		notice("%s", said.items[i]);
	return result < 0 && !said.count ? report_errno(result, "the sandbox's supervisor") : result;
}

static int tell(struct apply_owner *owner, enum hold_order order, const struct buffer *bytes)
{
	AUTO_BUFFER struct buffer reply = {0};
	const int result = ask(owner, order, bytes, &reply);
	return MIN(result, 0);
}

static int pass_on_moves(struct apply_owner *owner)
{
	AUTO_BUFFER struct buffer moves = {0};
	store_export_moves(owner->scope.store, &moves);
	return tell(owner, HOLD_RECORD_MOVES, &moves);
}

static int empty_copy(struct store *store, bool is_durable)
{
	AUTO_FREE char *path = xstrdup(store->path);
	store_close(store);
	int err = store_open(store, path, STORE_UNREAD);
	store_distrust(store);
	store->is_durable = is_durable;
	return err;
}

static int begin(struct apply_owner *owner)
{
	struct store *store = owner->scope.store;
	AUTO_BUFFER struct buffer tree = {0};
	const int can_rename = ask(owner, HOLD_BEGIN, &(struct buffer){0}, &tree);
	if (can_rename < 0)
		return can_rename;
	owner->pass_on_moves = can_rename ? pass_on_moves : NULL;
	int err = empty_copy(store, holder_of(owner)->is_kept) ?: store_import(store, &tree);
	if (!err)
		mention_ungranted_layers(&owner->scope);
	return err;
}

static int copy_folders(struct apply_owner *owner, const uint64_t *ids, size_t count)
{
	return tell(owner, HOLD_COPY_FOLDERS, &(struct buffer){(char *)ids, count * sizeof(*ids), 0});
}

static int settle(struct apply_owner *owner, const struct buffer *receipts)
{
	return tell(owner, HOLD_SETTLE, receipts);
}

int hold_apply(int fd, struct review *review, const struct apply_request *request,
	       struct apply_result *result)
{
	if (!review->charter.exists)
		return report_error("sandbox %s has no charter; stop it, and then apply", review->name);
	AUTO_CLOSE int lock = apply_lock(review->store.top.fd, LOCK_SH);
	if (lock < 0)
		return report_errno(lock, "%s", review->store.files_path);
	struct holder holder = {{review->local.owner.scope, begin, copy_folders, settle,
				 .own_secrets = &review->charter.own_secrets},
				fd,
				.is_kept = review->name};
	return apply_recover(&holder.owner) ?: request ? apply_changes(&holder.owner, request, result) : 0;
}

void hold_release(int fd, int err, const struct apply_result *result, const struct strings *said)
{
	struct sent_outcome sent = {err, result->is_refused, .count = result->count};
	for (size_t group = 0; group < GROUP_COUNT; group++)
		sent.listed[group] = result->listed[group];
	AUTO_BUFFER struct buffer bytes = {0};
	buffer_add(&bytes, &sent, sizeof(sent));
	hold_add_lines(&bytes, said);
	hold_send(fd, HOLD_RELEASE, &bytes);
}
