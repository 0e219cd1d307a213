/* diff, revert and the supervisor's share of apply, on a sandbox that is running. No guest's call is served
 * meanwhile, so no name can change. */
#include "base/message.h"
#include "supervisor/control/handlers.h"
#include "supervisor/hold/orders.h"
#include "supervisor/state/review.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/review/image/paths.h"

#define CHANGES_BYTES (256 << 10)
#define MAX_PATCH_BYTES (256 << 20)
/* Holes and hard links let a guest make any amount to read, and zeros add next to nothing to the patch. */
#define MAX_PATCH_INPUT_BYTES (4ULL << 30)

/* To the guest it would still be the old one. */
static int check_tops_are_in_place(struct vfs *vfs, const struct store *store)
{
	FOR_EACH_OVERLAY(mount, vfs, store) {
		struct stat st;
		if (overlay_is_reviewed(mount) && vfs_is_dir(mount->root) &&
		    (stat(mount->host->path, &st) || !same_file(file_id_of(&st), mount->root->host))) {
			host_tree_report(-ESTALE, mount->host->path);
			return -ENOENT;
		}
	}
	return 0;
}

/* Gives whoever has the store. `local` is room for that. */
static int find_owner(const struct control_server *server, struct local_owner *local,
		      struct apply_owner **owner)
{
	struct vfs *vfs = &server->sandbox->vfs;
	*owner = server->child_owner;
	if (*owner)
		return 0;
	*local = local_owner(vfs, server->state->changes);
	*owner = &local->owner;
	return check_tops_are_in_place(vfs, server->state->changes) ?: ASK_HOOKS(write_back, server->sandbox);
}

static void not_listed_free(Trapbox__NotListed *not_listed)
{
	free(not_listed->message);
}

static bool has_reviewed_layer(const struct view *view)
{
	FOR_EACH_ENTRY(entry, view)
		if (entry->kind == VIEW_COPY_ON_WRITE && entry->origin != FROM_SYSTEM &&
		    entry->origin != FROM_TOOLCHAIN)
			return true;
	return false;
}

static Trapbox__NotListed describe_not_listed(const struct control_server *server, const struct store *store,
					      const size_t counts[GROUP_COUNT])
{
	AUTO_STRINGS struct strings said = {0};
	MESSAGES_TO(&said);
	AUTO_BUFFER struct buffer others = {0};
	add_counts_out_of_view(&others, counts);
	if (others.length)
		notice("other changes, which only `all` covers: %s", others.data);
	AUTO_HOME_WORK struct home_work work = home_work_of(store);
	AUTO_FREE char *home = home_work_text(&work);
	if (home)
		notice("%s, which diff and apply leave out", home);
	if (!has_reviewed_layer(server->view))
		notice("the sandbox has no copy-on-write workspace, so diff and apply cover none of its "
		       "files");
	return *MESSAGE(NotListed, not_listed, .git = counts[GROUP_GIT], .ignored = counts[GROUP_IGNORED],
			.rootfs = counts[GROUP_IMAGE], .message = lines_for_client(&said));
}

static Trapbox__NotListed describe_out_of_view(const struct control_server *server, const struct diff *diff,
					       bool all)
{
	size_t counts[GROUP_COUNT] = {0};
	count_out_of_view(diff, all, counts);
	return describe_not_listed(server, diff->scope.store, counts);
}

static Trapbox__Change *describe_change(const struct change *change, const struct line_counts *counts)
{
	char *status = change->kind == CHANGE_ADDED ? "A" : change->kind == CHANGE_MODIFIED ? "M" : "D";
	Trapbox__Change *item = NEW(Trapbox__Change);
	*item = *MESSAGE(Change, change, .status = status, .path = bytes_of_text(change_shown_path(change)),
			 .type = (char *)change_type_name(change),
			 .group = (char *)change_group_name(change->group), .risk = (char *)change->risk,
			 .new_executable = change->new_executable, .conflict = change->conflicts,
			 .never_applied = (char *)change->left_out, .lines_added = counts->added,
			 .lines_removed = counts->removed, .binary = counts->is_binary);
	return item;
}

