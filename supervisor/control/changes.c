/* diff and apply on a sandbox that is running. No guest's call is served meanwhile, so no name can change. */
#include "base/message.h"
#include "emulation/proxied/proxied.h"
#include "supervisor/control/handlers.h"
#include "supervisor/state/review.h"
#include "vfs/journal.h"

#define CHANGES_BYTES (256 << 10)
#define MAX_PATCH_BYTES (256 << 20)
/* Holes and hard links let a guest make any amount to read, and zeros add next to nothing to the patch. */
#define MAX_PATCH_INPUT_BYTES (4ULL << 30)

static int compute(const struct control_server *server, struct diff *diff)
{
	return proxy_write_back(server->sandbox)
		       ?: diff_compute(diff, server->state->changes, &host_git, DIFF_TO_REVIEW);
}

static Trapbox__Change *describe_change(const struct change *change)
{
	char *status = change->kind == CHANGE_ADDED ? "A" : change->kind == CHANGE_MODIFIED ? "M" : "D";
	Trapbox__Change *item = NEW(Trapbox__Change);
	*item = *MESSAGE(Change, change, .status = status, .path = bytes_of_text(change->path),
			 .type = (char *)change_type_name(change),
			 .group = (char *)change_group_name(change->group), .risk = (char *)change->risk,
			 .new_executable = change->new_executable, .conflict = change->conflicts,
			 .never_applied = (char *)change->left_out);
	return item;
}

/* Sends those from `*next` on that fit in one frame. */
static void send_some_changes(struct control_call *call, const struct diff *diff, bool all, size_t *next)
{
	Trapbox__Changes *batch = MESSAGE(Changes, changes, .n_changes = 0);
	for (size_t bytes = 0; *next < diff->count && bytes < CHANGES_BYTES; ++*next) {
		if (!change_is_shown(&diff->changes[*next], all))
			continue;
		Trapbox__Change *item = describe_change(&diff->changes[*next]);
		bytes += protobuf_c_message_get_packed_size(&item->base);
		APPEND(batch->changes, batch->n_changes) = item;
	}
	if (*next == diff->count)
		call_finish(call, RESPONSE(CHANGES, changes, batch));
	else
		call_send(call, RESPONSE(CHANGES, changes, batch));
	for (size_t i = 0; i < batch->n_changes; i++)
		free(batch->changes[i]);
	free(batch->changes);
}

static uint64_t size_of_file(const struct vfs_node *node)
{
	bool is_file = node && vfs_type(node) == S_IFREG;
	return is_file ? MIN((uint64_t)node->attr->st_size, MAX_PATCH_INPUT_BYTES + 1) : 0;
}

static uint64_t bytes_to_read(const struct diff *diff, bool all)
{
	uint64_t total = 0;
	for (const struct change *change = diff->changes; change < diff->changes + diff->count; change++)
		if (change_is_shown(change, all))
			total += size_of_file(change->guest) + size_of_file(change->host);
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
	return err ?: call_done(call);
}

int handle_diff(struct control_call *call, const Trapbox__Request *request)
{
	AUTO_DIFF struct diff diff = {0};
	int err = compute(call->server, &diff);
	if (err)
		return err;
	if (request->diff->patch)
		return send_patch(call, &diff, request->diff->all);
	size_t next = 0;
	do
		send_some_changes(call, &diff, request->diff->all, &next);
	while (next < diff.count);
	return 0;
}

static int add_paths(struct strings *paths, const struct view *view, const struct diff *diff,
		     const ProtobufCBinaryData *given, size_t count)
{
	AUTO_STRINGS struct strings texts = {0};
	if (strings_of_bytes(&texts, given, count))
		return report_error("a path has a NUL in it");
	return review_add_paths(paths, diff, texts.items, view->workspace);
}

/* The sandbox keeps its own copies, which a process may have open. They now match the host's. */
static int apply(struct control_call *call, struct diff *diff, const struct apply_request *request)
{
	struct store *store = call->server->state->changes;
	call->error_kind = ERROR_KIND(REFUSED);
	int err = apply_select(diff, request);
	if (err)
		return err;
	call->error_kind = ERROR_KIND(FAILED);
	size_t count;
	err = review_write_selected(diff, store, &count);
	if (store->journal)
		journal_compact(store);
	if (err)
		return err == -ESTALE ? -EAGAIN : err;
	AUTO_STRINGS struct strings said = {0};
	MESSAGES_TO(&said);
	report_applied(diff, count, request->all);
	AUTO_FREE char *message = lines_for_client(&said);
	return call_finish(call, RESPONSE(APPLIED, applied,
					  MESSAGE(Applied, applied, .count = count, .message = message)));
}

int handle_apply(struct control_call *call, const Trapbox__Request *request)
{
	const Trapbox__Apply *asked = request->apply;
	const struct view *view = call->server->view;
	struct apply_request wanted = {.all = asked->all, .overwrite = asked->overwrite};
	AUTO_DIFF struct diff diff = {0};
	int err = compute(call->server, &diff)
	    ?: add_paths(&wanted.paths, view, &diff, asked->paths, asked->n_paths)
	    ?: add_paths(&wanted.allowed_risks, view, &diff, asked->allow_risky, asked->n_allow_risky)
	    ?: apply(call, &diff, &wanted);
	strings_free(&wanted.paths);
	strings_free(&wanted.allowed_risks);
	return err;
}
