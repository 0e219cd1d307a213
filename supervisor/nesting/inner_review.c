/*
 * diff and apply for a child that is running. They name paths of the sandbox that we are in, so they are done
 * here, on a copy of the child's layers that is read from its journal. The supervisor is told what was
 * written.
 */
#include "base/message.h"
#include "supervisor/nesting/inner.h"
#include "supervisor/state/review.h"
#include "vfs/layer.h"

#define MAX_ATTEMPTS 4

struct copy {
	const struct inner *inner;
	struct vfs vfs;
	struct store store;
};

static void copy_close(struct copy *copy)
{
	vfs_destroy(&copy->vfs);
	store_close(&copy->store);
}

/* If this is lost, a later apply of that file only asks for --overwrite. */
static void tell_of_applied(const struct layer *layer, const char *origin)
{
	struct applied_file file = {.layer = layer->mount->root->inode->id};
	if (strlen(origin) >= sizeof(file.path))
		return;
	memcpy(file.path, origin, strlen(origin));
	inner_give_order(CONTAINER_OF(layer->store, struct copy, store)->inner, ORDER_NOTE_APPLIED,
			 (uintptr_t)&file);
}

static int copy_open(struct copy *copy)
{
	vfs_init(&copy->vfs, -1);
	copy->vfs.hidden = &copy->inner->view->hidden;
	int err = store_open(&copy->store, &copy->vfs, copy->inner->store, STORE_INSPECT)
			  ?: store_open_projects(&copy->store);
	copy->store.on_applied = tell_of_applied;
	return err;
}

/* The copy must have no moved folder that still reads from its old place, and the child goes on meanwhile. */
static int copy_open_to_apply(struct copy *copy)
{
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		int err = copy_open(copy),
		    moved = err ? 0 : inner_give_order(copy->inner, ORDER_DETACH_MOVED, 0);
		if (moved <= 0)
			return moved ? report_errno(moved, "copying a folder that was moved") : err;
		copy_close(copy);
		*copy = (struct copy){.inner = copy->inner};
	}
	return report_errno(EAGAIN, "the sandbox keeps moving folders");
}

static int prepare(struct copy *copy, bool applies)
{
	int err = inner_give_order(copy->inner, ORDER_WRITE_BACK, 0);
	if (err)
		return report_errno(err, "writing back a mapped file");
	return applies ? copy_open_to_apply(copy) : copy_open(copy);
}

void inner_review(const struct inner *inner, struct connection *connection, const Trapbox__Request *request)
{
	const bool applies = request->body_case == TRAPBOX__REQUEST__BODY_APPLY;
	CLEANUP(copy_close) struct copy copy = {.inner = inner};
	AUTO_STRINGS struct strings reported = {0};
	MESSAGES_TO(&reported);
	int err = prepare(&copy, applies);
	if (err) {
		AUTO_FREE char *message = lines_for_client(&reported);
		connection_fail(connection, request->id, ERROR_KIND(FAILED), err, message);
		return;
	}
	inner->state->changes = &copy.store;
	requests_take(connection, request);
	inner->state->changes = NULL;
	if (applies)
		inner_give_order(inner, ORDER_END_APPLY, 0);
}