/* Sends those from `*next` on that fit in one frame. */
static void send_some_changes(struct control_call *call, const struct diff *diff, bool all,
			      const struct line_counts *counts, size_t *next)
{
	Trapbox__Changes *batch = MESSAGE(Changes, changes, .n_changes = 0);
	for (size_t bytes = 0; *next < diff->count && bytes < CHANGES_BYTES; ++*next) {
		if (!change_is_shown(&diff->changes[*next], all))
			continue;
		Trapbox__Change *item = describe_change(&diff->changes[*next], &counts[*next]);
		bytes += protobuf_c_message_get_packed_size(&item->base);
		APPEND(batch->changes, batch->n_changes) = item;
	}
	if (*next == diff->count) {
		CLEANUP(not_listed_free)
		Trapbox__NotListed rest = describe_out_of_view(call->server, diff, all);
		batch->not_listed = &rest;
		call_finish(call, RESPONSE(CHANGES, changes, batch));
	} else {
		call_send(call, RESPONSE(CHANGES, changes, batch));
	}
	for (size_t i = 0; i < batch->n_changes; i++)
		free(batch->changes[i]);
	free(batch->changes);
}

static uint64_t size_of_file(const struct file *file)
{
	return S_ISREG(file->version.mode) ? MIN(file->version.size, MAX_PATCH_INPUT_BYTES + 1) : 0;
}

static uint64_t bytes_to_read(const struct diff *diff, bool all)
{
	uint64_t total = 0;
	for (const struct change *change = diff->changes; change < diff->changes + diff->count; change++)
		if (change_is_shown(change, all))
			total += size_of_file(&change->after) + size_of_file(&change->before);
	return total;
}

struct call_sink {
	struct patch_sink sink;
	struct control_call *call;
	size_t total;
};

static int send_lines(struct patch_sink *sink, const void *bytes, size_t size)
{
	struct call_sink *to = CONTAINER_OF(sink, struct call_sink, sink);
	to->total += size;
	if (to->total > MAX_PATCH_BYTES)
		return report_errno(EFBIG, "the patch is over 256 MiB");
	for (size_t sent = 0; sent < size; sent += CHUNK_BYTES)
		call_send_output(to->call, TRAPBOX__OUTPUT__STREAM__STDOUT, (const char *)bytes + sent,
				 MIN(size - sent, CHUNK_BYTES));
	return 0;
}

static int send_patch(struct control_call *call, const struct diff *diff, bool all)
{
	if (bytes_to_read(diff, all) > MAX_PATCH_INPUT_BYTES)
		return report_errno(EFBIG, "the files of the patch hold over 4 GiB");
	AUTO_FREE char *base = patch_base(diff, all);
	struct call_sink to = {{send_lines}, call, 0};
	size_t hash_size = base ? patch_hash_size(base) : 0;
	int err = 0;
	for (size_t i = 0; base && !err && i < diff->count; i++)
		if (change_is_shown(&diff->changes[i], all))
			err = patch_add(&to.sink, &diff->changes[i], base, hash_size);
	if (err)
		return err;
	CLEANUP(not_listed_free) Trapbox__NotListed rest = describe_out_of_view(call->server, diff, all);
	call_send(call, RESPONSE(CHANGES, changes, MESSAGE(Changes, changes, .not_listed = &rest)));
	return call_done(call);
}

static int send_changes(struct control_call *call, const struct diff *diff,
			const struct diff_request *request)
{
	AUTO_FREE struct line_counts *counts = xalloc((diff->count + 1) * sizeof(*counts));
	int err = 0;
	for (size_t i = 0; request->counts_lines && !err && i < diff->count; i++)
		if (change_is_shown(&diff->changes[i], request->all))
			err = change_count_lines(&diff->changes[i], &counts[i]);
	for (size_t next = 0; !err;) {
		send_some_changes(call, diff, request->all, counts, &next);
		if (next == diff->count)
			break;
	}
	return err;
}

/* A child's server does not look at the host, whose paths are not its client's. */
static int add_paths(struct strings *paths, const struct control_server *server,
		     const ProtobufCBinaryData *given, size_t count)
{
	return review_add_sent_paths(paths, server->sandbox->parent ? NULL : &server->view->hidden, given,
				     count,
				     server->view->workspace
					     ?: server->view->policy->image ? server->view->start
									    : NULL);
}

