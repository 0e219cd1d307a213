/*
 * diff and apply for a child that is running. They name paths of the sandbox that we are in, so they start
 * here, from a copy of the child's store that is read from its journal. The supervisor does the steps that
 * change it.
 */
#include "base/message.h"
#include "supervisor/nesting/inner.h"
#include "supervisor/state/review.h"
#include "vfs/store/open.h"

struct copy {
	struct apply_owner owner;
	const struct inner *inner;
	struct store store;
};

static int give_order(struct apply_owner *owner, enum child_order order, uint64_t value, const char *what)
{
	int err = inner_give_order(CONTAINER_OF(owner, struct copy, owner)->inner, order, value);
	return err ? report_errno(err, "%s", what) : 0;
}

static int read_copy(struct apply_owner *owner)
{
	store_close(owner->scope.store);
	return store_open(owner->scope.store, CONTAINER_OF(owner, struct copy, owner)->inner->store,
			  STORE_INSPECT);
}

static int begin(struct apply_owner *owner)
{
	return give_order(owner, ORDER_BEGIN_APPLY, 0, "beginning the apply") ?: read_copy(owner);
}

static int copy_folders(struct apply_owner *owner, UNUSED const uint64_t *ids, UNUSED size_t count)
{
	return give_order(owner, ORDER_COPY_FOLDERS, 0, "copying a folder that was moved");
}

static int settle(struct apply_owner *owner, const struct buffer *receipts)
{
	const struct child_receipts sent = {(uintptr_t)receipts->data, receipts->length};
	return give_order(owner, ORDER_SETTLE, (uintptr_t)&sent, "dropping what has been applied");
}

void inner_review(const struct inner *inner, struct connection *connection, const Trapbox__Request *request)
{
	struct copy copy = {{{&copy.store, &inner->view->hidden, .depth = DIFF_TO_REVIEW},
			     begin,
			     copy_folders,
			     .settle = settle},
			    .inner = inner};
	AUTO_STRINGS struct strings reported = {0};
	MESSAGES_TO(&reported);
	int err = give_order(&copy.owner, ORDER_WRITE_BACK, 0, "writing back a mapped file");
	err = err ?: request->body_case == TRAPBOX__REQUEST__BODY_DIFF ? read_copy(&copy.owner) : 0;
	if (err) {
		AUTO_FREE char *message = lines_for_client(&reported);
		connection_fail(connection, request->id, ERROR_KIND(FAILED), err, message);
	} else {
		connection->server->child_owner = &copy.owner;
		requests_take(connection, request);
		connection->server->child_owner = NULL;
	}
	store_close(&copy.store);
}
