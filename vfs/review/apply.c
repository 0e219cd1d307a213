#include "base/message.h"
#include "vfs/review/git_refs.h"
#include "vfs/review/plan.h"
#include "vfs/store/commit.h"
#include "vfs/store/moves.h"
#include "vfs/store/settle.h"

/* One to find the folders that need copies, one to find that renames fail, and some for a guest that goes on.
 */
#define MAX_TRIES 6

void apply_request_free(struct apply_request *request)
{
	strings_free(&request->paths);
	strings_free(&request->allowed_risks);
	strings_free(&request->excluded);
}

static void plan_free(struct plan *plan)
{
	for (size_t i = 0; plan->steps && i < plan->work->count; i++)
		free(plan->steps[i].draft);
	free(plan->steps);
	plan_free_renames(plan);
	diff_free(&plan->residual);
	diff_free(&plan->diff);
}

static uint64_t folder_number_at(const char *path, void *host)
{
	struct stat st;
	return fstat(host_files_folder(host, path), &st) ? 0 : st.st_ino;
}

int apply_follow_moves(const struct diff_scope *scope)
{
	FOR_EACH_LAYER(layer, scope->store) {
		AUTO_FREE uint64_t *moved = NULL;
		const bool only_looks = scope->store->read_only && layer->spec.role != LAYER_PRIVATE;
		if ((!layer->moves && !(only_looks && layer_find_moved_folders(layer, &moved))) ||
		    !granted_mounts_have(scope->granted, &layer->spec))
			continue;
		CLEANUP(host_files_close) struct host_files host;
		int err = host_files_open(&host, &layer->spec, scope->hidden);
		if (err)
			return err;
		layer_follow_moves(scope->store, layer, folder_number_at, &host);
		/* As its overlay will, when it is next opened. */
		if (only_looks)
			layer_note_hosts_moves(scope->store, layer, folder_number_at, &host);
		layer_follow_moves(scope->store, layer, folder_number_at, &host);
		store_commit(scope->store);
	}
	return 0;
}

static void add_receipt(struct buffer *receipts, const struct change *change, const struct version *written)
{
	struct receipt receipt;
	memset(&receipt, 0, sizeof(receipt));
	receipt.layer = change->tree->after.layer->top->id;
	receipt.inode = change->after.inode ? change->after.inode->id : 0;
	receipt.host = written ? *written : change->before.version;
	receipt.kind = change->yields             ? RECEIPT_YIELDS
		       : change->kind && !written ? RECEIPT_DIFFERS
						  : RECEIPT_SAME;
	receipt.guest_has_it = file_exists(&change->after);
	if (!change->is_stranger)
		receipt_append(receipts, &receipt, change_relative_path(change));
}

/* The files that have gone along with a renamed folder count as read in their new places. */
static void add_carried(struct buffer *receipts, const struct plan *plan)
{
	FOR_EACH_CHANGE(change, &plan->diff)
		if (change->is_carried && S_ISREG(change->after.version.mode))
			add_receipt(receipts, change, &change->after.version);
}

static int settle(struct apply_owner *owner, const struct plan *plan)
{
	AUTO_BUFFER struct buffer receipts = {0};
	for (size_t i = 0; i < plan->work->count; i++) {
		const struct change *change = &plan->work->changes[i];
		const bool is_written =
			change->selected && (!file_exists(&change->after) || plan->steps[i].written.mode);
		add_receipt(&receipts, change, is_written ? &plan->steps[i].written : NULL);
	}
	if (plan->renames)
		add_carried(&receipts, plan);
	return owner->settle(owner, &receipts);
}

int apply_recover(struct apply_owner *owner)
{
	const struct store *store = owner->scope.store;
	if (!apply_was_cut_short(store->top.fd) && owner->settle)
		return 0;
	int err = apply_follow_moves(&owner->scope);
	if (err || !owner->settle)
		return err;
	apply_clear_drafts(store->top.fd, owner->scope.granted);
	if (!apply_is_half_done(store->top.fd))
		return 0;
	/* What it wrote is now what further changes are based on. */
	CLEANUP(plan_free) struct plan plan = {.work = &plan.diff};
	struct diff_scope scope = owner->scope;
	scope.is_to_apply = true;
	return owner->begin(owner) ?: diff_compute(&plan.diff, &scope) ?: plan_sync_host(&plan) ?: settle(owner, &plan);
}