int handle_diff(struct control_call *call, const Trapbox__Request *request)
{
	const Trapbox__Diff *asked = request->diff;
	if (asked->patch && asked->stat)
		return report_errno(EINVAL, "patch and stat cannot be used together");
	struct diff_request wanted = {asked->all, asked->stat, .since = *asked->since ? asked->since : NULL};
	struct local_owner local;
	struct apply_owner *owner;
	AUTO_COMPARISON struct comparison comparison = {0};
	int err = add_paths(&wanted.paths, call->server, asked->paths, asked->n_paths);
	err = err ?: find_owner(call->server, &local, &owner) ?: comparison_make(&comparison, &owner->scope, &wanted);
	strings_free(&wanted.paths);
	return err
		       ?: asked->patch ? send_patch(call, &comparison.diff, asked->all)
				       : send_changes(call, &comparison.diff, &wanted);
}

static void outcome_free(struct hold_outcome *outcome)
{
	strings_free(&outcome->said);
}

#define AUTO_OUTCOME CLEANUP(outcome_free)

static int obey_door(struct control_server *server, uint32_t client, struct apply_owner *owner,
		     struct hold_outcome *outcome)
{
	AUTO_CLOSE int fd = door_offer_hold(server, client);
	int err = fd < 0 ? fd : hold_obey(fd, fd, owner, outcome);
	return err ? report_errno(err, "lost touch with the process that applies") : 0;
}

static int send_applied(struct control_call *call, const struct store *store,
			const struct hold_outcome *outcome, bool all)
{
	size_t listed[GROUP_COUNT];
	for (size_t group = 0; group < GROUP_COUNT; group++)
		listed[group] = all ? 0 : outcome->sent.listed[group];
	AUTO_FREE char *message = lines_for_client(&outcome->said);
	CLEANUP(not_listed_free) Trapbox__NotListed rest = describe_not_listed(call->server, store, listed);
	return call_finish(call, RESPONSE(APPLIED, applied,
					  MESSAGE(Applied, applied, .count = outcome->sent.count,
						  .message = message, .not_listed = &rest)));
}

/* The door has read the same request on its way here, and goes by that. */
int handle_apply(struct control_call *call, const Trapbox__Request *request)
{
	struct local_owner local;
	struct apply_owner *owner;
	AUTO_OUTCOME struct hold_outcome outcome = {0};
	int err = find_owner(call->server, &local, &owner)
			  ?: obey_door(call->server, call->connection->number_at_door, owner, &outcome);
	if (err || !outcome.sent.err)
		return err ?: send_applied(call, owner->scope.store, &outcome, request->apply->all);
	for (size_t i = 0; i < outcome.said.count; i++)
		notice("%s", outcome.said.items[i]);
	call->error_kind = outcome.sent.is_refused ? ERROR_KIND(REFUSED) : ERROR_KIND(FAILED);
	return outcome.sent.err == -ESTALE ? -EAGAIN : outcome.sent.err;
}

int handle_hold(struct control_call *call, const Trapbox__Request *request)
{
	struct connection *connection = call->connection;
	if (request->hold->version != HOLD_VERSION)
		return report_error("the sandbox was started by trapbox " TRAPBOX_VERSION
				    "; apply with that, or stop it first");
	struct local_owner local;
	struct apply_owner *owner;
	int err = find_owner(call->server, &local, &owner);
	if (err)
		return err;
	call_done(call);
	AUTO_OUTCOME struct hold_outcome outcome = {0};
	/* A holder that dies leaves drafts on the host, which only the door can remove. */
	if (connection_flush_now(connection) == 0 &&
	    hold_obey(connection->in.fd, connection->out.fd, owner, &outcome))
		obey_door(connection->server, NO_CLIENT, owner, &outcome);
	return 0;
}

int handle_revert(struct control_call *call, const Trapbox__Request *request)
{
	struct control_server *server = call->server;
	AUTO_STRINGS struct strings paths = {0};
	int err = add_paths(&paths, server, request->revert->paths, request->revert->n_paths);
	err = err ?: ASK_HOOKS(write_back, server->sandbox);
	if (!server->sandbox->parent)
		image_resolve_paths(server->state->changes, &paths);
	err = err ?: overlays_revert(&server->sandbox->vfs, server->state->changes, &paths);
	if (err)
		return err;
	folder_watches_start_afresh(server);
	return call_done(call);
}
