#include "supervisor/state/commands.h"

#include "base/message.h"
#include "supervisor/control/client.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/state/review.h"
#include "supervisor/state/snapshot_commands.h"
#include "vfs/apply.h"

int command_diff(UNUSED int argc, char **argv)
{
	const char *all = NULL, *patch = NULL, *json = NULL;
	const struct verb_option options[] = {
		{"all", .help = "Also .git, what git ignores, and a root file system", .value = &all},
		{"patch", .help = "As a patch that git apply accepts for text files", .value = &patch},
		{"json", .help = "As JSON", .value = &json},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "diff NAME [--all] [--patch | --json]",
		.about = "Lists what sandbox NAME has added (A), modified (M) and deleted (D), by path on "
			 "the host.",
		.own = options,
	};
	int err = command_line_parse_own(&line, argv, 1, 1);
	if (!err && patch && json)
		err = report_error("--patch and --json cannot be used together");
	if (err)
		return verb_exit_status(err);
	AUTO_REVIEW struct review review;
	err = review_open(&review, line.operands[0], STORE_INSPECT);
	if (!err)
		err = print_diff(&review.diff,
				 json    ? DIFF_AS_JSON
				 : patch ? DIFF_AS_PATCH
					 : DIFF_AS_LIST,
				 all);
	return verb_exit_status(err);
}

static int apply(struct review *review, const struct apply_request *request)
{
	struct diff *diff = &review->diff;
	size_t count;
	int err = apply_select(diff, request) ?: review_write_selected(diff, &review->store, &count);
	if (err)
		return err;
	report_applied(diff, count, request->all);
	/* The host has it all by now, so this is only tidying, which the next apply can do. */
	err = apply_settle(diff, &review->store);
	if (err)
		report_errno(err, "the sandbox keeps its own copies for now");
	return 0;
}

static int add_paths(struct apply_request *request, const struct diff *diff, char *const *paths,
		     char *const *risks)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0);
	return review_add_paths(&request->paths, diff, paths, cwd)
		       ?: review_add_paths(&request->allowed_risks, diff, risks, cwd);
}

static int apply_stopped(const char *name, struct apply_request *request, char *const *paths,
			 char *const *risks)
{
	AUTO_REVIEW struct review review;
	int err = review_open(&review, name, STORE_KEPT);
	return err ?: add_paths(request, &review.diff, paths, risks) ?: apply(&review, request);
}

/* Its supervisor does the work. We only make the paths absolute. */
static int apply_running(struct client *client, struct apply_request *request, char *const *paths,
			 char *const *risks)
{
	int err = add_paths(request, &(struct diff){0}, paths, risks);
	if (err)
		return err;
	AUTO_FREE ProtobufCBinaryData *path_list =
		bytes_of_strings(request->paths.items, request->paths.count);
	AUTO_FREE ProtobufCBinaryData *risk_list =
		bytes_of_strings(request->allowed_risks.items, request->allowed_risks.count);
	Trapbox__Apply *asked =
		MESSAGE(Apply, apply, .n_paths = request->paths.count, .paths = path_list,
			.all = request->all, .overwrite = request->overwrite,
			.n_allow_risky = request->allowed_risks.count, .allow_risky = risk_list);
	err = client_call(client, REQUEST(APPLY, apply, asked), TRAPBOX__RESPONSE__BODY_APPLIED);
	if (!err)
		client_print_lines(client->response->applied->message);
	return err;
}

int command_apply(UNUSED int argc, char **argv)
{
	const char *all = NULL, *overwrite = NULL;
	AUTO_STRINGS struct strings allowed = {0};
	const struct verb_option options[] = {
		{"all", .help = "Also .git, what git ignores, and a root file system", .value = &all},
		{"overwrite", .help = "Even where the host's file has changed meanwhile",
		 .value = &overwrite},
		{"allow-risky", .value_name = "PATH",
		 .help = "Accept the risky changes at or below PATH; may be repeated", .values = &allowed},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "apply NAME [PATH...] [--all] [--overwrite] [--allow-risky PATH]",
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
	struct apply_request request = {.all = all, .overwrite = overwrite};
	AUTO_CLIENT struct client client;
	err = client_try_open(&client, line.operands[0]);
	if (err == -ENOTCONN)
		err = apply_stopped(line.operands[0], &request, line.operands + 1, allowed.items);
	else if (!err)
		err = apply_running(&client, &request, line.operands + 1, allowed.items);
	strings_free(&request.paths);
	strings_free(&request.allowed_risks);
	return verb_exit_status(err);
}

static int remove_sandbox(const struct state_directory *directory, const char *name)
{
	int err = sandbox_name_check(name);
	if (err)
		return err;
	AUTO_CLOSE int fd = sandbox_folder_lock(directory, name);
	err = fd < 0 ? fd : sandbox_folder_remove(directory, name);
	return err ? sandbox_folder_report(err, name) : 0;
}

int command_rm(UNUSED int argc, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "rm NAME[:TAG]...",
		.about = "Removes sandboxes, with every change in them that has not been applied, and "
			 "their\nsnapshots. With a TAG, removes only that snapshot.",
	};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	if (err)
		return verb_exit_status(err);
	AUTO_STATE_DIRECTORY struct state_directory directory;
	if (state_directory_open(&directory))
		return EXIT_TRAPBOX_ERROR;
	for (char **name = line.operands; *name; name++)
		err = (strchr(*name, ':') ? snapshot_remove_named : remove_sandbox)(&directory, *name) ?: err;
	return verb_exit_status(err);
}