static bool has_work(const struct plan *plan)
{
	FOR_EACH_CHANGE(change, plan->work)
		if (change->selected)
			return true;
	return plan->renames;
}

static int write_to_host(struct apply_owner *owner, struct plan *plan)
{
	const int folder = plan->diff.scope.store->top.fd;
	plan->draft_prefix = draft_prefix_of(folder);
	plan_note_secrets(plan);
	int err = intent_begin(plan) ?: plan_stage(plan) ?: plan_sync_host(plan) ?: intent_commit(plan);
	if (!err && plan->renames && owner->pass_on_moves)
		err = owner->pass_on_moves(owner);
	err = err ?: plan_commit(plan);
	if (err)
		return err;
	intent_restore_modes(folder, owner->scope.granted);
	return plan_finish(plan);
}

static bool has_parked_folder(const struct store *store)
{
	FOR_EACH_LAYER(layer, store)
		if (layer_has_parked_folder(layer))
			return true;
	return false;
}

static int finish(struct apply_owner *owner, const struct plan *plan)
{
	/* The sandbox is about to forget its own copies. */
	int err = apply_follow_moves(&owner->scope) ?: plan_sync_host(plan) ?: settle(owner, plan);
	/* A copy is as it was before the receipts. */
	if (!err && owner->scope.store->read_only && has_parked_folder(owner->scope.store))
		err = owner->begin(owner);
	if (!err && !has_parked_folder(owner->scope.store))
		intent_end(plan);
	return err;
}

struct tries {
	int count;
	bool must_copy, has_begun, is_done;
};

static void count_change(const struct diff *diff, const struct change *change, struct apply_result *result)
{
	result->count += change->selected && change->listed;
	if (!change->is_carried || change->selected)
		return;
	const struct change *source =
		change->moved_from == NO_CHANGE ? NULL : &diff->changes[change->moved_from];
	result->listed[change->group] -= change->listed;
	if (source && source->listed && !source->selected && source->kind == CHANGE_DELETED)
		result->listed[source->group]--;
}

static int try_once(struct apply_owner *owner, struct plan *plan, struct tries *tries,
		    struct apply_result *result)
{
	struct diff_scope scope = owner->scope;
	scope.git_is_merged = true;
	scope.is_to_apply = true;
	int err = diff_compute(&plan->diff, &scope);
	if (err)
		return err;
	err = plan_select(plan, !tries->count);
	result->is_refused = err && !tries->has_begun;
	AUTO_FREE uint64_t *to_copy = NULL;
	size_t count = 0;
	const bool can_rename = !scope.store->read_only || owner->pass_on_moves;
	err = err ?: plan_renames(plan, can_rename && !tries->must_copy, &to_copy, &count);
	tries->must_copy |= plan->must_copy;
	if (err || count || plan->must_copy)
		return err ?: count ? owner->copy_folders(owner, to_copy, count) : 0;
	if (!tries->has_begun) {
		memcpy(result->listed, plan->diff.listed, sizeof(result->listed));
		FOR_EACH_CHANGE(change, &plan->diff) {
			count_change(&plan->diff, change, result);
			if (change->selected)
				report_switch(change);
		}
		report_left_out(plan);
	}
	tries->has_begun = true;
	err = has_work(plan) ? write_to_host(owner, plan) : 0;
	tries->must_copy |= plan->must_copy;
	tries->is_done = !err;
	if (!err)
		return finish(owner, plan);
	const bool is_half_done = apply_is_half_done(scope.store->top.fd);
	if (!plan->must_copy)
		notice(is_half_done ? "the apply stopped part of the way; the sandbox has lost nothing, so "
				      "run it again"
				    : "nothing was applied");
	return apply_recover(owner) ?: plan->must_copy ? 0 : err;
}

int apply_changes(struct apply_owner *owner, const struct apply_request *request, struct apply_result *result)
{
	*result = (struct apply_result){0};
	struct tries tries = {0};
	for (; tries.count < MAX_TRIES; tries.count++) {
		CLEANUP(plan_free) struct plan plan = {.request = request, .own_secrets = owner->own_secrets};
		int err = owner->begin(owner) ?: try_once(owner, &plan, &tries, result);
		if (err || tries.is_done)
			return err;
	}
	return report_errno(EAGAIN, "the sandbox keeps moving folders");
}
