/* The verbs diff, apply and revert. */
#include "supervisor/state/commands.h"

#include <signal.h>

#include "base/message.h"
#include "supervisor/client/client.h"
#include "supervisor/hold/orders.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/state/review.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/review/image/paths.h"

#define ALL_HELP "Also .git, what git ignores, and a root file system"
#define WORKSPACE_OPTION(variable)                                                                           \
	{                                                                                                    \
		"workspace", .value_name = "DIR",                                                            \
			     .help = "Where the workspace is now, if you have moved it", .value = (variable) \
	}

static int add_paths(struct strings *paths, const struct hide_rules *hidden, char *const *given)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0);
	return review_add_paths(paths, hidden, given, cwd);
}

static bool lists_anything(const struct diff *diff, bool all)
{
	FOR_EACH_CHANGE(change, diff)
		if (change_is_shown(change, all))
			return true;
	return false;
}

static void mention_what_is_not_listed(const struct review *review)
{
	AUTO_HOME_WORK struct home_work work = home_work_of(&review->store);
	AUTO_FREE char *text = home_work_text(&work);
	if (text)
		notice("%s, which diff and apply leave out", text);
	if (apply_is_half_done(review->sandbox_fd))
		notice("an apply%s has stopped part of the way; run it again to finish",
		       apply_unfinished_options(review->sandbox_fd));
}

static void mention_unknown_paths(const struct diff *diff, const struct strings *paths)
{
	for (size_t i = 0, first; i < paths->count; i++) {
		bool is_known = faccessat(AT_FDCWD, paths->items[i], F_OK, AT_SYMLINK_NOFOLLOW) == 0;
		FOR_EACH_TREE(tree, diff)
			is_known |= layer_is_of_cached_image(tree->spec) ||
				    diff_range(diff, tree, paths->items[i], &first) > first;
		if (!is_known)
			notice("%s is neither on the host nor in the sandbox", paths->items[i]);
	}
}

/* Gives whether anything was listed. */
static int diff(struct review *review, struct diff_request *request, char *const *paths,
		enum diff_format format)
{
	AUTO_COMPARISON struct comparison comparison = {0};
	int err = add_paths(&request->paths, review->vfs.hidden, paths);
	err = err ?: comparison_make(&comparison, &review->local.owner.scope, request);
	err = err ?: print_diff(&comparison.diff, format, request);
	if (!err)
		mention_unknown_paths(&comparison.diff, &request->paths);
	if (!err && !request->paths.count)
		mention_what_is_not_listed(review);
	strings_free(&request->paths);
	return err ?: lists_anything(&comparison.diff, request->all);
}

int command_diff(UNUSED int argc, char **argv)
{
	const char *all = NULL, *patch = NULL, *json = NULL, *stat = NULL, *exit_code = NULL, *since = NULL,
		   *workspace = NULL;
	const struct verb_option options[] = {
		{"all", .help = ALL_HELP, .value = &all},
		{"patch", .help = "As a patch that git apply accepts", .value = &patch},
		{"json", .help = "As JSON", .value = &json},
		{"stat", .help = "With counts of lines", .value = &stat},
		{"exit-code", .help = "Exit with 1 if anything is listed", .value = &exit_code},
		{"since", .value_name = "TAG", .help = "Compare with that snapshot, not with the host",
		 .value = &since},
		WORKSPACE_OPTION(&workspace),
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage =
			"diff NAME [PATH...] [--all] [--patch | --json] [--stat] [--exit-code] [--since TAG]",
		.about = "Lists what sandbox NAME has added (A), modified (M) and deleted (D), by path on "
			 "the host,\nor the part of that at or below each PATH.",
		.own = options,
	};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	if (!err && patch && (json || stat))
		err = report_error("--patch and --%s cannot be used together", json ? "json" : "stat");
	if (err)
		return verb_exit_status(err);
	AUTO_REVIEW struct review review;
	int result = review_open(&review, line.operands[0],
				 (struct review_options){STORE_INSPECT, .workspace = workspace});
	result =
		result
			?: diff(&review, &(struct diff_request){all, stat, .since = since}, line.operands + 1,
				json    ? DIFF_AS_JSON
				: patch ? DIFF_AS_PATCH
					: DIFF_AS_LIST);
	return result < 0 ? verb_exit_status(result) : exit_code && result;
}

/* A sandbox that is to be changed. Its store is its supervisor's if it is running. */
struct target {
	struct client client;
	struct review review;
	bool is_stopped, is_held;
};

static int target_open(struct target *target, const char *name, const char *workspace)
{
	*target = (struct target){0};
	int err = client_try_open(&target->client, name);
	if (!err && workspace)
		return report_error("sandbox %s is running; stop it before you give --workspace", name);
	target->is_stopped = err == -ENOTCONN;
	if (!target->is_stopped)
		return err;
	struct review *review = &target->review;
	return review_open(review, name, (struct review_options){STORE_KEPT, .workspace = workspace})
		       ?: overlays_open(&review->vfs, &review->store);
}

static void target_close(struct target *target)
{
	client_close(&target->client);
	if (target->is_stopped || target->is_held)
		review_close(&target->review);
}

#define AUTO_TARGET CLEANUP(target_close)

/* The charter is read afterwards, when no other apply can be adding to it. */
static int target_hold(struct target *target, const char *name)
{
	(void)signal(SIGPIPE, SIG_IGN);
	int err = client_call(&target->client,
			      REQUEST(HOLD, hold, MESSAGE(Hold, hold, .version = HOLD_VERSION)),
			      TRAPBOX__RESPONSE__BODY_DONE);
	target->is_held = !err;
	if (err == -ENOSYS)
		notice("an earlier trapbox has started sandbox %s; stop it first", name);
	return err ?: review_open(&target->review, name, (struct review_options){.mode = STORE_UNREAD});
}

static int apply(struct target *target, const struct apply_request *request)
{
	struct apply_result result = {0};
	int err = target->is_held ? hold_apply(target->client.fd, &target->review, request, &result)
				  : apply_changes(&target->review.local.owner, request, &result);
	if (target->is_held)
		hold_release(target->client.fd, err, &result, &(struct strings){0});
	if (!err)
		report_applied(&result, request->all);
	return err;
}

/* No name in a pattern matches "." or "..", so one that starts so is meant to count from the current folder.
 */
static int anchor_patterns(struct strings *patterns, const struct hide_rules *hidden)
{
	for (char **pattern = patterns->items; pattern && *pattern; pattern++) {
		if (!starts_with(*pattern, "./") && !starts_with(*pattern, "../"))
			continue;
		AUTO_STRINGS struct strings path = {0};
		int err = add_paths(&path, hidden, (char *[]){*pattern, NULL});
		if (err)
			return err;
		free(*pattern);
		*pattern = xstrdup(path.items[0]);
	}
	return 0;
}

int command_apply(UNUSED int argc, char **argv)
{
	const char *all = NULL, *overwrite = NULL, *workspace = NULL;
	AUTO_STRINGS struct strings allowed = {0};
	CLEANUP(apply_request_free) struct apply_request request = {0};
	const struct verb_option options[] = {
		{"all", .help = ALL_HELP, .value = &all},
		{"overwrite", .help = "Even where the host's file has changed meanwhile",
		 .value = &overwrite},
		{"allow-risky", .value_name = "PATH",
		 .help = "Accept the risky changes at or below PATH; may be repeated", .values = &allowed},
		{"exclude", .value_name = "GLOB",
		 .help = "Leave what matches in the sandbox; may be repeated", .values = &request.excluded},
		WORKSPACE_OPTION(&workspace),
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "apply NAME [PATH...] [--all] [--overwrite] [--allow-risky PATH] [--exclude GLOB]",
		.about = "Writes what `trapbox diff NAME` lists to the host, or the part of it at or below "
			 "each PATH.\n"
			 "Refuses, changing nothing, if the host's file has changed meanwhile or if the host "
			 "would\n"
			 "run a change unasked.",
		.own = options,
	};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	if (err)
		return verb_exit_status(err);
	request.all = all;
	request.overwrite = overwrite;
	AUTO_TARGET struct target target;
	err = target_open(&target, line.operands[0], workspace);
	err = err ?: target.is_stopped ? 0 : target_hold(&target, line.operands[0]);
	err = err ?: add_paths(&request.paths, target.review.vfs.hidden, line.operands + 1);
	err = err ?: add_paths(&request.allowed_risks, target.review.vfs.hidden, allowed.items);
	err = err ?: anchor_patterns(&request.excluded, target.review.vfs.hidden);
	return verb_exit_status(err ?: apply(&target, &request));
}

/* A mount in which nothing has changed has no layer, and so no overlay. */
static bool is_in_unchanged_mount(const struct review *review, const char *path)
{
	FOR_EACH_LAYER(layer, &review->store)
		if (layer->spec.role != LAYER_PRIVATE && path_below(path, layer->spec.host_path))
			return false;
	return path_is_in_a_mount(review->vfs.hidden, path) &&
	       faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static int revert_stopped(struct review *review, const struct strings *paths)
{
	AUTO_STRINGS struct strings changed = {0};
	for (size_t i = 0; i < paths->count; i++)
		if (!is_in_unchanged_mount(review, paths->items[i]))
			strings_add(&changed, paths->items[i]);
	image_resolve_paths(&review->store, &changed);
	return changed.count ? overlays_revert(&review->vfs, &review->store, &changed) : 0;
}

static int revert_running(struct client *client, const struct strings *paths)
{
	AUTO_FREE ProtobufCBinaryData *list = bytes_of_strings(paths->items, paths->count);
	return client_call(
		client,
		REQUEST(REVERT, revert, MESSAGE(Revert, revert, .n_paths = paths->count, .paths = list)),
		TRAPBOX__RESPONSE__BODY_DONE);
}

int command_revert(UNUSED int argc, char **argv)
{
	const char *workspace = NULL;
	const struct verb_option options[] = {WORKSPACE_OPTION(&workspace), {0}};
	AUTO_COMMAND_LINE struct command_line line = {
		.own = options,
		.usage = "revert NAME PATH...",
		.about = "Drops what sandbox NAME has changed at or below each PATH, which then shows the "
			 "host's\n"
			 "files again. What it had moved there goes back. The host is not touched.",
	};
	int err = command_line_parse_own(&line, argv, 2, SIZE_MAX);
	if (err)
		return verb_exit_status(err);
	AUTO_STRINGS struct strings paths = {0};
	AUTO_TARGET struct target target;
	err = target_open(&target, line.operands[0], workspace)
		      ?: add_paths(&paths, target.review.vfs.hidden, line.operands + 1);
	return verb_exit_status(err
					?: target.is_stopped ? revert_stopped(&target.review, &paths)
							     : revert_running(&target.client, &paths));
}
